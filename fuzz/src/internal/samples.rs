//! A small cluster, and well-formed messages about it.

use millrace_metadata::message::*;
use millrace_metadata::*;
use millrace_protocol::batch::{self, BatchBuilder};
use millrace_protocol::{LeaderEpoch, Offset, SIZE_BYTES, TopicId};
use millrace_replica::{Ledger, Marks};
use millrace_shard::{Answer, AnswerKind, Probe, Push, PushKind, Synced, frames};
use serde::Serialize;

use super::{Kind, Session};

const ID: ClusterId = ClusterId([7; 16]);
const TOPIC: TopicId = TopicId([1; 16]);

fn registration(number: u8) -> Registration {
    let address = |port| Address::new("h", port + u16::from(number));
    Registration {
        cluster_id: None,
        broker_id: None,
        directory: DirectoryId([number; 16]),
        incarnation: Incarnation([number; 16]),
        reconnecting: false,
        client_address: address(10),
        internal_address: address(20),
        rack: Some(format!("r{}", number % 2)),
        cores: 2,
        was_cut: false,
        listeners: Vec::new(),
    }
}

fn topic(name: &str, layout: Layout) -> NewTopic {
    let settings = vec![("min.insync.replicas".into(), Some("2".into()))];
    NewTopic { name: name.into(), layout, settings }
}

const COUNTS: Layout = Layout::Counts { partitions: 2, replication_factor: Some(3) };

/// With four brokers and the topic `t`, and the last broker's registration.
pub(super) fn cluster() -> (Cluster, Registered) {
    let mut cluster = Cluster::default();
    cluster.apply(&Command::Found(ID));
    let register = |number| cluster.apply(&Command::Register(registration(number))).outcome;
    let Some(Outcome::Registered(Ok(last))) = Vec::from_iter((1..=4).map(register)).pop() else {
        panic!("a broker was refused");
    };
    let topics = vec![(TOPIC, topic("t", COUNTS))];
    cluster.apply(&Command::CreateTopics { topics, validate_only: false });
    (cluster, last)
}

fn requests(cluster: &Cluster) -> Vec<Request> {
    let key = PartitionKey { topic: TOPIC, index: 0 };
    let partition = cluster.partition(key).unwrap();
    let (leader, follower) = (partition.replicas[0], partition.replicas[1]);
    let brokers = Vec::from_iter((2..=4).map(BrokerId));
    let assigned = Layout::Assigned(vec![Assignment { partition: 0, brokers: brokers.clone() }]);
    let growth = |assignments| Growth { topic: "t".into(), count: 3, assignments };
    let validate_only = false;
    let mut requests = vec![
        Request::CreateTopics {
            topics: vec![topic("a", COUNTS), topic("b", assigned)],
            validate_only,
        },
        Request::DeleteTopics(vec![TopicRef::Name("a".into()), TopicRef::Id(TOPIC)]),
        Request::AllocateProducerIds,
        Request::ChangeIsr(vec![IsrChange {
            topic: TOPIC,
            index: 0,
            leader: leader.id,
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.epoch,
            isr: vec![(leader.broker, cluster.broker(leader.broker).unwrap().epoch)],
        }]),
        Request::LoseReplicas(vec![leader.id, follower.id]),
        Request::HandOver,
        Request::CreateOffsetsTopic,
        Request::CreateTransactionsTopic,
        Request::CreatePartitions { growths: vec![growth(None)], validate_only },
        Request::CreatePartitions {
            growths: vec![growth(Some(vec![brokers.clone()]))],
            validate_only,
        },
    ];

    let steps = [
        Step::Replicas(brokers.iter().map(|id| (*id, Some(CoreId(1)))).collect()),
        Step::Core { broker: leader.broker, core: CoreId(1) },
        Step::Leader(follower.broker),
        Step::Renew(follower.broker),
        Step::Cancel,
    ];
    requests.extend(steps.map(|step| {
        Request::Rearrange(vec![Rearrangement {
            partition: key,
            epoch: None,
            step,
            is_manual: true,
        }])
    }));

    let seconds = std::time::Duration::from_secs;
    let broker = GroupTimes { session_timeout: seconds(45), heartbeat_interval: seconds(5) };
    let set = |value: &str| Edit::Set(value.into());
    let edits = [
        (Resource::Topic("t".into()), "cleanup.policy", Edit::Append("compact".into())),
        (Resource::Topic("t".into()), "min.cleanable.dirty.ratio", set("0.25")),
        (Resource::Topic("t".into()), "min.insync.replicas", set("3")),
        (Resource::Cluster, "log.retention.ms", set("1000")),
        (Resource::Group { id: "g".into(), broker }, "consumer.session.timeout.ms", set("50000")),
        (Resource::Broker(leader.broker), "leader.replication.throttled.rate", set("9")),
    ];
    requests.extend(edits.map(|(resource, name, edit)| {
        let alteration = Alteration { resource, replaces: false, edits: vec![(name.into(), edit)] };
        Request::AlterSettings { alterations: vec![alteration], validate_only }
    }));
    requests.extend(access_changes().map(Request::AlterAccess));
    let filter =
        AclFilter { pattern: PatternFilter::Match, name: Some("t".into()), ..AclFilter::default() };
    requests.push(Request::DeleteAcls(vec![filter]));
    requests
}

fn access_changes() -> [AccessChange; 4] {
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Prefixed,
        name: "t".into(),
        principal: "User:ann".into(),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    let (name, mechanism, key) = (String::from("ann"), ScramMechanism::Sha256, vec![1; 32]);
    let credential = Credential {
        salt: vec![2; 16],
        iterations: 4096,
        stored_key: key.clone(),
        server_key: key,
    };
    let credentials = vec![(mechanism, Some(credential.clone()))];
    let entity = QuotaEntity {
        user: Some(QuotaName::Named(name.clone())),
        client_id: Some(QuotaName::Default),
    };
    let quota = QuotaChange { entity, rates: vec![(QuotaKind::Fetch, Some(1024))] };
    [
        AccessChange::CreateAcls(vec![acl]),
        AccessChange::AlterUsers(vec![UserChange { name: name.clone(), credentials }]),
        AccessChange::AlterQuotas { changes: vec![quota], validate_only: false },
        AccessChange::Administrator { name, credentials: vec![(mechanism, credential)] },
    ]
}

fn seed(kind: Kind, message: impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec((kind as u8, message), bincode::config::standard()).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (cluster, registered) = cluster();
    let mut seeds =
        vec![seed(Kind::FromObserver, FromObserver::Welcome(registered, cluster.snapshot()))];
    for request in requests(&cluster) {
        let command = millrace_observer::command_for(request.clone(), registered);
        let Applied { outcome, change } = cluster.clone().apply(&command);
        let reply = FromObserver::Reply { version: cluster.version(), outcome };
        let news = change.map(|change| FromObserver::Change(change.into()));
        seeds.extend([reply].into_iter().chain(news).map(|it| seed(Kind::FromObserver, it)));

        let restarted = Registration { incarnation: Incarnation([9; 16]), ..registration(1) };
        let session = vec![ToObserver::Request(request), ToObserver::Register(restarted)];
        seeds.push(seed(Kind::Session, Session(session)));
    }

    let observers = vec![Address::new("::1", 5555)];
    let load = LoadReport { replicas: vec![ReplicaLoad::default()], ..LoadReport::default() };
    let watermarks = vec![(ReplicaId(1), 9)];
    let vitals = Vitals { cores: vec![CoreVitals::default()], ..Vitals::default() };
    let listeners = vec![Listener { name: "outside".into(), address: Address::new("h", 30) }];
    let arrival = vec![ToObserver::Listeners(listeners), ToObserver::Register(registration(5))];
    seeds.extend([
        seed(Kind::Session, Session(arrival)),
        seed(Kind::FromBroker, FromBroker::Vitals(vitals)),
        seed(Kind::FromBroker, FromBroker::Watermarks(watermarks.clone())),
        seed(Kind::ToBroker, ToBroker::Invite(Invitation { cluster_id: ID, observers })),
        seed(Kind::FromBroker, FromBroker::Load(load)),
        seed(Kind::FromBroker, FromBroker::Report(Report { watermarks, ..Report::default() })),
    ]);
    seeds.extend(between_observers(&cluster));
    seeds.extend(between_replicas());
    seeds
}

/// Their types are private. bincode writes a struct as a tuple, and a variant as its number first.
fn between_observers(cluster: &Cluster) -> Vec<Vec<u8>> {
    let (vote, id) = ((2u64, 1u64, true), (2u64, 1u64, 5u64));
    let members = (vec![vec![1u64, 2]], vec![(1u64, "a:1"), (2, "b:2")]);
    let changes = Vec::from_iter(cluster.clone().apply(&Command::AllocateProducerIds).change);
    let head = (Some(ID), 1u64, Address::new("a", 1), Some(2u64));
    let snapshot = (0u8, Some(id), Some(id), &members, cluster.snapshot());
    let table = ("topics", vec!["id", "name"], vec![vec![(4u8, "x"), (5, "y\n")]]);
    vec![
        seed(Kind::PeerCall, (&head, 0u8, vote, Some(id), vec![(id, 1u8, changes)], Some(id))),
        seed(Kind::PeerCall, (&head, 0u8, vote, Some(id), vec![(id, 2u8, &members)], Some(id))),
        seed(Kind::PeerCall, (&head, 1u8, vote, Some(id), true, false)),
        seed(Kind::PeerCall, (&head, 2u8, vote, snapshot)),
        seed(Kind::PeerAnswer, (4u8, vote, true, Some(id))),
        seed(Kind::ConsoleLine, ("LIST ALL", Some(ID))),
        seed(Kind::ConsoleProgress, (2u8, vec![table], vec!["note"], Some("error"))),
    ]
}

fn between_replicas() -> Vec<Vec<u8>> {
    let mut builder = BatchBuilder::new().producer(5, 0, 0);
    builder.push(1, None, Some(b"value"), &[]);
    let (records, mut ledger) = (builder.finish(), Ledger::default());
    ledger.apply(batch::verify(&records).unwrap(), None);
    let marker =
        batch::Marker { producer_id: 5, producer_epoch: 1, coordinator_epoch: 0, commits: true };
    let mut fenced = ledger.clone();
    fenced.apply(batch::verify(&marker.encode(1)).unwrap(), Some(marker));
    let (start, end, session) = (Offset(0), Offset(1), millrace_replica::Session(1));
    let (epoch, history, ledger) = (LeaderEpoch(1), ledger.epochs.clone(), Some(ledger));
    let probe = Probe { epoch, history, base: start, start, purged: start, end, ledger };
    let (leader, follower) = (ReplicaId(1), ReplicaId(2));
    let transactional =
        PushKind::TransactionalProbe(probe.clone().into(), fenced.transactions.into());
    let pushes = [PushKind::Probe(probe.into()), PushKind::Append(Marks::default()), transactional]
        .map(|kind| Push { leader, follower, session, kind, records: vec![records.clone()] });
    let answer = Answer { leader, session, kind: AnswerKind::Durable(Synced { start, end }) };
    vec![
        [&[Kind::Pushes as u8], &frames::begin_pushes(&pushes)[SIZE_BYTES..], &records.repeat(3)]
            .concat(),
        [&[Kind::Answers as u8], &frames::encode_answers(&[answer])[SIZE_BYTES..]].concat(),
    ]
}
