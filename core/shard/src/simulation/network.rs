//! Links between cores, which behave as TCP does: in order, however late, or broken.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use super::node::Place;
use super::world::World;
use crate::partition::log_id;
use crate::{Answer, LinkId, Peer, Push, PushKind};

const REDIAL: Duration = Duration::from_millis(100);
const RETRANSMIT: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Network {
    pub links: BTreeMap<LinkId, Link>,
    /// Until when nothing gets from one node to another.
    pub blocked: BTreeMap<(usize, usize), Duration>,
    dialled: u64,
}

pub(super) struct Link {
    pub leader: Place,
    pub follower: Place,
    pub stalled_until: Duration,
    peer: Peer,
    /// The leader has given it up. What it sent may still arrive.
    is_broken: bool,
    /// `None` closes the follower's end.
    pushes: VecDeque<Option<Vec<Push>>>,
    answers: VecDeque<Vec<Answer>>,
    /// Messages that the sockets hold before the leader has to wait.
    window: usize,
    /// Messages that have arrived, and that the follower is not ready for.
    unread: usize,
    heard: Duration,
}

impl World {
    pub(super) fn is_blocked(&self, from: usize, to: usize) -> bool {
        self.network.blocked.get(&(from, to)).is_some_and(|until| self.time < *until)
    }

    fn latency(&mut self) -> Duration {
        let longest = if self.is_unlucky(30) { 100 } else { 2 };
        self.up_to(longest)
    }

    pub(super) fn wake_leader(&mut self, leader: Place, peer: Peer) {
        let delay = self.up_to(1);
        if let Some(&id) = self.core(leader).links.get(&peer) {
            return self.on(leader, delay, move |world| world.send_pushes(id));
        }
        self.network.dialled += 1;
        let id = LinkId(self.network.dialled);
        self.core(leader).links.insert(peer, id);
        self.on(leader, delay, move |world| world.connect(leader, peer, id));
    }

    fn connect(&mut self, leader: Place, peer: Peer, id: LinkId) {
        let is_open = |to: &Place| {
            !self.is_blocked(leader.node, to.node) && !self.is_blocked(to.node, leader.node)
        };
        let Some(follower) = self.place(peer.broker, peer.core).filter(is_open) else {
            return self.give_up(leader, peer);
        };
        let (window, heard, now) = (self.random.usize(1..5), self.time, self.now());
        let (stalled_until, is_broken, pushes, answers, unread) = Default::default();
        self.network.links.insert(
            id,
            Link {
                leader,
                follower,
                stalled_until,
                peer,
                is_broken,
                pushes,
                answers,
                window,
                unread,
                heard,
            },
        );
        self.shard(leader).handle_link(peer, true, now);
        self.send_pushes(id);
        self.listen(id);
    }

    fn give_up(&mut self, leader: Place, peer: Peer) {
        let now = self.now();
        self.shard(leader).handle_link(peer, false, now);
        self.on(leader, REDIAL, move |world| {
            let now = world.now();
            world.core(leader).links.remove(&peer);
            world.shard(leader).handle_link(peer, false, now);
        });
    }

    /// Stands in for heartbeats, which never reach a shard.
    fn listen(&mut self, id: LinkId) {
        let Some(&Link { leader, follower, heard, .. }) = self.network.links.get(&id) else {
            return;
        };
        let (far, time) = (&self.nodes[follower.node], self.time);
        if far.life == follower.life
            && far.is_running(time)
            && !self.is_blocked(follower.node, leader.node)
        {
            self.network.links.entry(id).and_modify(|link| link.heard = time);
        } else if time >= heard + SILENCE {
            return self.break_link(id);
        }
        self.on(leader, HEARTBEAT, move |world| world.listen(id));
    }

    pub(super) fn break_link(&mut self, id: LinkId) {
        let Some(link) = self.network.links.get_mut(&id).filter(|link| !link.is_broken) else {
            return;
        };
        link.is_broken = true;
        link.pushes.push_back(None);
        let (leader, follower, peer) = (link.leader, link.follower, link.peer);
        if self.nodes[follower.node].life != follower.life {
            self.network.links.remove(&id);
        }
        self.note(format_args!("{id:?} from {leader:?} to {follower:?} breaks"));
        let (near, far) = (self.latency(), self.latency());
        self.on(leader, near, move |world| world.give_up(leader, peer));
        self.on(follower, far, move |world| world.deliver_pushes(id));
    }

    fn send_pushes(&mut self, id: LinkId) {
        while let Some(link) = self.network.links.get(&id)
            && !link.is_broken
            && link.pushes.len() < link.window
        {
            let (leader, follower, peer, now) = (link.leader, link.follower, link.peer, self.now());
            let pushes = self.shard(leader).poll_pushes(peer, now);
            if pushes.is_empty() {
                return;
            }
            self.network.links.entry(id).and_modify(|link| link.pushes.push_back(Some(pushes)));
            let delay = self.latency();
            self.on(follower, delay, move |world| world.deliver_pushes(id));
        }
    }

    fn deliver_pushes(&mut self, id: LinkId) {
        let Some(link) = self.network.links.get(&id) else { return };
        let (leader, follower, peer) = (link.leader, link.follower, link.peer);
        if self.time < link.stalled_until || self.is_blocked(leader.node, follower.node) {
            return self.on(follower, RETRANSMIT, move |world| world.deliver_pushes(id));
        }
        let is_successor = |(other, link): (&LinkId, &Link)| {
            *other > id && link.leader.node == leader.node && link.peer == peer
        };
        let is_overtaken = self.network.links.iter().any(is_successor);
        let (is_ready, now) = (self.shard(follower).is_ready_for_pushes(id), self.now());
        let link = self.network.links.get_mut(&id).expect("it was just found");
        if !is_ready {
            link.unread += 1;
            return self.reach("full followers", true);
        }
        let was_full = link.pushes.len() >= link.window;
        let Some(pushes) = link.pushes.pop_front().expect("each delivery has its message") else {
            self.network.links.remove(&id);
            return self.shard(follower).handle_link_closed(id);
        };
        if was_full {
            self.on(leader, Duration::ZERO, move |world| world.send_pushes(id));
        }
        self.reach("messages after a link's successor", is_overtaken);

        let shard = self.shard(follower);
        let probes = pushes.iter().filter(|push| matches!(push.kind, PushKind::Probe { .. }));
        let mut probed: Vec<_> = probes.map(|push| log_id(push.follower)).collect();
        probed.retain(|log| shard.store.log(*log).is_some());
        let bytes = pushes.iter().flat_map(|push| &push.records).map(Bytes::len).sum();
        shard.handle_pushes(id, pushes, bytes, now);
        // A log is closed while it is being cut.
        probed.retain(|log| shard.store.log(*log).is_none());
        for log in probed {
            self.note(format_args!("replica {log} is truncated"));
            self.reach("truncations", true);
        }
    }

    pub(super) fn wake_follower(&mut self, follower: Place, id: LinkId) {
        let (soon, later) = (self.up_to(1), self.latency());
        self.on(follower, soon, move |world| {
            let answers = world.shard(follower).poll_answers(id);
            let Some(link) = world.network.links.get_mut(&id) else { return };
            let (leader, unread) = (link.leader, std::mem::take(&mut link.unread));
            if !answers.is_empty() {
                link.answers.push_back(answers);
                world.on(leader, later, move |world| world.deliver_answers(id));
            }
            (0..unread).for_each(|_| world.deliver_pushes(id));
        });
    }

    fn deliver_answers(&mut self, id: LinkId) {
        let Some(link) = self.network.links.get(&id).filter(|link| !link.is_broken) else { return };
        let (leader, follower, peer, now) = (link.leader, link.follower, link.peer, self.now());
        if self.is_blocked(follower.node, leader.node) {
            return self.on(leader, RETRANSMIT, move |world| world.deliver_answers(id));
        }
        let answers = self.network.links.get_mut(&id).and_then(|link| link.answers.pop_front());
        self.shard(leader).handle_answers(peer, answers.expect("it was queued"), now);
    }
}
