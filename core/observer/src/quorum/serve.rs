//! Answering another observer.

use std::time::Duration;

use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest,
};

use super::members;
use super::message::{Answer, Call, Envelope};
use crate::node::Node;
use crate::store::stored::Seat;
use crate::wire::{Reader, WireError, Writer, within};

/// Frees the connections of a peer that vanished. One that is still there dials again.
const IDLE: Duration = Duration::from_secs(600);

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) async fn converse(
    node: &Node,
    mut reader: Reader,
    mut writer: Writer,
) -> Result<(), WireError> {
    loop {
        let envelope = within(IDLE, reader.receive()).await.map_err(WireError::quietly)?;
        let answer = answer(node, envelope).await.map_err(|cause| {
            tracing::debug!("cannot answer another observer: {cause}");
            WireError::Closed
        })?;
        writer.send(answer).await?;
    }
}

async fn answer(node: &Node, envelope: Envelope) -> Result<Answer, Failure> {
    let Envelope { cluster_id, from, address, to, call } = envelope;
    let is_for_us = to == Some(node.id());
    match (node.cluster_id(), cluster_id) {
        (Some(ours), Some(theirs)) if ours != theirs => return Ok(Answer::WrongCluster(ours)),
        // Only a quorum that this node asked to join knows its id.
        (None, Some(cluster)) if is_for_us => {
            node.caller.log.save_seat(Seat { cluster, node: node.id() }).await?;
        }
        (None, Some(_)) => node.leads.follow([address.clone()]),
        (_, None) if from != node.id() => node.leads.want_founding(),
        _ => {}
    }
    if from != node.id() {
        node.caller.sight(from, &address);
    }

    let raft = &node.raft;
    Ok(match call {
        Call::Announce { may_join } => {
            if from != node.id() && node.led_term().is_some() {
                let is_seated = members::seat(node, from, &address, may_join).await?;
                return Ok(if is_seated { Answer::Done } else { Answer::NotAMember });
            }
            let (from, address) = (node.id(), node.caller.address.clone());
            Answer::AskOthers { from, address, members: node.quorum().members }
        }
        _ if !is_for_us || cluster_id.is_none() => Answer::WrongNode,
        Call::Append { vote, previous, entries, committed } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: previous.map(Into::into),
                entries: entries.into_iter().map(Into::into).collect(),
                leader_commit: committed.map(Into::into),
            };
            let response = raft.append_entries(request).await?;
            if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
                node.contact.note();
            }
            match response {
                AppendEntriesResponse::Success => Answer::Done,
                AppendEntriesResponse::PartialSuccess(id) => {
                    Answer::AppendedThrough(id.map(Into::into))
                }
                AppendEntriesResponse::Conflict => Answer::Conflict,
                AppendEntriesResponse::HigherVote(vote) => Answer::Vote(vote.into()),
            }
        }
        Call::Vote { vote, last, is_trial, is_transfer } => {
            let request = VoteRequest {
                vote: vote.into(),
                last_log_id: last.map(Into::into),
                leadership_transfer: is_transfer,
            };
            let ballot =
                if is_trial { raft.pre_vote(request).await? } else { raft.vote(request).await? };
            Answer::Ballot {
                vote: ballot.vote.into(),
                is_granted: ballot.vote_granted,
                last: ballot.last_log_id.map(Into::into),
            }
        }
        Call::Snapshot { vote, snapshot } => {
            let installed = raft.install_full_snapshot(vote.into(), snapshot.restore()?).await?;
            Answer::Vote(installed.vote.into())
        }
        Call::Transfer { vote, to, last } => {
            let request = TransferLeaderRequest::new(vote.into(), to, last.map(Into::into));
            raft.handle_transfer_leader(request).await??;
            Answer::Done
        }
    })
}
