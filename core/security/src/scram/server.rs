//! The server's side. It stretches no key, so it may run anywhere.

use base64::Engine;

use super::{BASE64, Credential, attributes, binary, nonce, text, xor};
use crate::sasl::SaslError;

/// A client has said who it is.
#[derive(Debug)]
pub struct Greeted {
    user: String,
    header: String,
    bare: String,
    client_nonce: String,
}

/// And has been sent its challenge.
#[derive(Debug)]
pub struct Challenged {
    greeted: Greeted,
    credential: Credential,
    nonce: String,
    challenge: String,
}

impl Greeted {
    pub fn read(first_message: &[u8]) -> Result<Self, SaslError> {
        let message = text(first_message)?;
        let ["n" | "y", acting_as, bare] = Vec::from_iter(message.splitn(3, ','))[..] else {
            return Err(SaslError::Malformed(
                "it must open with `n,,`; there is no channel binding",
            ));
        };
        let [name, client_nonce] = attributes(bare, ["n", "r"])?;
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(name) {
            return Err(SaslError::OtherIdentity);
        }
        let header = message[..message.len() - bare.len()].into();
        Ok(Self {
            user: unescape(name)?,
            header,
            bare: bare.into(),
            client_nonce: client_nonce.into(),
        })
    }

    /// Unproved, and any text at all.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Gives the message to send. For an unknown user, pass a [`Credential::decoy`].
    pub fn challenge(self, credential: Credential) -> (Challenged, Vec<u8>) {
        self.challenge_with(credential, &nonce())
    }

    pub(crate) fn challenge_with(self, credential: Credential, own: &str) -> (Challenged, Vec<u8>) {
        let nonce = format!("{}{own}", self.client_nonce);
        let salt = BASE64.encode(&credential.salt);
        let challenge = format!("r={nonce},s={salt},i={}", credential.iterations);
        let message = challenge.clone().into_bytes();
        (Challenged { greeted: self, credential, nonce, challenge }, message)
    }
}

impl Challenged {
    pub fn user(&self) -> &str {
        self.greeted.user()
    }

    /// Gives the user, now proved, and the last message to send.
    pub fn finish(self, final_message: &[u8]) -> Result<(String, Vec<u8>), SaslError> {
        let Self { greeted, credential, nonce, challenge } = self;
        let (signed, proof) = (text(final_message)?.rsplit_once(",p="))
            .ok_or(SaslError::Malformed("the proof is missing"))?;
        let [binding, echoed] = attributes(signed, ["c", "r"])?;
        // librdkafka before 2.6.1 puts its own nonce in front once more, and Kafka allows that.
        let is_fresh =
            echoed == nonce || echoed.strip_prefix(&greeted.client_nonce) == Some(&nonce);
        if !is_fresh || binary(binding)? != greeted.header.as_bytes() {
            return Err(SaslError::Malformed("it does not answer this challenge"));
        }
        let transcript = format!("{},{challenge},{signed}", greeted.bare);
        let sign = |key| credential.hash.sign(key, transcript.as_bytes());
        let (proof, signature) = (binary(proof)?, sign(&credential.stored_key));
        if proof.len() != signature.len() || !credential.accepts_key(&xor(&proof, &signature)) {
            return Err(SaslError::WrongCredentials);
        }
        Ok((
            greeted.user,
            format!("v={}", BASE64.encode(sign(&credential.server_key))).into_bytes(),
        ))
    }
}

fn unescape(name: &str) -> Result<String, SaslError> {
    let mut pieces = name.split('=');
    let mut user = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2) {
            Some(("2C", rest)) => user.extend([",", rest]),
            Some(("3D", rest)) => user.extend(["=", rest]),
            _ => return Err(SaslError::Malformed("the name has a bad escape")),
        }
    }
    Ok(user)
}
