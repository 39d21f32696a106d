//! SCRAM (RFC 5802), as Kafka has it: no channel binding, and passwords as their UTF-8 bytes.

mod client;
mod server;

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::{fmt, str};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

pub(crate) use self::client::{Client, Stretcher};
pub use self::server::{Challenged, Greeted};
use crate::sasl::SaslError;
use crate::{Secret, random};

/// Kafka's bounds. The least is also its default.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
pub const SALT_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    /// The length of a salted password, and of each key.
    pub fn bytes(self) -> usize {
        self.hmac().digest_algorithm().output_len()
    }

    /// The salted password. This blocks for milliseconds.
    pub fn stretch(self, password: &Secret, salt: &[u8], iterations: u32) -> Secret {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; self.bytes()];
        pbkdf2::derive(algorithm, iterations, salt, password.expose(), &mut salted);
        Secret::new(salted)
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac(), key), message).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac().digest_algorithm(), bytes).as_ref().to_vec()
    }
}

/// What a server keeps. It checks a password or a proof, and makes neither.
#[derive(Clone, PartialEq, Eq)]
pub struct Credential {
    pub hash: Hash,
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Credential {
    /// With a new salt. This blocks for milliseconds.
    pub fn new(hash: Hash, password: &Secret) -> Self {
        let (salt, iterations) = (random::<SALT_BYTES>(), *ITERATIONS.start());
        Self::from_salted(
            hash,
            hash.stretch(password, &salt, iterations).expose(),
            &salt,
            iterations,
        )
    }

    pub fn from_salted(hash: Hash, salted_password: &[u8], salt: &[u8], iterations: u32) -> Self {
        let stored_key = hash.digest(&client_key(hash, salted_password));
        let server_key = hash.sign(salted_password, b"Server Key");
        Self { hash, salt: salt.into(), iterations, stored_key, server_key }
    }

    /// For a user who does not exist. It accepts nothing, and its salt is always the same for the
    /// same `key` and name, as a real one's is.
    pub fn decoy(hash: Hash, user: &str, key: &[u8]) -> Self {
        let mut salt = hash.sign(key, user.as_bytes());
        salt.truncate(SALT_BYTES);
        Self::from_salted(hash, &random::<32>(), &salt, *ITERATIONS.start())
    }

    /// This blocks for milliseconds.
    pub fn accepts(&self, password: &Secret) -> bool {
        let salted = self.hash.stretch(password, &self.salt, self.iterations);
        self.accepts_key(&client_key(self.hash, salted.expose()))
    }

    fn accepts_key(&self, client_key: &[u8]) -> bool {
        self.hash.digest(client_key).ct_eq(&self.stored_key).into()
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("hash", &self.hash).finish_non_exhaustive()
    }
}

fn client_key(hash: Hash, salted_password: &[u8]) -> Vec<u8> {
    hash.sign(salted_password, b"Client Key")
}

pub(crate) fn nonce() -> String {
    BASE64.encode(random::<24>())
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}

fn text(message: &[u8]) -> Result<&str, SaslError> {
    str::from_utf8(message).map_err(|_| SaslError::Malformed("it is not UTF-8"))
}

/// The values of the first attributes, which must have these names. Any more are extensions.
fn attributes<'a, const N: usize>(
    message: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], SaslError> {
    let (mut parts, mut values) = (message.split(','), [""; N]);
    for (name, value) in names.into_iter().zip(&mut values) {
        let found = parts.next().and_then(|part| part.strip_prefix(name)?.strip_prefix('='));
        *value = (found.filter(|found| !found.is_empty()))
            .ok_or(SaslError::Malformed("an attribute is missing or out of place"))?;
    }
    Ok(values)
}

fn binary(value: &str) -> Result<Vec<u8>, SaslError> {
    BASE64.decode(value).map_err(|_| SaslError::Malformed("a value is not base64"))
}
