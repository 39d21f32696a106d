//! The internal protocols. An input is a byte that picks a kind of message, then a frame's body.

mod samples;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bytes::Bytes;
use millrace_metadata::message::{FromBroker, FromObserver, Hello, Message, ToBroker, ToObserver};
use millrace_metadata::{Cluster, Command, Outcome, Registered};
use millrace_observer::{command_for, rehearsal};
use millrace_protocol::{Offset, SIZE_BYTES, batch};
use millrace_shard::{PushKind, frames};
use serde::{Deserialize, Serialize};

pub use self::samples::seeds;
use crate::heap;

/// Takes a body, and gives the frame that would carry what it understood.
type Relay = fn(&[u8]) -> Option<Vec<u8>>;

#[derive(Clone, Copy)]
enum Kind {
    Session,
    FromObserver,
    ToBroker,
    FromBroker,
    PeerCall,
    PeerAnswer,
    ConsoleLine,
    ConsoleProgress,
    Pushes,
    Answers,
}

/// In the order of [`Kind`].
const RELAYS: [Relay; 10] = [
    plain::<Session>,
    from_observer,
    plain::<ToBroker>,
    plain::<FromBroker>,
    rehearsal::peer_call,
    rehearsal::peer_answer,
    rehearsal::console_line,
    rehearsal::console_progress,
    pushes,
    answers,
];

/// What brokers send an observer, in order.
#[derive(Serialize, Deserialize)]
struct Session(Vec<ToObserver>);

impl Message for Session {
    const LIMIT: usize = ToObserver::LIMIT;
}

static CLUSTER: LazyLock<(Cluster, Registered)> = LazyLock::new(samples::cluster);

pub fn check(input: &[u8]) -> bool {
    _ = Hello::decode(input);
    let Some((&kind, body)) = input.split_first() else { return false };
    let kind = usize::from(kind) % RELAYS.len();
    // One false length may claim the decoder's whole limit, which is not touched and is freed at once.
    let limit = frames::LIST_BYTES + (8 << 20) + 4096 * body.len();
    let Some(frame) = heap::within(limit, || RELAYS[kind](body)) else { return false };
    assert_eq!(RELAYS[kind](&frame[SIZE_BYTES..]).as_ref(), Some(&frame));
    if kind == Kind::Session as usize {
        converse(Session::decode(body).unwrap());
    }
    true
}

fn plain<M: Message>(body: &[u8]) -> Option<Vec<u8>> {
    M::decode(body).ok()?.encode().ok()
}

fn from_observer(body: &[u8]) -> Option<Vec<u8>> {
    let message = FromObserver::decode(body).ok()?;
    let mut cluster = CLUSTER.0.clone();
    match &message {
        FromObserver::Welcome(_, snapshot) => cluster = Cluster::restore(snapshot).ok()?,
        FromObserver::Change(change) if cluster.replay(change).is_err() => {
            assert!(cluster == CLUSTER.0, "a refused change left a trace");
        }
        _ => {}
    }
    assert_eq!(Cluster::restore(&cluster.snapshot()).unwrap().snapshot(), cluster.snapshot());
    message.encode().ok()
}

fn pushes(body: &[u8]) -> Option<Vec<u8>> {
    let pushes = frames::decode_pushes(Bytes::copy_from_slice(body)).ok()?;
    let mut frame = frames::begin_pushes(&pushes).to_vec();
    for push in pushes {
        let records = push.records.concat();
        let probed = match push.kind {
            PushKind::Probe(probe) => Some((probe, Box::default())),
            PushKind::TransactionalProbe(probe, transactions) => Some((probe, transactions)),
            PushKind::Append(_) => None,
        };
        if let Some((probe, transactions)) = probed {
            let mut ledger = probe.ledger.unwrap_or_default().with_transactions(*transactions);
            let end = Offset(50);
            assert!(ledger.epochs.common_end(end, &probe.history, probe.end) <= end.max(probe.end));
            ledger.last_writes().for_each(drop);
            for (header, batch) in batch::split(&records) {
                ledger.apply(header, batch::Marker::decode(batch));
            }
            assert!(ledger.transactions.stable(end) <= end);
            ledger.transactions.settle(probe.base);
            ledger.truncate(probe.start);
            ledger.keep_latest(1);
        }
        frame.extend(records);
    }
    Some(frame)
}

fn answers(body: &[u8]) -> Option<Vec<u8>> {
    let answers = frames::decode_answers(Bytes::copy_from_slice(body)).ok()?;
    Some(frames::encode_answers(&answers).to_vec())
}

fn converse(Session(messages): Session) {
    let (mut cluster, mut sender) = CLUSTER.clone();
    for message in messages.into_iter().take(8) {
        let command = match message {
            ToObserver::Register(registration) => Command::Register(registration),
            ToObserver::Request(request) => command_for(request, sender),
            _ => continue,
        };
        let mut follower = cluster.clone();
        let applied = cluster.apply(&command);
        if let Outcome::Registered(Ok(registered)) = applied.outcome {
            sender = registered;
        }
        applied.change.inspect(|change| follower.replay(change).unwrap());
        assert!(follower == cluster, "a change does not say what its command did");
        check_cluster(&cluster);
    }
}

/// What no command may break.
pub(crate) fn check_cluster(cluster: &Cluster) {
    assert!(Cluster::restore(&cluster.snapshot()).unwrap() == *cluster);
    let mut ids = BTreeSet::new();
    for partition in cluster.topics_unsorted().flat_map(|topic| topic.partitions()) {
        let brokers = BTreeSet::from_iter(partition.replicas.iter().map(|it| it.broker));
        assert!(!brokers.is_empty() && brokers.len() == partition.replicas.len());
        assert!(partition.isr.iter().chain(&partition.electable).all(|it| brokers.contains(it)));
        assert!(partition.leader.is_none_or(|leader| partition.isr.contains(&leader)));
        for replica in &partition.replicas {
            assert!(ids.insert(replica.id) && cluster.was_issued(replica.id));
            assert!(replica.core.0 < cluster.broker(replica.broker).unwrap().cores);
        }
    }
}
