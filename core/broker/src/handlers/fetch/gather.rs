//! Asking the cores for records until there are enough, or the time is up.

use std::task::Poll;
use std::time::Instant;

use futures_channel::oneshot::Receiver;
use futures_util::FutureExt;
use millrace_metadata::ReplicaId;
use millrace_protocol::ErrorCode;
use millrace_shard::{Command, Data, Fetch, View};
use rustc_hash::FxHashMap;

use super::session::{Changes, Session};
use crate::disk::File;
use crate::executor::{Core, Permit};
use crate::handlers::Client;
use crate::limits::SMALL_RESPONSE_BYTES;

/// The least that a response may hold, however little memory is free.
const MIN_RESPONSE_BYTES: usize = 256 << 10;
/// What listing one aborted transaction takes: found, built and encoded.
const ABORTED_BYTES: usize = 64;

type Views = millrace_shard::Views<File>;
pub(super) type Gathered = FxHashMap<ReplicaId, Result<View<File>, ErrorCode>>;

#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub deadline: Instant,
}

struct Gathering<'a> {
    client: &'a Client,
    session: &'a mut Session,
    demand: Demand,
    views: Gathered,
    /// What each core had at the last look.
    bytes_by_core: Vec<usize>,
}

fn data(view: &Result<View<File>, ErrorCode>) -> Option<&Data<File>> {
    view.as_ref().ok()?.data.as_ref()
}

pub(super) fn drop_data(view: &mut View<File>) {
    (view.data, view.aborted) = (None, Vec::new());
}

/// The news for a session, with the memory that sending it takes.
pub(super) async fn gather(
    client: &Client,
    session: &mut Session,
    demand: Demand,
) -> (Gathered, Option<Permit>) {
    let mut it = Gathering {
        client,
        session,
        demand,
        views: Gathered::default(),
        bytes_by_core: Vec::new(),
    };
    it.look(it.memory_share()).await;
    while !it.is_enough() && Instant::now() < demand.deadline && client.may_wait() {
        it.drop_data();
        let was_woken = it.wait().await;
        // The cores that did not answer may still hold part of a larger minimum.
        if it.follow_moves() || demand.min_bytes > 1 {
            it.look(it.memory_share()).await;
        }
        if !was_woken {
            break;
        }
    }

    let responses = &client.core.responses;
    let needed = it.memory_bytes();
    if needed <= SMALL_RESPONSE_BYTES {
        return (it.views, None);
    }
    if let Some(memory) = responses.try_reserve(needed) {
        return (it.views, Some(memory));
    }
    // Records are not held while their memory is waited for, so they have to be asked for again.
    it.drop_data();
    let mut memory = responses.reserve(needed).await;
    it.look(needed).await;
    if !memory.try_resize(it.memory_bytes()) {
        memory = responses.main.charge(it.memory_bytes());
    }
    (it.views, Some(memory))
}

impl Gathering<'_> {
    fn core(&self) -> &Core {
        &self.client.core
    }

    /// A part of what is free, so that a few slow consumers cannot take it all.
    fn memory_share(&self) -> usize {
        (self.core().responses.main.free_bytes() / 4).max(MIN_RESPONSE_BYTES)
    }

    fn memory_bytes(&self) -> usize {
        let aborted: usize = self.views.values().flatten().map(|view| view.aborted.len()).sum();
        let records: usize = self.views.values().filter_map(data).map(Data::memory_bytes).sum();
        records + aborted * ABORTED_BYTES
    }

    fn is_enough(&self) -> bool {
        let cannot_wait =
            |view| matches!(view, &Err(_)) || matches!(data(view), Some(Data::Cold(_)));
        let bytes: usize = self.views.values().filter_map(data).map(Data::bytes).sum();
        bytes >= self.demand.min_bytes
            || self.views.values().any(cannot_wait)
            || !self.session.misplaced.is_empty()
            || self.session.is_empty()
    }

    fn drop_data(&mut self) {
        self.views.values_mut().flatten().for_each(drop_data);
    }

    fn ask(
        &mut self,
        memory_bytes: usize,
        min_bytes: impl Fn(usize) -> usize,
    ) -> Vec<Receiver<Views>> {
        let (watcher, max_bytes) = (self.session.watcher, self.demand.max_bytes);
        let cores = &mut self.session.cores.0;
        let max_memory_bytes = memory_bytes / cores.len().max(1);
        let asked = cores.iter_mut().enumerate().map(|(number, (to, changes))| {
            let (Changes { forget, wanted }, min_bytes) =
                (std::mem::take(changes), min_bytes(number));
            self.client.core.ask(*to, |reply| {
                Command::Fetch(Fetch {
                    watcher,
                    wanted,
                    forget,
                    max_bytes,
                    max_memory_bytes,
                    min_bytes,
                    reply,
                })
            })
        });
        asked.collect()
    }

    /// A core that a replica has left says that it does not lead it, which the client must not hear.
    /// Errors are found again by the next look.
    fn follow_moves(&mut self) -> bool {
        let has_moved = self.session.refresh(self.client, self.session.is_follower);
        if has_moved {
            self.views.retain(|_, view| view.is_ok());
        }
        has_moved
    }

    /// Takes what every core has now.
    async fn look(&mut self, memory_bytes: usize) {
        loop {
            self.drop_data();
            self.bytes_by_core.clear();
            for answer in self.ask(memory_bytes, |_| 0) {
                let views = answer.await.unwrap_or_default();
                let found = views.iter().filter_map(|(_, view)| data(view));
                self.bytes_by_core.push(found.map(Data::bytes).sum());
                self.views.extend(views);
            }
            if !self.follow_moves() {
                return;
            }
        }
    }

    /// Waits for any core to gain its part of what is missing. False if the wait ended otherwise.
    async fn wait(&mut self) -> bool {
        let had = self.bytes_by_core.clone();
        let missing = self.demand.min_bytes.saturating_sub(had.iter().sum());
        let part = missing.div_ceil(had.len().max(1)).max(1);
        let mut answers = self.ask(self.memory_share(), |core| had[core] + part);
        let mut timer = self.core().timers.timer();
        std::future::poll_fn(|context| {
            let mut was_woken = false;
            for answer in &mut answers {
                if let Poll::Ready(views) = answer.poll_unpin(context) {
                    self.views.extend(views.unwrap_or_default());
                    was_woken = true;
                }
            }
            if was_woken || !self.client.may_wait() {
                return Poll::Ready(was_woken);
            }
            timer.poll_until(self.demand.deadline, context).map(|()| false)
        })
        .await
    }
}
