//! Messages between shards that may be lost, late, reordered or repeated. Whoever asks, asks again.

use std::collections::VecDeque;

use millrace_coordinator::{Answer, Caller, Enlist, Enlisted, GroupError, Mark, Request};
use millrace_metadata::{Partition as Assigned, ReplicaId};
use millrace_protocol::ErrorCode;
use millrace_storage::Disk;
use serde::{Deserialize, Serialize};

use super::enlist::Ticket;
use super::mark::{Asker, Marking};
use crate::{Now, Peer, Shard};

/// Questions that this core's coordinators have yet to answer. One more is lost.
const AWAITED: usize = 16_384;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter {
    pub(super) from: Peer,
    pub(super) content: Content,
}

/// On the wire as it stands: add variants, and change none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Content {
    Enlist { home: ReplicaId, ticket: Ticket, enlist: Box<Enlist> },
    Enlisted { ticket: Ticket, result: Result<Enlisted, (ErrorCode, Option<String>)> },
    Mark { home: ReplicaId, replica: ReplicaId, mark: Mark },
    Marked { home: ReplicaId, mark: Mark, result: Result<(), ErrorCode> },
}

impl Letter {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match &self.content {
                Content::Enlist { enlist, .. } => {
                    size_of::<Enlist>() + enlist.transactional_id.len()
                }
                Content::Enlisted { result: Err((_, Some(message))), .. } => message.len(),
                Content::Enlisted { .. } | Content::Mark { .. } | Content::Marked { .. } => 0,
            }
    }
}

/// A coordinator's answer, to be passed on.
#[derive(Debug)]
pub(super) enum Awaited {
    Enlisted(Peer, Ticket, Answer<Enlisted>),
    Marked(ReplicaId, Asker, Answer<()>),
}

#[derive(Debug, Default)]
pub(super) struct Post {
    /// For this core itself.
    own: VecDeque<Letter>,
    outgoing: VecDeque<(Peer, Letter)>,
    awaited: Vec<Awaited>,
}

impl Post {
    pub(super) fn can_await(&self) -> bool {
        self.awaited.len() < AWAITED
    }

    pub(super) fn expect(&mut self, awaited: Awaited) {
        self.awaited.push(awaited);
    }
}

/// Where a partition is led.
pub(super) fn leader_of(assigned: &Assigned) -> Option<(Peer, ReplicaId)> {
    let replica = assigned.replica_on(assigned.leader?)?;
    Some((Peer { broker: replica.broker, core: replica.core }, replica.id))
}

fn arrived<T>(answer: &mut Answer<T>) -> Option<Result<T, GroupError>> {
    answer.try_recv().unwrap_or(Some(Err(ErrorCode::NOT_COORDINATOR.into())))
}

impl<D: Disk> Shard<D> {
    /// A letter for another core, of this broker or another. Call it after [`Shard::poll_job`].
    pub fn poll_letter(&mut self) -> Option<(Peer, Letter)> {
        self.transactions.post.outgoing.pop_front()
    }

    pub(super) fn post(&mut self, to: Peer, content: Content) {
        let (from, post) =
            (Peer { broker: self.broker, core: self.core }, &mut self.transactions.post);
        match to == from {
            true => post.own.push_back(Letter { from, content }),
            false => post.outgoing.push_back((to, Letter { from, content })),
        }
    }

    /// Tells whether there were any.
    pub(crate) fn read_own_letters(&mut self, now: Now) -> bool {
        let had_any = !self.transactions.post.own.is_empty();
        while let Some(letter) = self.transactions.post.own.pop_front() {
            self.read_letter(letter, now);
        }
        had_any
    }

    pub(super) fn read_letter(&mut self, Letter { from, content }: Letter, now: Now) {
        match content {
            Content::Enlist { .. } if !self.transactions.post.can_await() => {}
            Content::Enlist { home, ticket, enlist } => {
                let (request, answer) = Request::new(*enlist, Caller::default());
                self.submit(home, request, None, now);
                self.transactions.post.expect(Awaited::Enlisted(from, ticket, answer));
            }
            Content::Enlisted { ticket, result } => {
                let error = |(code, message)| GroupError { code, message };
                self.handle_enlisted(ticket, result.map_err(error), now);
            }
            Content::Mark { home, replica, mark } => {
                let asker = Asker::Coordinator { at: from, home, mark };
                self.mark(Marking { replica, marker: mark.marker, asker }, now);
            }
            Content::Marked { home, mark, result } => {
                let hosts = &mut self.coordinators.transactions;
                if let Some(coordinator) = hosts.writable(home) {
                    coordinator.handle_marked(mark, result, now.into());
                    self.partitions.get(&home).into_iter().for_each(|it| hosts.touch(it));
                }
            }
        }
    }

    pub(crate) fn send_marks(&mut self, home: ReplicaId) {
        while let Some(mark) =
            self.coordinators.transactions.writable(home).and_then(|it| it.poll_mark())
        {
            if let Some((to, replica)) = self.cluster.partition(mark.partition).and_then(leader_of)
            {
                self.post(to, Content::Mark { home, replica, mark });
            }
        }
    }

    /// For an offsets partition that leaves the core, which would not hear of their commit.
    pub(crate) fn abandon_relayed_marks(&mut self, id: ReplicaId) {
        let is_for_it = |it: &mut Awaited| matches!(it, Awaited::Marked(of, ..) if *of == id);
        for awaited in Vec::from_iter(self.transactions.post.awaited.extract_if(.., is_for_it)) {
            if let Awaited::Marked(_, asker, _) = awaited {
                self.tell(asker, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
            }
        }
    }

    pub(crate) fn relay_answers(&mut self) {
        for awaited in std::mem::take(&mut self.transactions.post.awaited) {
            match awaited {
                Awaited::Enlisted(to, ticket, mut answer) => match arrived(&mut answer) {
                    Some(result) => {
                        let result = result.map_err(|error| (error.code, error.message));
                        self.post(to, Content::Enlisted { ticket, result });
                    }
                    None => self.transactions.post.expect(Awaited::Enlisted(to, ticket, answer)),
                },
                Awaited::Marked(id, asker, mut answer) => match arrived(&mut answer) {
                    Some(result) => self.tell(asker, result.map_err(|error| error.code)),
                    None => self.transactions.post.expect(Awaited::Marked(id, asker, answer)),
                },
            }
        }
    }
}
