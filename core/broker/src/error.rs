use std::io;
use std::path::PathBuf;

use millrace_metadata::{AccessError, Address, ReplicaId};
use millrace_observer::{LinkError, ObserverError, TrustError};
use millrace_security::tls::TlsError;
use millrace_storage::StorageError;

/// Why the broker cannot start or go on. Each reads as one line with the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("{address} is in use by another program: stop that, or choose another {flag}")]
    PortTaken { address: Address, flag: &'static str },
    #[error("cannot listen on {address}: {cause}; check --host and {flag}")]
    Listen { address: Address, flag: &'static str, cause: io::Error },
    #[error(
        "listener {listener} would take anyone who can reach {host}: make its security sasl_ssl or \
         mtls, or give --allow-unauthenticated"
    )]
    Exposed { listener: String, host: String },
    #[error("listeners {0} and {1} both have port {2}: give each its own")]
    SharedPort(String, String, u16),
    #[error("listener {listener} is {security}, which needs {flags}")]
    NeedsFiles { listener: String, security: crate::Security, flags: &'static str },
    #[error("{0}; check --tls-cert, --tls-key and --tls-client-ca")]
    Tls(#[from] TlsError),
    #[error("cannot store the administrator: {0}; check --admin")]
    Administrator(AccessError),
    #[error("the data directory {} is locked by another broker: stop that, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("cannot use {}: {cause}; check --data-dir and its permissions", path.display())]
    DataDirectory { path: PathBuf, cause: io::Error },
    #[error("the data directory {} has format {found}, and this program reads up to {known}: run a newer Millrace", path.display())]
    NewerFormat { path: PathBuf, found: i64, known: i64 },
    #[error("{} {problem}: restore it from a copy, or choose an empty --data-dir", path.display())]
    Identity { path: PathBuf, problem: String },
    #[error(
        "the data directory holds replica {0}, which the observer has never heard of, so its \
         metadata is older than the data: restore the observer's latest directory"
    )]
    MetadataTooOld(ReplicaId),
    #[error(
        "io_uring is unavailable ({0}): Millrace needs Linux 5.8 or later with \
         kernel.io_uring_disabled=0, and under Docker a seccomp profile that allows io_uring, \
         such as --security-opt seccomp=unconfined"
    )]
    NoIoUring(String),
    #[error(
        "the limit on locked memory, {limit_kib} KiB, is too low for io_uring with {cores} \
         cores and this user's other programs: raise it with `ulimit -l`, or use fewer --cores"
    )]
    Memlock { limit_kib: u64, cores: usize },
    #[error("this process may not use CPU {cpu}: choose --cores among {allowed}")]
    Cpu { cpu: usize, allowed: String },
    #[error(
        "{given_mib} MiB of memory is too little for {cores} cores: give --memory {needed_mib}MiB or more, or fewer --cores"
    )]
    Memory { given_mib: usize, needed_mib: usize, cores: usize },
    #[error(
        "the limit of {limit} open files is too low for {cores} cores: raise it with `ulimit -n`, or use fewer --cores"
    )]
    OpenFiles { limit: u64, cores: usize },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: String },
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Observer(#[from] ObserverError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Http(#[from] millrace_http::HttpError),
}

impl BrokerError {
    pub(crate) fn system<E: std::fmt::Display>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action, cause: cause.to_string() }
    }
}
