//! A broker that asks for TLS and a login, and connections to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use millrace_security::Secret;
use millrace_security::authority::Authority;
use millrace_security::sasl::{Login, Mechanism};
use millrace_security::scram::Hash;
use millrace_security::tls::{self, Identity};
use rustls::{ClientConnection, StreamOwned};
use tempfile::TempDir;

use crate::client::Client;
use crate::process::{Process, broker_command, directory};

pub(crate) const ADMIN: &str = "admin";
pub(crate) const ADMIN_PASSWORD: &str = "first-administrator-password";
pub(crate) const SCRAM: Mechanism = Mechanism::Scram(Hash::Sha256);

pub(crate) type TlsClient = Client<StreamOwned<ClientConnection, TcpStream>>;

/// An authority, and a certificate from it for a broker on loopback.
pub(crate) struct Keys {
    pub authority: Authority,
    pub broker: Identity,
    pub folder: TempDir,
}

impl Keys {
    pub(crate) fn new() -> Self {
        let folder = directory();
        let authority = Authority::new(folder.path(), "ca");
        Self { broker: authority.issue("broker"), authority, folder }
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Gives a broker `sasl_ssl` and the administrator. Flags added later replace these.
    pub(crate) fn secure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.args(["--security", "sasl_ssl", "--admin", ADMIN]);
        command.arg("--tls-cert").arg(&self.broker.chain).arg("--tls-key").arg(&self.broker.key);
        command.env("MILLRACE_ADMIN_PASSWORD", ADMIN_PASSWORD)
    }

    /// Of two cores, in [`Keys::data`].
    pub(crate) fn start(&self, flags: &[&str]) -> (Process, String) {
        let mut process =
            Process::spawn(self.secure(&mut broker_command(&self.data(), 2)).args(flags));
        let address = process.address();
        (process, address)
    }
}

pub(crate) struct Secured {
    pub process: Process,
    pub address: String,
    pub keys: Keys,
}

impl Secured {
    pub(crate) fn start(flags: &[&str]) -> Self {
        let keys = Keys::new();
        let (process, address) = keys.start(flags);
        Self { process, address, keys }
    }

    /// Not yet logged in.
    pub(crate) fn connect(&self) -> TlsClient {
        connect_tls(&self.address, &self.keys.authority.path, None)
    }

    #[track_caller]
    pub(crate) fn login(&self, user: &str, password: &str) -> TlsClient {
        let mut client = self.connect();
        log_in(&mut client, SCRAM, user, password).unwrap();
        client
    }

    #[track_caller]
    pub(crate) fn admin(&self) -> TlsClient {
        self.login(ADMIN, ADMIN_PASSWORD)
    }
}

/// The handshake takes place with the first read or write.
pub(crate) fn connect_tls(
    address: &str,
    authority: &Path,
    identity: Option<&Identity>,
) -> TlsClient {
    let config = Arc::new(tls::client(Some(authority), identity).unwrap());
    let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    Client(StreamOwned::new(connection, Client::connect(address).0))
}

/// Gives the session's lifetime in milliseconds, or the broker's refusal.
pub(crate) fn log_in(
    client: &mut Client<impl Read + Write>,
    mechanism: Mechanism,
    user: &str,
    password: &str,
) -> Result<i64, (ErrorCode, String)> {
    let shaken = client.call(&SaslHandshakeRequest { mechanism: mechanism.name().into() });
    if shaken.error_code.is_error() {
        return Err((shaken.error_code, String::new()));
    }
    let (mut exchange, mut message) = Login::new(mechanism, user, Secret::new(password)).begin();
    loop {
        let answer = client.call(&SaslAuthenticateRequest { auth_bytes: message.into() });
        if answer.error_code.is_error() {
            return Err((answer.error_code, answer.error_message.unwrap_or_default()));
        }
        match exchange.step(&answer.auth_bytes).unwrap() {
            Some(next) => message = next,
            None => return Ok(answer.session_lifetime_ms),
        }
    }
}
