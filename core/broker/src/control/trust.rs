//! The cluster trust that a broker runs with.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use millrace_observer::{SecretSource, Trust, TrustError};

use crate::startup::data_dir::{CLUSTER_SECRET, DataDir};
use crate::{BrokerError, Security, Settings};

/// A client that could pass for a member would need no login. So where clients log in, members
/// prove themselves too, and a standalone broker that was given no secret makes one.
pub(super) fn in_force(settings: &Settings, data_dir: &DataDir) -> Result<Trust, BrokerError> {
    let Settings { trust, access, observers, .. } = settings;
    // No look at the authorities' files can show that a client's chain never leads to the cluster's.
    let lacks_secret = access.any(|it| it == Security::Mtls) && !trust.has_secret();
    if lacks_secret && trust.is_on() {
        return Err(TrustError::SecretRequired.into());
    }
    if trust.is_on() || !access.authenticates() {
        return Ok(trust.clone());
    }
    let (known, path) = (data_dir.identity(), data_dir.path.join(CLUSTER_SECRET));
    // One that has grown into a cluster keeps the secret that the others were given.
    let has_company = !known.observers.is_empty() && !path.exists();
    if !observers.is_empty() || known.has_joined || has_company {
        let error = if lacks_secret { TrustError::SecretRequired } else { TrustError::Required };
        return Err(error.into());
    }
    if !path.exists() {
        let written = data_dir.reserve.attempt(|| write_secret(&data_dir.path, &path));
        written.map_err(|cause| BrokerError::DataDirectory { path: path.clone(), cause })?;
    }
    let trust = Trust::load(Some(SecretSource::File(path.clone())), None)?;
    tracing::info!("consoles and other members need --cluster-secret-file {}", path.display());
    Ok(trust)
}

/// Whole or not at all, and never readable by others.
fn write_secret(directory: &Path, path: &Path) -> io::Result<()> {
    let digits = millrace_security::random::<32>().map(|byte| format!("{byte:02x}")).concat();
    let draft = path.with_extension("new");
    let _ = fs::remove_file(&draft);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(format!("{digits}\n").as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(directory)?.sync_all()
}
