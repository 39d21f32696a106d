//! AlterUserScramCredentials 0. The client has stretched the password. What it sends would serve
//! to log in, so only the keys made from it leave this file.
//!
//! Unlike in Kafka 4, one request may set or delete both of a user's credentials, so that a
//! password can be changed in one step.

use millrace_metadata::{AccessChange, Credential, Operation, ScramMechanism, UserChange};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsResult, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use millrace_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use millrace_security::scram::{self, Hash};

use crate::handlers::admin::decision::{Failure, decide, mentions, status};
use crate::handlers::{Call, Handler, Reply, Rule};

enum Edit {
    Delete(ScramCredentialDeletion),
    Set(ScramCredentialUpsertion),
}

impl Edit {
    fn user(&self) -> String {
        match self {
            Self::Delete(it) => it.name.clone(),
            Self::Set(it) => it.name.clone(),
        }
    }

    fn translate(&self) -> Result<(ScramMechanism, Option<Credential>), Failure> {
        match self {
            Self::Delete(it) => Ok((mechanism(it.mechanism)?, None)),
            Self::Set(it) => {
                let mechanism = mechanism(it.mechanism)?;
                Ok((mechanism, Some(credential(mechanism, it)?)))
            }
        }
    }
}

fn mechanism(code: i8) -> Result<ScramMechanism, Failure> {
    ScramMechanism::from_code(code).ok_or_else(|| {
        let message = format!("{code} is no mechanism: 1 is SCRAM-SHA-256, and 2 SCRAM-SHA-512");
        (ErrorCode::UNSUPPORTED_SASL_MECHANISM, message)
    })
}

fn credential(
    mechanism: ScramMechanism,
    given: &ScramCredentialUpsertion,
) -> Result<Credential, Failure> {
    let hash = match mechanism {
        ScramMechanism::Sha256 => Hash::Sha256,
        ScramMechanism::Sha512 => Hash::Sha512,
    };
    if given.salted_password.len() != hash.bytes() {
        let message = format!("a salted password for {mechanism} must have {} bytes", hash.bytes());
        return Err((ErrorCode::UNACCEPTABLE_CREDENTIAL, message));
    }
    // The observer refuses too few.
    let iterations = u32::try_from(given.iterations).unwrap_or(0);
    let scram::Credential { salt, stored_key, server_key, .. } =
        scram::Credential::from_salted(hash, &given.salted_password, &given.salt, iterations);
    Ok(Credential { salt, iterations, stored_key, server_key })
}

fn translate(first: &Edit, more: &[Edit]) -> Result<UserChange, Failure> {
    let mut credentials = vec![first.translate()?];
    for edit in more {
        let (mechanism, new) = edit.translate()?;
        if credentials.iter().any(|it| it.0 == mechanism || it.1.is_some() != new.is_some()) {
            let message =
                "a request may set a user's credentials or delete them, and each only once";
            return Err((ErrorCode::DUPLICATE_RESOURCE, message.into()));
        }
        credentials.push((mechanism, new));
    }
    Ok(UserChange { name: first.user(), credentials })
}

fn by_user(request: AlterUserScramCredentialsRequest) -> Vec<(Edit, Vec<Edit>)> {
    let deletions = request.deletions.into_iter().map(Edit::Delete);
    mentions(deletions.chain(request.upsertions.into_iter().map(Edit::Set)), Edit::user)
}

fn respond(
    results: impl IntoIterator<Item = (String, Result<(), Failure>)>,
) -> AlterUserScramCredentialsResponse {
    let results = results.into_iter().map(|(user, result)| {
        let (error_code, error_message) = status(result);
        AlterUserScramCredentialsResult { user, error_code, error_message }
    });
    AlterUserScramCredentialsResponse { results: results.collect(), throttle_time_ms: 0 }
}

fn refuse(
    request: AlterUserScramCredentialsRequest,
    failure: Failure,
) -> AlterUserScramCredentialsResponse {
    respond(by_user(request).into_iter().map(|(first, _)| (first.user(), Err(failure.clone()))))
}

impl Handler for AlterUserScramCredentialsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Alter, refuse);

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<AlterUserScramCredentialsResponse>> + 'static {
        let core = call.core();
        let rows =
            by_user(self).into_iter().map(|(first, more)| (first.user(), translate(&first, &more)));
        let ask = |users| core.shared.admin.alter_access(AccessChange::AlterUsers(users));
        let response = respond(decide(core, rows, ask).await);
        std::future::ready(response.into())
    }
}
