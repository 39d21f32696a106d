//! Which brokers are alive. Every observer keeps track, so that a new leader knows at once, and
//! the leader fences the silent ones.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use millrace_metadata::message::{FromObserver, Heartbeat, ToBroker, ToObserver};
use millrace_metadata::{Broker, Cluster, Command, Incarnation};
use tokio::sync::Notify;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::time::{Instant, timeout};

use crate::node::Node;
use crate::proposer::Pending;
use crate::wire::{DEADLINE, Reader, WireError, Writer, within};

const TICK: Duration = Duration::from_millis(100);
/// A cluster of one broker has nobody to fail over to, so silence is not counted in it.
const LONE_TICK: Duration = Duration::from_secs(1);
/// The most that one tick adds to a silence. Time for which this observer was frozen or starved is
/// no evidence against a broker, whose heartbeats may be waiting in a socket.
const LONGEST_STEP: Duration = Duration::from_millis(200);
/// Six heartbeats.
const SILENCE: Duration = Duration::from_millis(1200);
/// For a broker not yet heard from, which may still be finding an observer that just started.
const FIRST_SILENCE: Duration = Duration::from_secs(3);
/// A fenced broker is let back only while its last heartbeat is this fresh.
const FRESH: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(crate) struct Liveness {
    pulses: Mutex<HashMap<Incarnation, Pulse>>,
    news: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pulse {
    beats: u64,
    silence: Duration,
    /// Its connection closed, and nothing listens at its address.
    is_gone: bool,
}

impl Pulse {
    fn is_dead(self) -> bool {
        self.is_gone || self.silence >= if self.beats == 0 { FIRST_SILENCE } else { SILENCE }
    }

    fn is_fresh(self) -> bool {
        self.beats > 0 && !self.is_gone && self.silence < FRESH
    }
}

impl Liveness {
    fn pulses(&self) -> MutexGuard<'_, HashMap<Incarnation, Pulse>> {
        self.pulses.lock().expect("nothing panics while holding the pulses")
    }

    /// How many heartbeats this run of a broker has sent here.
    pub(crate) fn beats(&self, incarnation: Incarnation) -> u64 {
        self.pulses().get(&incarnation).map_or(0, |pulse| pulse.beats)
    }

    fn hear(&self, incarnation: Incarnation) {
        let mut pulses = self.pulses();
        let pulse = pulses.entry(incarnation).or_default();
        *pulse = Pulse { beats: pulse.beats + 1, ..Pulse::default() };
    }

    /// Moves time on, and returns what the leader should do about it.
    fn tick(&self, cluster: &Cluster, elapsed: Duration) -> Vec<Command> {
        let step = if is_lone(cluster) { Duration::ZERO } else { elapsed.min(LONGEST_STEP) };
        let mut pulses = self.pulses();
        pulses.values_mut().for_each(|pulse| pulse.silence += step);
        // An unknown incarnation is kept for a while: its registration may not be applied here yet.
        pulses.retain(|incarnation, pulse| {
            pulse.silence < DEADLINE && !pulse.is_gone
                || cluster.brokers().any(|broker| broker.incarnation == *incarnation)
        });
        let verdict = |broker: &Broker| {
            let pulse = *pulses.entry(broker.incarnation).or_default();
            let (is_fenced, broker, epoch) = (broker.is_fenced(), broker.id, broker.epoch);
            match is_fenced {
                false => pulse.is_dead().then_some(Command::Fence { broker, epoch }),
                true => pulse.is_fresh().then_some(Command::Unfence { broker, epoch }),
            }
        };
        cluster.brokers().filter(|broker| !broker.is_released()).filter_map(verdict).collect()
    }
}

fn is_lone(cluster: &Cluster) -> bool {
    cluster.brokers().len() < 2
}

pub(crate) async fn watch_brokers(node: &Node) {
    let (mut last, mut undecided) = (Instant::now(), Vec::<Pending>::new());
    loop {
        let pause = if is_lone(&node.feed.cluster()) { LONE_TICK } else { TICK };
        let _ = timeout(pause, node.liveness.news.notified()).await;
        let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
        let commands = node.liveness.tick(&node.feed.cluster(), elapsed);

        // Not awaited, since silences must go on being counted while a commit hangs.
        undecided.retain_mut(|pending| pending.try_recv() == Err(TryRecvError::Empty));
        if node.led_term().is_none() {
            undecided.clear();
        } else if undecided.is_empty() {
            for command in commands {
                match command {
                    Command::Fence { broker, .. } => tracing::warn!("broker {broker} is down"),
                    Command::Unfence { broker, .. } => tracing::info!("broker {broker} is back"),
                    _ => {}
                }
                undecided.push(node.proposer.submit(command).await);
            }
        }
    }
}

/// Serves a connection that opened with `first`.
pub(crate) async fn converse(
    node: &Node,
    first: Heartbeat,
    mut reader: Reader,
    mut writer: Writer,
) -> Result<(), WireError> {
    if node.cluster_id() != Some(first.cluster_id) {
        return writer.send(FromObserver::Quorum(node.quorum())).await;
    }
    let listening = async {
        loop {
            node.liveness.hear(first.incarnation);
            writer.send(FromObserver::Quorum(node.quorum())).await?;
            if within(DEADLINE, reader.receive::<ToObserver>()).await?
                != ToObserver::Heartbeat(first)
            {
                return Err(WireError::OutOfTurn);
            }
        }
    };
    let ended = listening.await.map_err(WireError::quietly);
    check_on(node, first).await;
    ended
}

/// A broker also hangs up on an observer that was frozen, so a closed connection alone proves
/// nothing. A closed listener does.
async fn check_on(node: &Node, Heartbeat { broker_id, incarnation, .. }: Heartbeat) {
    let cluster = node.feed.cluster();
    let Some(broker) = cluster.broker(broker_id).filter(|it| it.incarnation == incarnation) else {
        return;
    };
    let beats = node.liveness.beats(incarnation);
    let answer = node.ask(&broker.internal_address, ToBroker::Identify).await;
    let is_gone = match answer {
        Err(WireError::Closed) => true,
        Err(WireError::Io(error)) => matches!(
            error.kind(),
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
        ),
        _ => false,
    };
    if let Some(pulse) = node.liveness.pulses().get_mut(&incarnation)
        && is_gone
        && pulse.beats == beats
    {
        pulse.is_gone = true;
        node.liveness.news.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use millrace_metadata::{Address, BrokerId, ClusterId, DirectoryId, Registration};

    use super::*;

    fn two_brokers() -> Cluster {
        let mut cluster = Cluster::default();
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        for n in 1..=2 {
            cluster.apply(&Command::Register(Registration {
                cluster_id: None,
                broker_id: None,
                directory: DirectoryId([n; 16]),
                incarnation: Incarnation([n; 16]),
                reconnecting: false,
                client_address: Address::new("localhost", n.into()),
                internal_address: Address::new("localhost", n.into()),
                rack: None,
                cores: 1,
                was_cut: false,
                listeners: Vec::new(),
            }));
        }
        cluster
    }

    #[test]
    fn an_observers_own_freeze_is_no_silence() {
        let (cluster, liveness) = (two_brokers(), Liveness::default());
        cluster.brokers().for_each(|broker| liveness.hear(broker.incarnation));
        assert_eq!(liveness.tick(&cluster, Duration::from_secs(3600)), []);

        let verdicts = (0..).map(|_| {
            liveness.hear(Incarnation([1; 16]));
            liveness.tick(&cluster, TICK)
        });
        let (ticks, commands) = verdicts.enumerate().find(|(_, all)| !all.is_empty()).unwrap();
        assert_eq!(LONGEST_STEP + TICK * (ticks as u32 + 1), SILENCE);
        assert!(matches!(commands[..], [Command::Fence { broker: BrokerId(2), .. }]));
    }
}
