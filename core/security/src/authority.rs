//! A certificate authority for tests and benchmarks. It panics if it cannot write.

use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
};

use crate::tls::Identity;

#[derive(Debug)]
pub struct Authority {
    /// Its own certificate.
    pub path: PathBuf,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Writes `NAME.crt` in `directory`.
    pub fn new(directory: &Path, name: &str) -> Self {
        let mut parameters = named(name, &[]);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (key, path) = (new_key(), directory.join(format!("{name}.crt")));
        write(&path, parameters.self_signed(&key).expect("the key can sign").pem());
        Self { path, issuer: Issuer::new(parameters, key) }
    }

    /// Writes `NAME.crt` and `NAME.key` beside its own, for `CN=NAME` on loopback.
    pub fn issue(&self, name: &str) -> Identity {
        self.issue_for(name, &["localhost", "127.0.0.1", "::1"])
    }

    pub fn issue_for(&self, name: &str, hosts: &[&str]) -> Identity {
        let file = |kind| self.path.with_file_name(format!("{name}.{kind}"));
        let (key, identity) = (new_key(), Identity { chain: file("crt"), key: file("key") });
        let certificate = named(name, hosts).signed_by(&key, &self.issuer);
        write(&identity.chain, certificate.expect("the key can sign").pem());
        write(&identity.key, key.serialize_pem());
        identity
    }
}

fn named(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts = Vec::from_iter(hosts.iter().map(|host| host.to_string()));
    let mut parameters = CertificateParams::new(hosts).expect("the hosts are names or addresses");
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("the kernel has random numbers")
}

/// By a rename, so that a server never reads half of it.
fn write(path: &Path, text: String) {
    let draft = path.with_added_extension("new");
    std::fs::write(&draft, text).and_then(|()| std::fs::rename(draft, path)).expect("it can write");
}
