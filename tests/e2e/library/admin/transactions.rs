//! Transactions, seen from their coordinators and from their partitions.

use std::collections::BTreeSet;
use std::time::Duration;

use millrace_client::{Admin, Client, ErrorKind, TopicPartition, TransactionFilter};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::FindCoordinatorRequest;

use super::{Writer, refused};
use crate::client::Client as RawClient;
use crate::cluster::rig::Rig;
use crate::library::{Server, block_on};
use crate::process::until;

async fn ids(admin: &Admin, filter: TransactionFilter) -> Vec<String> {
    admin.list_transactions(filter).await.unwrap().into_iter().map(|row| row.id).collect()
}

#[test]
fn asking_creates_neither_an_id_nor_the_topic() {
    let server = Server::own(&[]);
    block_on(async {
        let admin = Admin::new(&server.client().await);
        for has_topic in [false, true] {
            let missing = ErrorKind::TransactionNotFound;
            refused(admin.describe_transaction("none").await, missing, "none does not exist");
            refused(admin.abort_transaction("none").await, missing, "none does not exist");
            assert_eq!(ids(&admin, TransactionFilter::new()).await.len(), usize::from(has_topic));
            assert_eq!(admin.list_topics().await.unwrap().len(), usize::from(has_topic));
            Writer::start(&mut RawClient::connect(server.address()), "other");
        }
        refused(admin.abort_transaction("").await, ErrorKind::InvalidArgument, "1 to 32767");
        let long = "x".repeat(40_000);
        refused(admin.abort_transaction(&long).await, ErrorKind::InvalidArgument, "1 to 32767");
        let odd = TransactionFilter::new().state("Ongoing").state("Odd");
        refused(admin.list_transactions(odd).await, ErrorKind::InvalidArgument, "\"Odd\" is not");
    });
}

#[test]
fn an_open_transaction_is_found_and_aborted_whole() {
    let server = Server::own(&["--broker-id", "1"]);
    let raw = &mut RawClient::connect(server.address());
    raw.create("t", 3, &[]);
    raw.produce("t", 2, b"plain");
    let [mut done, _, mut open] = ["done", "idle", "open"].map(|id| Writer::start(raw, id));
    done.write(raw, "t", 1);
    assert_eq!(done.commit(raw), ErrorCode::NONE);
    open.write(raw, "t", 2);
    open.write(raw, "t", 0);
    block_on(async {
        let admin = Admin::new(&server.client().await);
        let (all, places) =
            (TransactionFilter::new, [0, 1, 2].map(|it| TopicPartition::new("t", it)));
        while admin.describe_transaction("done").await.unwrap().state != "CompleteCommit" {}
        assert_eq!(admin.describe_transaction("done").await.unwrap().started, None);
        assert_eq!(ids(&admin, all()).await, ["done", "idle", "open"]);
        assert_eq!(ids(&admin, all().state("Empty").state("Ongoing")).await, ["idle", "open"]);
        assert_eq!(ids(&admin, all().longer_than(Duration::MAX)).await, [""; 0]);
        while ids(&admin, all().longer_than(Duration::ZERO)).await.is_empty() {}
        assert_eq!(ids(&admin, all().longer_than(Duration::ZERO)).await, ["open"]);

        let found = admin.describe_transaction("open").await.unwrap();
        assert_eq!((&*found.state, found.coordinator), ("Ongoing", 1));
        assert_eq!((found.producer_id, found.producer_epoch), (open.producer_id, open.epoch));
        assert_eq!(found.timeout.as_millis(), Writer::TIMEOUT_MS as u128);
        assert_eq!(found.partitions, [places[0].clone(), places[2].clone()]);
        assert!(found.started.is_some());

        let seen = admin.open_transactions(places.clone()).await.unwrap();
        let seen = seen
            .iter()
            .map(|it| (it.partition.partition, it.first_offset, it.id.as_deref(), it.is_hanging));
        assert_eq!(
            Vec::from_iter(seen),
            [(0, 0, Some("open"), false), (2, 1, Some("open"), false)]
        );
        let abort_at = async |offset| admin.abort_hanging_transaction(&places[2], offset).await;
        refused(abort_at(1).await, ErrorKind::InvalidArgument, "has it open as open");
        refused(abort_at(0).await, ErrorKind::InvalidArgument, "offset 0 of t-2");
        let beyond = admin.open_transactions([TopicPartition::new("t", 3)]).await;
        refused(beyond, ErrorKind::InvalidPartition, "no partition 3");
        assert_eq!(admin.describe_transaction("open").await.unwrap(), found);

        admin.abort_transaction("open").await.unwrap();
        assert_eq!(admin.open_transactions(places).await.unwrap(), []);
    });
    assert_eq!(open.commit(raw), ErrorCode::PRODUCER_FENCED);
}

#[test]
fn every_coordinator_is_asked_also_after_one_has_died() {
    let mut rig = Rig::start(1, 3);
    let names = ["a", "b", "c", "d", "e", "f"];
    for id in names {
        let coordinator_keys = vec![id.into()];
        let find = FindCoordinatorRequest { coordinator_keys, key_type: 1, ..Default::default() };
        let coordinator = until("there is a coordinator", || {
            usize::try_from(rig.client(1).call(&find).coordinators[0].node_id).ok()
        });
        Writer::start(&mut rig.client(coordinator), id);
    }
    block_on(async {
        let admin = Admin::new(&Client::connect(rig.broker_address(1)).await.unwrap());
        let before = admin.list_transactions(TransactionFilter::new()).await.unwrap();
        assert_eq!(Vec::from_iter(before.iter().map(|row| &row.id)), names);
        assert_eq!(BTreeSet::from_iter(before.iter().map(|row| row.coordinator)).len(), 3);

        rig.kill_broker(3);
        assert_eq!(ids(&admin, TransactionFilter::new()).await, names);
        let moved = &before.iter().find(|row| row.coordinator == 3).unwrap().id;
        admin.abort_transaction(moved).await.unwrap();
        assert!(admin.describe_transaction(moved).await.unwrap().producer_epoch > 0);
    });
}
