//! Raft's calls to other observers.

use std::sync::Arc;
use std::time::Duration;

use millrace_metadata::Cluster;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::Mutex;

use super::caller::{Caller, Line};
use super::message::{Answer, Call};
use crate::raft::{Snapshot, Types, Vote};
use crate::wire::{DEADLINE, WireError, within};

/// For a call that carries nothing to store. Soon after it, a fresh connection is tried.
const LIGHT_DEADLINE: Duration = Duration::from_secs(1);
/// Covers a follower's fsync on a busy disk.
const APPEND_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct Network(pub(crate) Arc<Caller>);

pub(crate) struct Peer {
    caller: Arc<Caller>,
    id: u64,
    node: BasicNode,
    line: Arc<Mutex<Option<Line>>>,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, node: &BasicNode) -> Peer {
        Peer { caller: self.0.clone(), id, node: node.clone(), line: Arc::default() }
    }
}

fn unreachable(cause: impl ToString) -> Unreachable<Types> {
    Unreachable::from_string(cause.to_string())
}

fn unexpected(answer: Answer) -> Unreachable<Types> {
    unreachable(format!("the peer answered {answer:?}"))
}

impl Peer {
    /// Raft gives up on a heartbeat after one interval. The call goes on in a task of its own, or
    /// a busy follower would get a new connection each time, and never a whole heartbeat.
    async fn call(&self, call: Call, deadline: Duration) -> Result<Answer, Unreachable<Types>> {
        let address = self.caller.address_of(self.id, &self.node);
        let address = address.ok_or_else(|| unreachable("the peer has no address"))?;
        let mut slot = self.line.clone().lock_owned().await;
        let (caller, id) = (self.caller.clone(), self.id);
        let exchange = within(deadline, async move {
            let mut line = match slot.take() {
                Some(line) => line,
                None => caller.dial(&address).await.inspect_err(|error| error.report(&address))?,
            };
            let answer = caller.exchange(&mut line, Some(id), call).await?;
            // The next call then looks the address up again.
            if !matches!(answer, Answer::WrongNode | Answer::WrongCluster(_)) {
                *slot = Some(line);
            }
            Ok::<_, WireError>(answer)
        });
        let caller = self.caller.clone();
        let task = tokio::spawn(async move {
            tokio::select! {
                answer = exchange => answer,
                () = caller.until_hung_up() => Err(WireError::Closed),
            }
        });
        task.await.map_err(unreachable)?.map_err(unreachable)
    }

    async fn canvass(
        &self,
        request: VoteRequest<Types>,
        is_trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let call = Call::Vote {
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            is_trial,
            is_transfer: request.leadership_transfer,
        };
        match self.call(call, LIGHT_DEADLINE).await? {
            Answer::Ballot { vote, is_granted, last } => {
                Ok(VoteResponse::new(Vote::from(vote), last.map(Into::into), is_granted))
            }
            other => Err(unexpected(other).into()),
        }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Arc<Cluster>;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let deadline = if request.entries.is_empty() { LIGHT_DEADLINE } else { APPEND_DEADLINE };
        let call = Call::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        };
        Ok(match self.call(call, deadline).await? {
            Answer::Done => AppendEntriesResponse::Success,
            Answer::AppendedThrough(id) => {
                AppendEntriesResponse::PartialSuccess(id.map(Into::into))
            }
            Answer::Conflict => AppendEntriesResponse::Conflict,
            Answer::Vote(vote) => AppendEntriesResponse::HigherVote(vote.into()),
            other => return Err(unexpected(other).into()),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let call = Call::Snapshot { vote: vote.into(), snapshot: (&snapshot).into() };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            answer = self.call(call, DEADLINE) => match answer? {
                Answer::Vote(vote) => Ok(SnapshotResponse::new(vote.into())),
                other => Err(unexpected(other).into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let call = Call::Transfer {
            vote: (*request.from_leader()).into(),
            to: *request.to_node_id(),
            last: request.last_log_id().map(|id| (*id).into()),
        };
        match self.call(call, LIGHT_DEADLINE).await? {
            Answer::Done => Ok(Ok(())),
            other => Err(unexpected(other).into()),
        }
    }
}
