//! DescribeUserScramCredentials 0. A request that names no user describes them all.

use millrace_metadata::{Cluster, Operation};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::describe_user_scram_credentials::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use millrace_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::handlers::admin::decision::{Failure, mentions, status};
use crate::handlers::{Call, Handler, Reply, Rule};

/// What listing a user takes, besides its name.
const ROW_BYTES: usize = 160;

fn row(
    user: &str,
    found: Result<Vec<CredentialInfo>, Failure>,
) -> DescribeUserScramCredentialsResult {
    let mut credential_infos = Vec::new();
    let (error_code, error_message) = status(found.map(|found| credential_infos = found));
    let user = user.to_owned();
    DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos }
}

fn describe(
    cluster: &Cluster,
    user: &str,
    is_repeated: bool,
) -> Result<Vec<CredentialInfo>, Failure> {
    let found = cluster.credentials(user).map(|(mechanism, credential)| CredentialInfo {
        mechanism: mechanism.code(),
        iterations: credential.iterations.cast_signed(),
    });
    let found: Vec<_> = found.collect();
    if is_repeated {
        Err((ErrorCode::DUPLICATE_RESOURCE, "the request names this user more than once".into()))
    } else if found.is_empty() {
        Err((ErrorCode::RESOURCE_NOT_FOUND, "no user has this name".into()))
    } else {
        Ok(found)
    }
}

fn refuse(
    request: DescribeUserScramCredentialsRequest,
    failure: Failure,
) -> DescribeUserScramCredentialsResponse {
    let users = request.users.iter().flatten();
    let results = users.map(|user| row(&user.name, Err(failure.clone()))).collect();
    let (error_code, error_message) = status(Err(failure));
    DescribeUserScramCredentialsResponse { error_code, error_message, results, throttle_time_ms: 0 }
}

impl Handler for DescribeUserScramCredentialsRequest {
    const RULE: Rule<Self> = Rule::Cluster(Operation::Describe, refuse);

    async fn handle(
        self,
        call: Call,
    ) -> impl Future<Output = Reply<DescribeUserScramCredentialsResponse>> + 'static {
        async move {
            let (cluster, named) = (call.core().cluster(), self.users.unwrap_or_default());
            let users: Vec<(&str, bool)> = if named.is_empty() {
                cluster.users().into_iter().map(|user| (user, false)).collect()
            } else {
                let rows = mentions(named.iter().map(|user| user.name.as_str()), |user| *user);
                rows.into_iter().map(|(user, repeats)| (user, !repeats.is_empty())).collect()
            };
            let bytes = users.iter().map(|(user, _)| ROW_BYTES + 2 * user.len()).sum();
            let memory = call.reserve_response(bytes).await;
            let results = (users.into_iter())
                .map(|(user, is_repeated)| row(user, describe(&cluster, user, is_repeated)))
                .collect();
            let response = DescribeUserScramCredentialsResponse { results, ..Default::default() };
            Reply::Send(response, memory)
        }
    }
}
