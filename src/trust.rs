//! The flags with which brokers, observers and consoles prove that they belong to a cluster.

use std::path::PathBuf;

use clap::Args;
use millrace_broker::is_loopback;
use millrace_observer::{CertificateFiles, SecretSource, Trust};
use millrace_security::Secret;
use millrace_security::tls::Identity;

/// The same for every program, so that one environment serves them all.
const VARIABLE: &str = "MILLRACE_CLUSTER_SECRET";

#[derive(Debug, Args)]
pub struct TrustFlags {
    /// A file with the secret that the cluster's brokers, observers and consoles share; a second
    /// line is accepted too [default: the variable MILLRACE_CLUSTER_SECRET, if it is set]
    #[arg(long, value_name = "FILE")]
    cluster_secret_file: Option<PathBuf>,
    /// This program's certificate chain (PEM), for mutual TLS with the cluster's other programs
    #[arg(long, value_name = "FILE")]
    cluster_tls_cert: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[arg(long, value_name = "FILE")]
    cluster_tls_key: Option<PathBuf>,
    /// The authorities (PEM) whose certificates are taken for members', whatever their names
    #[arg(long, value_name = "FILE")]
    cluster_tls_ca: Option<PathBuf>,
}

impl TrustFlags {
    /// Reads the files and the environment.
    pub fn load(&self) -> Result<Trust, String> {
        let secret = match &self.cluster_secret_file {
            Some(path) => Some(SecretSource::File(path.clone())),
            None => Secret::load(None, VARIABLE)
                .map_err(|error| error.to_string())?
                .map(|secret| SecretSource::Variable(VARIABLE, secret)),
        };
        let files = [&self.cluster_tls_cert, &self.cluster_tls_key, &self.cluster_tls_ca];
        let files = match files.map(Clone::clone) {
            [Some(chain), Some(key), Some(authority)] => {
                Some(CertificateFiles { identity: Identity { chain, key }, authority })
            }
            [None, None, None] => None,
            _ => {
                let flags = "--cluster-tls-cert, --cluster-tls-key and --cluster-tls-ca";
                return Err(format!("{flags} go together: give all three"));
            }
        };
        Trust::load(secret, files).map_err(|error| error.to_string())
    }
}

/// Before an observer listens on `host`: without trust, whoever reaches it can run any command.
pub fn guard(trust: &Trust, host: &str, allow_unauthenticated: bool) -> Result<(), String> {
    if trust.is_on() || allow_unauthenticated {
        return Ok(());
    }
    match is_loopback(host) {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!(
            "the observer would take anyone who can reach {host}: give --cluster-secret-file, \
             {VARIABLE} or --cluster-tls-cert, or give --allow-unauthenticated"
        )),
        Err(cause) => Err(format!("cannot listen on {host}: {cause}; check --listen")),
    }
}
