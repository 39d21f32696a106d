//! Users and their SCRAM credentials.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::alter_user_scram_credentials::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use millrace_protocol::messages::describe_user_scram_credentials::UserName;
use millrace_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use millrace_security::scram::{Hash, ITERATIONS, SALT_BYTES};
use millrace_security::{Secret, random};

use super::change::{Recipient, has_code};
use super::{Admin, check_length, only};
use crate::error::check;
use crate::security::{check_credentials, off_thread};
use crate::{Error, ErrorKind, Mechanism, Result};

/// The mechanisms that have credentials, with Kafka's numbers.
const SCRAM: [(Mechanism, i8, Hash); 2] =
    [(Mechanism::ScramSha256, 1, Hash::Sha256), (Mechanism::ScramSha512, 2, Hash::Sha512)];

/// A user who can log in with a password.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct User {
    /// In an ACL it follows `User:`.
    pub name: String,
    /// One for each SCRAM mechanism that the user can use.
    pub credentials: Vec<Credential>,
}

/// What a broker tells of a stored password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credential {
    /// One of the SCRAM mechanisms.
    pub mechanism: Mechanism,
    /// How many times the password is hashed.
    pub iterations: u32,
}

/// A user to create, or to give a new password. `Debug` does not show the password.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewUser {
    name: String,
    password: Secret,
    mechanism: Option<Mechanism>,
    iterations: u32,
}

impl NewUser {
    /// With a credential for each SCRAM mechanism.
    pub fn new(name: impl Into<String>, password: impl AsRef<[u8]>) -> Self {
        let (name, password) = (name.into(), Secret::new(password));
        Self { name, password, mechanism: None, iterations: *ITERATIONS.start() }
    }

    /// With a credential for this SCRAM mechanism alone.
    pub fn mechanism(self, mechanism: Mechanism) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// How many times the password is hashed: from 4,096, the default, to 16,384.
    pub fn iterations(self, iterations: u32) -> Self {
        Self { iterations, ..self }
    }

    fn check(&self) -> Result<()> {
        let invalid = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
        if self.mechanism == Some(Mechanism::Plain) {
            return invalid("PLAIN has no credential of its own: choose a SCRAM mechanism");
        }
        if !ITERATIONS.contains(&self.iterations) {
            return invalid("the iterations must be from 4,096 to 16,384");
        }
        check_length("a user's name", &self.name)?;
        check_credentials(&self.name, &self.password)
    }
}

impl Admin {
    /// Every user, in order of name.
    pub async fn list_users(&self) -> Result<Vec<User>> {
        self.ask_any(&DescribeUserScramCredentialsRequest { users: None }, read_users).await
    }

    /// Creates a user, or replaces all of a user's credentials, so that no old password is left.
    /// Only a salted hash of the password is sent. Connections that are logged in stay so.
    pub async fn set_user(&self, user: NewUser) -> Result<()> {
        user.check()?;
        let NewUser { name, password, mechanism, iterations } = user;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            SCRAM.into_iter().partition(|row| mechanism.is_none_or(|only| only == row.0));
        // Kafka takes one change to a user in a request.
        for &(_, code, hash) in &kept {
            let (password, salt) = (password.clone(), random::<SALT_BYTES>());
            let salted = off_thread(move || hash.stretch(&password, &salt, iterations)).await?;
            let upsertions = vec![ScramCredentialUpsertion {
                name: name.clone(),
                mechanism: code,
                iterations: iterations as i32,
                salt: salt.to_vec().into(),
                salted_password: salted.expose().to_vec().into(),
            }];
            let request = AlterUserScramCredentialsRequest { deletions: Vec::new(), upsertions };
            let read = |response| read_change(response, "set", &name);
            self.change(Recipient::AnyBroker, &request, read, |_| false).await?;
        }
        for (_, code, _) in dropped {
            self.delete_credential(&name, code).await?;
        }
        let wanted = kept.into_iter().map(|(mechanism, ..)| Credential { mechanism, iterations });
        self.until_user_has(&name, &Vec::from_iter(wanted)).await;
        Ok(())
    }

    /// Deletes a user's credentials, but not the ACLs or quotas that name the user. Fails with
    /// [`ErrorKind::UserNotFound`] if there are none.
    pub async fn delete_user(&self, name: &str) -> Result<()> {
        check_length("a user's name", name)?;
        let mut was_there = false;
        for (_, code, _) in SCRAM {
            was_there |= self.delete_credential(name, code).await?;
        }
        if !was_there {
            return Err(Error::new(ErrorKind::UserNotFound, format!("user {name} does not exist")));
        }
        self.until_user_has(name, &[]).await;
        Ok(())
    }

    /// Whether there was one.
    async fn delete_credential(&self, name: &str, mechanism: i8) -> Result<bool> {
        let deletions = vec![ScramCredentialDeletion { name: name.into(), mechanism }];
        let request = AlterUserScramCredentialsRequest { deletions, upsertions: Vec::new() };
        let read = |response| read_change(response, "delete", name);
        let is_absent = |error: &Error| has_code(error, ErrorCode::RESOURCE_NOT_FOUND);
        match self.change(Recipient::AnyBroker, &request, read, is_absent).await {
            Err(error) if is_absent(&error) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    async fn until_user_has(&self, name: &str, wanted: &[Credential]) {
        let users = Some(vec![UserName { name: name.into() }]);
        let is_shown = |response| match read_users(response) {
            Ok(found) => found.first().map_or(&[][..], |user| &user.credentials) == wanted,
            Err(_) => true,
        };
        self.spread(&DescribeUserScramCredentialsRequest { users }, is_shown).await;
    }
}

fn read_change(response: AlterUserScramCredentialsResponse, verb: &str, name: &str) -> Result<()> {
    let row = only(response.results)?;
    check(row.error_code, format_args!("cannot {verb} user {name}"), row.error_message.as_deref())
}

fn read_users(response: DescribeUserScramCredentialsResponse) -> Result<Vec<User>> {
    let what = "cannot list the users";
    check(response.error_code, what, response.error_message.as_deref())?;
    let mut users = Vec::new();
    for row in response.results {
        if row.error_code == ErrorCode::RESOURCE_NOT_FOUND {
            continue;
        }
        check(row.error_code, what, row.error_message.as_deref())?;
        let credentials = SCRAM.into_iter().filter_map(|(mechanism, code, _)| {
            let stored = row.credential_infos.iter().find(|it| it.mechanism == code)?;
            Some(Credential { mechanism, iterations: stored.iterations.unsigned_abs() })
        });
        users.push(User { credentials: credentials.collect(), name: row.user });
    }
    users.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(users)
}
