//! The mechanisms, PLAIN's one message, and a client's side of any of them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::Secret;
use crate::scram::{self, Hash, Stretcher};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Hash),
}

impl Mechanism {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Hash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = &'static str;

    /// In any case.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        found.ok_or("give PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
    }
}

/// None of these repeats anything that the peer sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("a malformed SASL message: {0}")]
    Malformed(&'static str),
    #[error("the user name or password is wrong")]
    WrongCredentials,
    #[error("a user cannot act as another")]
    OtherIdentity,
    #[error("the broker could not prove that it knows this user's password")]
    UnprovedServer,
    #[error("the broker asks for {0} iterations, which is outside of 4,096 to 16,384")]
    Iterations(u32),
}

/// The user and the password in a PLAIN message (RFC 4616).
pub fn read_plain(message: &[u8]) -> Result<(String, Secret), SaslError> {
    let parts = Vec::from_iter(message.splitn(4, |byte| *byte == 0));
    let [acting_as, user, password] = parts[..] else {
        return Err(SaslError::Malformed("PLAIN has three parts"));
    };
    if user.is_empty() || password.is_empty() {
        return Err(SaslError::Malformed("the user name or password is empty"));
    }
    if !acting_as.is_empty() && acting_as != user {
        return Err(SaslError::OtherIdentity);
    }
    let user = str::from_utf8(user).map_err(|_| SaslError::Malformed("the name is not UTF-8"))?;
    Ok((user.into(), Secret::new(password)))
}

/// Who a client is. Clones share the stretched password, so only the first login pays for it.
#[derive(Clone, Debug)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    password: Arc<Stretcher>,
}

impl Login {
    pub fn new(mechanism: Mechanism, user: impl Into<String>, password: Secret) -> Self {
        Self { mechanism, user: user.into(), password: Arc::new(Stretcher::new(password)) }
    }

    /// An exchange, and its first message.
    pub fn begin(&self) -> (Exchange, Vec<u8>) {
        match self.mechanism {
            Mechanism::Plain => {
                let parts = [&[], self.user.as_bytes(), self.password.password().expose()];
                (Exchange(None), parts.join(&0))
            }
            Mechanism::Scram(hash) => {
                let password = self.password.clone();
                let (client, first) =
                    scram::Client::begin(hash, &self.user, password, scram::nonce());
                (Exchange(Some(client)), first)
            }
        }
    }
}

/// A client's side of one login.
#[derive(Debug)]
pub struct Exchange(Option<scram::Client>);

impl Exchange {
    /// Takes the broker's answer, and gives the next message, or `None` once logged in. It may
    /// stretch a key, which blocks for milliseconds.
    pub fn step(&mut self, answer: &[u8]) -> Result<Option<Vec<u8>>, SaslError> {
        self.0.as_mut().map_or(Ok(None), |client| client.step(answer))
    }
}
