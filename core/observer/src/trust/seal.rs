//! A tag after each message, on a connection that has a secret and no TLS.
//!
//! Without it, a stranger who is called by mistake, as on the port of a member that is down, could
//! pass the handshake on to another member and then speak in the caller's place.

use millrace_security::Secret;
use ring::hmac;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::WireError;

const TAG_BYTES: usize = 32;

/// One direction of a connection. The default adds and expects nothing.
#[derive(Debug, Default)]
pub(crate) struct Seal {
    key: Option<hmac::Key>,
    /// Messages so far, so that none can be repeated, dropped or moved.
    count: u64,
}

impl Seal {
    pub(super) fn new(key: &[u8]) -> Self {
        Self { key: Some(hmac::Key::new(hmac::HMAC_SHA256, key)), count: 0 }
    }

    fn tag(&mut self, parts: &[&[u8]]) -> Option<hmac::Tag> {
        let mut context = hmac::Context::with_key(self.key.as_ref()?);
        context.update(&self.count.to_be_bytes());
        parts.iter().for_each(|part| context.update(part));
        self.count += 1;
        Some(context.sign())
    }

    /// What to send for `message`.
    pub(crate) fn apply<'a>(&mut self, message: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        match self.tag(&[message]) {
            Some(tag) => [message, tag.as_ref()].concat().into(),
            None => message.into(),
        }
    }

    /// Reads the tag of the message that has just arrived in these parts.
    pub(crate) async fn check(
        &mut self,
        parts: &[&[u8]],
        from: &mut (impl AsyncRead + Unpin + ?Sized),
    ) -> Result<(), WireError> {
        let Some(expected) = self.tag(parts) else { return Ok(()) };
        let mut tag = [0; TAG_BYTES];
        from.read_exact(&mut tag).await?;
        // Secrets compare in constant time.
        if Secret::new(tag) == Secret::new(expected) { Ok(()) } else { Err(WireError::Altered) }
    }
}
