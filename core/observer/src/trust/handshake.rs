//! The handshake that opens an internal connection.
//!
//! 1. Each side sends its [`Offer`], the caller first.
//! 2. With certificates, mutual TLS begins, and the rest is inside it.
//! 3. The caller sends its proof. So a stranger who calls gets nothing to guess the secret from.
//! 4. The listener sends its verdict, and if that is yes, its own proof.
//!
//! A proof is an HMAC, under the secret, of the sender's role, both offers and TLS's exported key.
//! So it is of no use to the other role, with other options, or on another connection. With
//! certificates alone the secret is empty, and the proofs vouch for the offers.

use std::sync::Arc;
use std::time::Duration;

use millrace_security::Secret;
use ring::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::certificates::{self, Configs};
use super::{Means, Offer, Proved, Purpose, Refusal, Seal, Stream, report_refusal_of};
use crate::{Pass, WireError};

pub(super) const PROOF_BYTES: usize = 32;
pub(super) const REFUSED: u8 = 0;
pub(super) const ACCEPTED: u8 = 1;

/// Closing with unread bytes resets a connection, which could destroy the refusal on its way. So
/// a refused caller has this long, and this many bytes, to hang up first.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 64 << 10;

/// The secrets and certificates as they are when a handshake begins.
pub(super) struct Credentials {
    /// The first is proved, and any is accepted.
    pub(super) secrets: Option<Arc<Vec<Secret>>>,
    pub(super) tls: Option<Arc<Configs>>,
}

#[derive(Clone, Copy)]
enum Role {
    Caller = 1,
    Listener = 2,
}

/// What is derived from the secret.
#[derive(Clone, Copy)]
enum Use {
    Proof = 1,
    Seal = 2,
}

impl Credentials {
    fn means(&self) -> Means {
        Means { secret: self.secrets.is_some(), certificate: self.tls.is_some() }
    }

    fn keys(&self) -> Vec<hmac::Key> {
        let key = |secret: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, secret);
        match &self.secrets {
            Some(secrets) => secrets.iter().map(|secret| key(secret.expose())).collect(),
            None => vec![key(&[])],
        }
    }

    /// Why a proof failed.
    fn failure(&self) -> WireError {
        if self.secrets.is_some() { Refusal::WrongSecret.into() } else { WireError::Altered }
    }
}

/// All that makes this connection unlike any other. Each part has a fixed size.
struct Transcript(Vec<u8>);

impl Transcript {
    fn new(caller: Offer, listener: Offer, stream: &Stream) -> Result<Self, WireError> {
        Ok(Self([&caller.0[..], &listener.0, &stream.binding()?].concat()))
    }

    fn text(&self, of: Use, sender: Role) -> Vec<u8> {
        [&[of as u8, sender as u8][..], &self.0].concat()
    }

    fn proof(&self, key: &hmac::Key, sender: Role) -> hmac::Tag {
        hmac::sign(key, &self.text(Use::Proof, sender))
    }

    /// The key that `proof` was made with.
    fn check<'a>(
        &self,
        keys: &'a [hmac::Key],
        sender: Role,
        proof: &[u8],
    ) -> Option<&'a hmac::Key> {
        let text = self.text(Use::Proof, sender);
        keys.iter().find(|key| hmac::verify(key, &text, proof).is_ok())
    }

    fn seal(&self, key: &hmac::Key, sender: Role, stream: &Stream) -> Seal {
        match stream {
            Stream::Plain(_) => Seal::new(hmac::sign(key, &self.text(Use::Seal, sender)).as_ref()),
            _ => Seal::default(),
        }
    }
}

pub(super) async fn call(
    mut stream: TcpStream,
    purpose: Purpose,
    credentials: &Credentials,
) -> Result<Proved, WireError> {
    let ours = Offer::new(credentials.means(), purpose);
    stream.write_all(&ours.0).await?;
    let theirs = Offer::accept(Offer::read(&[], &mut stream).await?, credentials.means())?;
    let mut stream = match &credentials.tls {
        Some(tls) => tls.connect(stream).await.map_err(certificates::explain)?,
        None => Stream::Plain(stream),
    };

    let (transcript, keys) = (Transcript::new(ours, theirs, &stream)?, credentials.keys());
    stream.send(transcript.proof(&keys[0], Role::Caller).as_ref()).await?;
    // TLS tells a caller only now that its certificate was refused.
    if stream.io().read_u8().await.map_err(certificates::explain)? != ACCEPTED {
        return Err(credentials.failure());
    }
    let mut proof = [0; PROOF_BYTES];
    stream.io().read_exact(&mut proof).await?;
    let key = transcript.check(&keys, Role::Listener, &proof);
    Ok(Proved {
        sending: transcript.seal(&keys[0], Role::Caller, &stream),
        receiving: transcript.seal(
            key.ok_or_else(|| credentials.failure())?,
            Role::Listener,
            &stream,
        ),
        stream,
        purpose,
    })
}

/// No file is looked at until the caller has sent something that could be a member's.
pub(super) async fn answer(
    mut stream: TcpStream,
    pass: &Pass,
    credentials: impl FnOnce() -> Credentials,
) -> Result<Proved, WireError> {
    let theirs = Offer::read(&[], &mut stream).await?;
    let credentials = credentials();
    let ours = Offer::new(credentials.means(), Purpose::Messages);
    // Sent even on a mismatch, so that the caller can say what is wrong.
    stream.write_all(&ours.0).await?;
    let theirs = match Offer::accept(theirs, credentials.means()) {
        Ok(theirs) => theirs,
        Err(refusal) => return Err(refuse(stream, refusal.into()).await),
    };
    pass.note_offer();
    let mut stream = match &credentials.tls {
        Some(tls) => match tls.accept(stream).await {
            Ok(stream) => stream,
            Err((error, stream)) => return Err(refuse(stream, certificates::explain(error)).await),
        },
        None => Stream::Plain(stream),
    };

    let (transcript, keys) = (Transcript::new(theirs, ours, &stream)?, credentials.keys());
    let mut proof = [0; PROOF_BYTES];
    stream.io().read_exact(&mut proof).await?;
    let Some(key) = transcript.check(&keys, Role::Caller, &proof) else {
        let _ = stream.send(&[REFUSED]).await;
        return Err(refuse(stream.into_parts().0, credentials.failure()).await);
    };
    let proof = transcript.proof(&keys[0], Role::Listener);
    stream.send(&[&[ACCEPTED][..], proof.as_ref()].concat()).await?;
    Ok(Proved {
        sending: transcript.seal(&keys[0], Role::Listener, &stream),
        receiving: transcript.seal(key, Role::Caller, &stream),
        stream,
        purpose: theirs.purpose(),
    })
}

async fn refuse(mut stream: TcpStream, error: WireError) -> WireError {
    report_refusal_of(stream.peer_addr().ok(), &error);
    let _ = stream.shutdown().await;
    let (mut rest, mut nowhere) = (stream.take(LINGER_BYTES), tokio::io::sink());
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut rest, &mut nowhere)).await;
    error
}
