//! What each side says first: how it proves itself, and a nonce. This layout never changes.

use std::fmt;

use millrace_metadata::message::{self, MessageError};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Refusal;
use crate::WireError;

/// It begins as the hello does, which is how a client port knows it from Kafka's protocol and TLS.
const MAGIC: &[u8; 8] = b"MILLSAFE";
const VERSION: u8 = 1;
const NONCE_BYTES: usize = 32;

const SECRET: u8 = 1;
const CERTIFICATE: u8 = 2;
const LINK: u8 = 4;

/// What a process proves itself with. Both sides must have the same, so none can be talked down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Means {
    pub(super) secret: bool,
    pub(super) certificate: bool,
}

impl Means {
    pub(super) fn cure_for(self, other: Self) -> String {
        let flags = [
            (
                self.secret != other.secret,
                "the same --cluster-secret-file or MILLRACE_CLUSTER_SECRET",
            ),
            (
                self.certificate != other.certificate,
                "--cluster-tls-cert, --cluster-tls-key and --cluster-tls-ca",
            ),
        ];
        let missing: Vec<_> = flags.iter().filter(|it| it.0).map(|it| it.1).collect();
        format!("give every broker, observer and console {}", missing.join(", and "))
    }
}

impl fmt::Display for Means {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.secret, self.certificate) {
            (false, false) => "no cluster secret or certificate",
            (true, false) => "only a cluster secret",
            (false, true) => "only a cluster certificate",
            (true, true) => "a cluster secret and a certificate",
        })
    }
}

/// What follows the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Messages,
    Link,
}

/// The magic, the version, the options and the nonce.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer(pub(super) [u8; Self::BYTES]);

impl Offer {
    pub(super) const BYTES: usize = MAGIC.len() + 2 + NONCE_BYTES;

    pub(super) fn new(means: Means, purpose: Purpose) -> Self {
        let options = (u8::from(means.secret) * SECRET)
            | (u8::from(means.certificate) * CERTIFICATE)
            | (u8::from(purpose == Purpose::Link) * LINK);
        let mut bytes: [u8; Self::BYTES] = millrace_security::random();
        bytes[..MAGIC.len()].copy_from_slice(MAGIC);
        (bytes[MAGIC.len()], bytes[MAGIC.len() + 1]) = (VERSION, options);
        Self(bytes)
    }

    /// Reads what follows `begun`, and nothing beyond the offer. `None` if the peer sent a hello
    /// instead. A wrong byte fails at once.
    pub(crate) async fn read(
        begun: &[u8],
        from: &mut (impl AsyncRead + Unpin),
    ) -> Result<Option<Self>, WireError> {
        let (mut bytes, mut filled) = ([0; Self::BYTES], begun.len());
        bytes[..filled].copy_from_slice(begun);
        loop {
            let opening = &bytes[..filled.min(MAGIC.len())];
            if opening == message::MAGIC {
                return Ok(None);
            } else if !MAGIC.starts_with(opening) && !message::MAGIC.starts_with(opening) {
                return Err(MessageError::NotMillrace.into());
            } else if filled == Self::BYTES {
                return Ok(Some(Self(bytes)));
            }
            match from.read(&mut bytes[filled..]).await? {
                0 => return Err(WireError::Closed),
                count => filled += count,
            }
        }
    }

    /// A peer's offer, if a handshake with it can go on.
    pub(crate) fn accept(theirs: Option<Self>, ours: Means) -> Result<Self, Refusal> {
        let offer = theirs.ok_or(Refusal::Unlike { ours, theirs: Means::default() })?;
        let theirs = Means { secret: offer.has(SECRET), certificate: offer.has(CERTIFICATE) };
        match offer.0[MAGIC.len()] {
            VERSION if theirs == ours => Ok(offer),
            VERSION => Err(Refusal::Unlike { ours, theirs }),
            other => Err(Refusal::Version(other)),
        }
    }

    pub(super) fn purpose(&self) -> Purpose {
        if self.has(LINK) { Purpose::Link } else { Purpose::Messages }
    }

    fn has(&self, option: u8) -> bool {
        self.0[MAGIC.len() + 1] & option != 0
    }
}
