//! One row for each request that the broker advertises. A row's topic, group and transactional id have
//! its name. The rules are written out here from Kafka's, not taken from the broker's code.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use millrace_protocol::messages::*;
use millrace_protocol::{Request, TopicId};

use super::requests;
use super::scene::On::{self, Cluster, Group, Topic, TransactionalId};
use super::scene::Right::{self, *};
use super::scene::{Scene, acl, acls_of, call_at, errors_in};
use crate::secure::rig::TlsClient;
use crate::transactions::producer::{Producer, insist};

#[derive(Default)]
struct Case {
    name: &'static str,
    id: TopicId,
    member_id: String,
    producer: Producer,
}

type Ask = Box<dyn Fn(&mut TlsClient, &Case, i16) -> String>;
type IsClosed = Box<dyn Fn(&mut TlsClient, &Case) -> bool>;

struct Row {
    key: i16,
    name: &'static str,
    versions: RangeInclusive<i16>,
    /// The first is the one that is missed first.
    needs: &'static [(Right, On)],
    /// A right that would do as well.
    stand_in: Option<Right>,
    /// The error when it is allowed.
    outcome: &'static str,
    changes: bool,
    /// Up to this version it is refused by showing nothing, not with an error.
    silent_until: i16,
    prepare: fn(&mut Scene, &mut Case),
    ask: Ask,
    closes: IsClosed,
}

fn row<R: Request + 'static>(needs: &'static [(Right, On)], request: fn(&Case) -> R) -> Row {
    Row {
        key: R::KEY,
        name: R::NAME,
        versions: R::VERSIONS,
        needs,
        stand_in: None,
        outcome: "",
        changes: false,
        silent_until: -1,
        prepare: |_, _| {},
        ask: Box::new(move |client, case, version| {
            format!("{:?}", call_at(client, version, &request(case)))
        }),
        closes: Box::new(move |client, case| {
            client.send(&request(case));
            client.try_receive::<R>().is_none()
        }),
    }
}

impl Row {
    fn changing(self) -> Self {
        Self { changes: true, ..self }
    }

    /// For a second row of one request.
    fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    fn after(self, prepare: fn(&mut Scene, &mut Case)) -> Self {
        Self { prepare, ..self }
    }
}

fn joining(scene: &mut Scene, case: &mut Case) {
    case.member_id = scene.admin.call(&requests::join(case.name)).member_id;
}

fn topic_rows() -> Vec<Row> {
    vec![
        row(&[(Write, Topic)], |it| requests::produce(it.name, it.id)).changing(),
        row(&[(Read, Topic)], |it| requests::fetch(it.name, it.id)),
        row(&[(Describe, Topic)], |it| requests::list_offsets(it.name, -1)),
        row(&[(Describe, Topic)], |it| requests::metadata(&[it.name])),
        row(&[(Describe, Topic)], |it| requests::topic_partitions(&[it.name])),
        row(&[(Describe, Topic)], |it| requests::epoch_end(it.name)),
        row(&[(Read, Topic)], |it| requests::producers(it.name)),
        row(&[(Delete, Topic)], |it| requests::delete_records(it.name)).changing(),
        row(&[(Create, Topic)], |it| requests::create_topic(it.name))
            .after(|scene, it| scene.admin.delete(it.name))
            .changing(),
        row(&[(Delete, Topic)], |it| requests::delete_topic(it.name)).changing(),
        row(&[(Alter, Topic)], |it| requests::grow(it.name)).changing(),
        row(&[(DescribeConfigs, Topic)], |it| requests::describe_configs(2, it.name)),
        row(&[(AlterConfigs, Topic)], |it| requests::replace_configs(it.name)).changing(),
        row(&[(AlterConfigs, Topic)], |it| {
            requests::set_config(2, it.name, ("retention.ms", "-1"))
        })
        .changing(),
    ]
}

fn group_rows() -> Vec<Row> {
    let sync = |it: &Case| SyncGroupRequest {
        group_id: it.name.into(),
        generation_id: 1,
        member_id: it.member_id.clone(),
        protocol_type: Some("test".into()),
        protocol_name: Some("any".into()),
        ..Default::default()
    };
    let beat = |it: &Case| HeartbeatRequest {
        group_id: it.name.into(),
        generation_id: 1,
        member_id: it.member_id.clone(),
        group_instance_id: None,
    };
    let leave = |it: &Case| LeaveGroupRequest {
        group_id: it.name.into(),
        member_id: it.member_id.clone(),
        members: vec![leave_group::MemberIdentity {
            member_id: it.member_id.clone(),
            ..Default::default()
        }],
    };
    const BOTH_DESCRIBED: &[(Right, On)] = &[(Describe, Group), (Describe, Topic)];
    vec![
        row(&[(Describe, Group)], |it| requests::find_coordinator(0, &[it.name])),
        row(&[(Read, Group)], |it| requests::join(it.name)).changing(),
        row(&[(Read, Group)], sync).after(joining).changing(),
        row(&[(Read, Group)], beat).after(joining),
        row(&[(Read, Group)], leave).after(joining).changing(),
        row(&[(Read, Group), (Read, Topic)], |it| requests::commit(it.name, &[it.name], 1))
            .changing(),
        row(BOTH_DESCRIBED, |it| requests::offsets(it.name, &[it.name])),
        row(&[(Delete, Group), (Read, Topic)], |it| requests::delete_offsets(it.name, &[it.name]))
            .changing(),
        Row {
            silent_until: i16::MAX,
            ..row(&[(Describe, Group)], |_| ListGroupsRequest::default())
        },
        row(&[(Describe, Group)], |it| requests::describe_classic(&[it.name])),
        row(&[(Delete, Group)], |it| DeleteGroupsRequest { groups_names: vec![it.name.into()] })
            .changing(),
        row(&[(Read, Group), (Describe, Topic)], |it| requests::enter(it.name, &[it.name]))
            .changing(),
        row(BOTH_DESCRIBED, |it| requests::describe_consumer(&[it.name]))
            .after(|scene, it| drop(scene.admin.call(&requests::enter(it.name, &[it.name])))),
    ]
}

fn writing(scene: &mut Scene, case: &mut Case) {
    insist(&mut scene.admin, &case.producer.produce(case.name, 0, "open"));
}

fn transaction_rows() -> Vec<Row> {
    const WRITE: (Right, On) = (Write, TransactionalId);
    const DESCRIBE: &[(Right, On)] = &[(Describe, TransactionalId)];
    let produce = |it: &Case| {
        let mut request = it.producer.produce(it.name, 0, "more");
        request.topic_data[0].topic_id = it.id;
        request
    };
    let find = row(DESCRIBE, |it| Producer::find(it.name)).named("FindTransactionCoordinator");
    let list = row(DESCRIBE, |_| ListTransactionsRequest::default())
        .after(|scene, _| drop(insist(&mut scene.admin, &ListTransactionsRequest::default())));
    let mark = row(&[(Alter, Cluster)], |it| it.producer.marker(it.name)).after(writing).changing();
    vec![
        // Version 0 has no type of key.
        Row { versions: 1..=*find.versions.end(), ..find },
        row(&[WRITE], |it| Producer::init(it.name)).named("InitTransactions").changing(),
        row(&[WRITE, (Write, Topic)], produce).named("TransactionalProduce").changing(),
        row(&[WRITE, (Write, Topic)], |it| it.producer.add(&[(it.name, 0)])).changing(),
        row(&[WRITE, (Read, Group)], |it| it.producer.add_offsets(it.name)).changing(),
        row(&[WRITE, (Read, Group), (Read, Topic)], |it| it.producer.commit(it.name, &[it.name]))
            .changing(),
        row(&[WRITE], |it| it.producer.end(true)).after(writing).changing(),
        row(DESCRIBE, |it| Producer::describe(it.name)),
        Row { silent_until: i16::MAX, ..list },
        Row { stand_in: Some(ClusterAction), ..mark },
    ]
}

fn acl_for_bob(case: &Case) -> CreateAclsRequest {
    let acl = acl(Read, Topic, case.name);
    CreateAclsRequest {
        creations: vec![create_acls::AclCreation { principal: "User:bob".into(), ..acl }],
    }
}

fn acls_of_bob() -> DescribeAclsRequest {
    DescribeAclsRequest {
        principal_filter: Some("User:bob".into()),
        resource_type_filter: 1,
        pattern_type_filter: 1,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    }
}

fn cluster_rows() -> Vec<Row> {
    const ALTER: &[(Right, On)] = &[(Alter, Cluster)];
    const DESCRIBE: &[(Right, On)] = &[(Describe, Cluster)];
    vec![
        row(&[], |_| DescribeClusterRequest::default()),
        row(&[(IdempotentWrite, Cluster)], |_| InitProducerIdRequest::default()),
        Row { silent_until: 2, ..row(DESCRIBE, |_| DescribeLogDirsRequest { topics: None }) },
        Row { outcome: "ELECTION_NOT_NEEDED", ..row(ALTER, |it| requests::elect(it.name)) },
        Row {
            outcome: "NO_REASSIGNMENT_IN_PROGRESS",
            ..row(ALTER, |it| requests::cancel_move(it.name))
        },
        row(DESCRIBE, |_| ListPartitionReassignmentsRequest::default()),
        row(&[(DescribeConfigs, Cluster)], |_| ListConfigResourcesRequest::default()),
        row(DESCRIBE, |_| acls_of_bob()),
        row(ALTER, acl_for_bob).changing(),
        row(ALTER, |_| DeleteAclsRequest { filters: vec![acls_of("User:bob")] })
            .after(|scene, it| scene.store(acl_for_bob(it).creations))
            .changing(),
        row(DESCRIBE, |_| DescribeUserScramCredentialsRequest::default()),
        row(ALTER, |_| requests::set_user("bob")).changing(),
        row(&[(DescribeConfigs, Cluster)], |_| DescribeClientQuotasRequest::default()),
        row(&[(AlterConfigs, Cluster)], |_| requests::set_quota("bob")).changing(),
    ]
}

/// All that a request could have changed, as the administrator sees it.
fn state(admin: &mut TlsClient, name: &str) -> String {
    [
        format!("{:?}", admin.call(&requests::metadata(&[name]))),
        format!("{:?}", admin.call(&requests::list_offsets(name, -1))),
        format!("{:?}", admin.call(&requests::list_offsets(name, -2))),
        format!("{:?}", admin.call(&requests::describe_configs(2, name))),
        format!("{:?}", admin.call(&requests::offsets(name, &[]))),
        format!("{:?}", admin.call(&requests::describe_classic(&[name]))),
        format!("{:?}", admin.call(&requests::describe_consumer(&[name]))),
        format!("{:?}", admin.call(&Producer::describe(name))),
        format!("{:?}", admin.call(&acls_of_bob())),
        format!("{:?}", admin.call(&DescribeUserScramCredentialsRequest::default())),
        format!("{:?}", admin.call(&DescribeClientQuotasRequest::default())),
    ]
    .join("\n")
}

/// Every right that neither is `needed` nor implies it.
fn all_but(needed: Right) -> impl Iterator<Item = Right> {
    let implies = move |right: &Right| match needed {
        Describe => [Read, Write, Delete, Alter].contains(right),
        DescribeConfigs => *right == AlterConfigs,
        _ => false,
    };
    let on_topics = [Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs];
    let all = on_topics.into_iter().chain([ClusterAction, IdempotentWrite]);
    all.filter(move |right| *right != needed && !implies(right))
}

/// At every version.
fn check_refused(scene: &mut Scene, row: &Row, case: &Case, on: On) {
    let expected = format!("{on:?}_AUTHORIZATION_FAILED").replace("Id", "_Id").to_uppercase();
    for version in row.versions.clone() {
        let response = (row.ask)(&mut scene.ann, case, version);
        let is_refused = match version <= row.silent_until {
            true => !response.contains(&format!("{:?}", case.name)),
            false => errors_in(&response) == expected,
        };
        assert!(is_refused, "{} {version} without its right on the {on:?}: {response}", row.name);
    }
}

fn check(scene: &mut Scene, row: &Row) {
    let name = row.name;
    let producer = Producer::start(&mut scene.admin, name);
    let mut case = Case { name, id: scene.create(name), producer, ..Case::default() };
    scene.commit(name, &[name]);
    (row.prepare)(scene, &mut case);
    let before = state(&mut scene.admin, name);

    assert!((row.closes)(&mut scene.broker.connect(), &case), "{name} is served before the login");
    if let Some((_, on)) = row.needs.first() {
        check_refused(scene, row, &case, *on);
    }
    for &(missing, on) in row.needs {
        let rest = row.needs.iter().copied().filter(|need| *need != (missing, on));
        let others = all_but(missing).filter(|right| Some(*right) != row.stand_in);
        let nearly = rest.chain(others.map(|right| (right, on)));
        let nearly = nearly.map(|(right, on)| acl(right, on, name));
        let elsewhere = (on != Cluster).then(|| acl(missing, on, "another"));
        scene.store(nearly.chain(elsewhere).collect());
        check_refused(scene, row, &case, on);
        scene.revoke_all();
    }
    assert_eq!(state(&mut scene.admin, name), before, "{name} was refused, but had an effect");

    row.needs.iter().for_each(|(right, on)| scene.allow(*right, *on, name));
    let response = (row.ask)(&mut scene.ann, &case, *row.versions.end());
    assert_eq!(errors_in(&response), row.outcome, "{name} with its rights: {response}");
    assert!(row.silent_until < 0 || response.contains(&format!("{name:?}")), "{response}");
    assert_eq!(state(&mut scene.admin, name) != before, row.changes, "the effect of {name}");
    scene.revoke_all();
}

#[test]
fn every_advertised_request_needs_just_the_rights_of_its_row() {
    let mut scene = Scene::start();
    let rows = [topic_rows(), group_rows(), transaction_rows(), cluster_rows()];
    let rows = Vec::from_iter(rows.into_iter().flatten());
    // Ann's login has used the last two with no ACL, and the first is asked with no login.
    let open = [ApiVersionsRequest::KEY, SaslHandshakeRequest::KEY, SaslAuthenticateRequest::KEY];
    let advertised = call_at(&mut scene.broker.connect(), 0, &ApiVersionsRequest::default());
    assert_eq!(
        BTreeSet::from_iter(advertised.api_keys.iter().map(|it| it.api_key)),
        BTreeSet::from_iter(rows.iter().map(|row| row.key).chain(open)),
        "each request needs a row"
    );
    rows.iter().for_each(|row| check(&mut scene, row));
}
