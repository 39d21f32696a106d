//! What a request needs of its caller. Every handler declares it.

use millrace_metadata::Operation;
use millrace_protocol::Request;

use super::Client;
use super::admin::decision::Failure;
use super::rights::Target;

/// Builds the response to a request that is denied as a whole.
type Refuse<R> = fn(R, Failure) -> <R as Request>::Response;

pub(super) enum Rule<R: Request> {
    Anyone,
    /// The handler never sees a request that lacks this right on the cluster.
    Cluster(Operation, Refuse<R>),
    /// Likewise, on the one group that the request is about.
    Group(Operation, fn(&R) -> &str, Refuse<R>),
    /// Likewise, on its transactional id.
    Transaction(Operation, fn(&R) -> &str, Refuse<R>),
    /// The handler asks the caller's rights about each thing that it acts on or shows.
    EachItem,
}

impl<R: Request> Rule<R> {
    /// How to refuse the request, and why, unless it may be handled.
    pub(super) fn objection(self, client: &Client, request: &R) -> Option<(Refuse<R>, Failure)> {
        let (operation, target, refuse) = match self {
            Self::Anyone | Self::EachItem => return None,
            Self::Cluster(operation, refuse) => (operation, Target::Cluster, refuse),
            Self::Group(operation, id, refuse) => (operation, Target::Group(id(request)), refuse),
            Self::Transaction(operation, id, refuse) => {
                (operation, Target::TransactionalId(id(request)), refuse)
            }
        };
        client.rights().check(operation, target).err().map(|denial| (refuse, denial.into()))
    }
}
