//! The client's side.

use std::sync::{Arc, Mutex, PoisonError};

use base64::Engine;

use super::{BASE64, Credential, Hash, ITERATIONS, attributes, binary, client_key, text, xor};
use crate::Secret;
use crate::sasl::SaslError;

/// A hash, a salt and a number of iterations.
type Recipe = (Hash, Vec<u8>, u32);

/// A password, and what it was last stretched to. Every broker of a cluster has the same salt.
#[derive(Debug)]
pub(crate) struct Stretcher {
    password: Secret,
    last: Mutex<Option<(Recipe, Secret)>>,
}

impl Stretcher {
    pub(crate) fn new(password: Secret) -> Self {
        Self { password, last: Mutex::new(None) }
    }

    pub(crate) fn password(&self) -> &Secret {
        &self.password
    }

    fn salted(&self, recipe: &Recipe) -> Secret {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(known, _)| known != recipe);
        let (hash, salt, iterations) = recipe;
        let stretch = || (recipe.clone(), hash.stretch(&self.password, salt, *iterations));
        last.get_or_insert_with(stretch).1.clone()
    }
}

#[derive(Debug)]
pub(crate) struct Client {
    hash: Hash,
    password: Arc<Stretcher>,
    nonce: String,
    bare: String,
    /// Known once the challenge has been answered.
    server_signature: Option<Secret>,
}

impl Client {
    pub(crate) fn begin(
        hash: Hash,
        user: &str,
        password: Arc<Stretcher>,
        nonce: String,
    ) -> (Self, Vec<u8>) {
        let bare = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
        let first = format!("n,,{bare}").into_bytes();
        (Self { hash, password, nonce, bare, server_signature: None }, first)
    }

    pub(crate) fn step(&mut self, answer: &[u8]) -> Result<Option<Vec<u8>>, SaslError> {
        let answer = text(answer)?;
        let Some(expected) = &self.server_signature else { return self.prove(answer).map(Some) };
        if answer.starts_with("e=") {
            return Err(SaslError::WrongCredentials);
        }
        let [signature] = attributes(answer, ["v"])?;
        let is_proved = Secret::new(binary(signature)?) == *expected;
        if is_proved { Ok(None) } else { Err(SaslError::UnprovedServer) }
    }

    fn prove(&mut self, challenge: &str) -> Result<Vec<u8>, SaslError> {
        let [nonce, salt, iterations] = attributes(challenge, ["r", "s", "i"])?;
        if !nonce.starts_with(&self.nonce) {
            return Err(SaslError::Malformed("the challenge is for another login"));
        }
        let iterations = iterations.parse().map_err(|_| SaslError::Malformed("a bad count"))?;
        // Too few would help an impostor to guess the password, and too many would hang the client.
        if !ITERATIONS.contains(&iterations) {
            return Err(SaslError::Iterations(iterations));
        }
        let (hash, recipe) = (self.hash, (self.hash, binary(salt)?, iterations));
        let salted = self.password.salted(&recipe);
        let keys = Credential::from_salted(hash, salted.expose(), &recipe.1, iterations);
        let signed = format!("c={},r={nonce}", BASE64.encode("n,,"));
        let transcript = format!("{},{challenge},{signed}", self.bare);
        let sign = |key| hash.sign(key, transcript.as_bytes());
        self.server_signature = Some(Secret::new(sign(&keys.server_key)));
        let proof = xor(&client_key(hash, salted.expose()), &sign(&keys.stored_key));
        Ok(format!("{signed},p={}", BASE64.encode(proof)).into_bytes())
    }
}
