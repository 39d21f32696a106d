//! Basic login (RFC 7617), against the cluster's users and ACLs.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use millrace_metadata::{
    CLUSTER_RESOURCE, Caller, Cluster, Operation, ResourceType, ScramMechanism,
};
use millrace_security::scram::{Credential, Hash};
use millrace_security::{Secret, random};
use tokio::sync::Semaphore;

/// How long a password that was right needs no stretching. The page asks every few seconds.
const REMEMBERED: Duration = Duration::from_secs(300);
/// Beyond this many, a right password is stretched each time.
const PROOFS: usize = 1024;
/// The next check waits this long after a wrong password, so that guessing cannot take a CPU.
const PENALTY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    NoLogin,
    WrongLogin,
    NoAcl,
}

/// A login that succeeded. It lapses when its user's password changes.
struct Proof {
    credential: Credential,
    digest: Secret,
    at: Instant,
}

pub(crate) struct Doorman {
    key: [u8; 32],
    /// By user and address. A proof answers at once, so anyone who could try it could test guesses
    /// without waiting for a turn.
    proofs: Mutex<HashMap<(String, IpAddr), Proof>>,
    failures: AtomicU64,
    /// One password is stretched at a time. Each connection may have one waiting.
    stretching: Arc<Semaphore>,
}

/// Counts as a failure when it is dropped, so that hanging up hides no guess.
struct Attempt<'a>(Option<&'a AtomicU64>);

impl Attempt<'_> {
    fn succeed(mut self) {
        self.0 = None;
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(failures) = self.0 {
            failures.fetch_add(1, Ordering::Relaxed);
        }
    }
}

fn parse(header: &[u8]) -> Option<(String, Secret)> {
    let (scheme, token) = str::from_utf8(header).ok()?.split_once(' ')?;
    let pair = BASE64.decode(token.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    Some((str::from_utf8(&pair[..colon]).ok()?.into(), Secret::new(&pair[colon + 1..])))
}

impl Doorman {
    pub(crate) fn new() -> Self {
        Self {
            key: random(),
            proofs: Mutex::default(),
            failures: AtomicU64::new(0),
            stretching: Arc::new(Semaphore::new(1)),
        }
    }

    pub(crate) fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }

    pub(crate) async fn check(
        &self,
        header: Option<&[u8]>,
        address: IpAddr,
        cluster: &Cluster,
    ) -> Result<(), Denial> {
        let (user, password) = parse(header.ok_or(Denial::NoLogin)?).ok_or(Denial::WrongLogin)?;
        if !self.accepts(&user, address, self.credential(cluster, &user), password).await {
            return Err(Denial::WrongLogin);
        }
        let principal = format!("User:{user}");
        let caller = Caller { principal: &principal, address: Some(address.to_canonical()) };
        match cluster.allows(caller, Operation::Describe, ResourceType::Cluster, CLUSTER_RESOURCE) {
            true => Ok(()),
            false => Err(Denial::NoAcl),
        }
    }

    /// An unknown user gets a decoy, which takes as long to refuse.
    fn credential(&self, cluster: &Cluster, user: &str) -> Credential {
        let Some((mechanism, stored)) = cluster.credentials(user).next() else {
            return Credential::decoy(Hash::Sha256, user, &self.key);
        };
        Credential {
            hash: match mechanism {
                ScramMechanism::Sha256 => Hash::Sha256,
                ScramMechanism::Sha512 => Hash::Sha512,
            },
            salt: stored.salt.clone(),
            iterations: stored.iterations,
            stored_key: stored.stored_key.clone(),
            server_key: stored.server_key.clone(),
        }
    }

    async fn accepts(
        &self,
        user: &str,
        address: IpAddr,
        credential: Credential,
        password: Secret,
    ) -> bool {
        let digest = Hash::Sha256.stretch(&password, &self.key, 1);
        let caller = (user.to_owned(), address);
        // A wrong guess uses the proof up, since a guesser may share the address.
        let proof = self.proofs().remove(&caller).filter(|proof| {
            proof.digest == digest
                && proof.credential == credential
                && proof.at.elapsed() < REMEMBERED
        });
        if let Some(proof) = proof {
            self.proofs().insert(caller, proof);
            return true;
        }
        let attempt = Attempt(Some(&self.failures));
        let Ok(turn) = self.stretching.clone().acquire_owned().await else { return false };
        let stored = credential.clone();
        // The turn goes with the work, which outlives a caller that hangs up.
        let stretching = tokio::task::spawn_blocking(move || {
            let (_turn, is_right) = (turn, stored.accepts(&password));
            if !is_right {
                std::thread::sleep(PENALTY);
            }
            is_right
        });
        let is_right = stretching.await.unwrap_or(false);
        if is_right {
            attempt.succeed();
            let mut proofs = self.proofs();
            proofs.retain(|_, proof| proof.at.elapsed() < REMEMBERED);
            if proofs.len() < PROOFS {
                proofs.insert(caller, Proof { credential, digest, at: Instant::now() });
            }
        }
        is_right
    }

    fn proofs(&self) -> MutexGuard<'_, HashMap<(String, IpAddr), Proof>> {
        self.proofs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_proof_serves_one_address_until_a_wrong_guess_and_abandoned_guesses_count() {
        let doorman = Doorman::new();
        let credential = Credential::new(Hash::Sha256, &Secret::new("right"));
        let attempt = |host: u8, password: &'static str| {
            let address = IpAddr::from([127, 0, 0, host]);
            doorman.accepts("ann", address, credential.clone(), Secret::new(password))
        };
        assert!(attempt(1, "right").await);

        // With the turn taken, only a proof can answer.
        let _turn = doorman.stretching.acquire().await.unwrap();
        let attempts = [(1, "right"), (2, "right"), (1, "right"), (1, "wrong"), (1, "right")];
        let verdicts = attempts.map(|(host, password)| attempt(host, password).now_or_never());
        assert_eq!(verdicts, [Some(true), None, Some(true), None, None]);
        assert_eq!(doorman.failures(), 3);
    }

    #[test]
    fn a_password_may_hold_colons_and_anything_else_is_refused() {
        let header = format!("bAsIc {}", BASE64.encode("ann:a:b"));
        assert_eq!(parse(header.as_bytes()), Some(("ann".into(), Secret::new("a:b"))));
        // The last two are "ann" alone, and a name that is not UTF-8.
        for header in ["", "Basic", "Basic !", "Bearer YW5uOmE=", "Basic YW5u", "Basic /zph"] {
            assert_eq!(parse(header.as_bytes()), None, "{header}");
        }
    }
}
