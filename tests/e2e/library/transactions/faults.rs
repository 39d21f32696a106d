//! Transactions while messages are lost and brokers die.

use std::time::Duration;

use millrace_client::{Client, ErrorKind, ProducerConfig, Remedy, TransactionalProducer};
use millrace_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest,
    ProduceRequest,
};

use super::relay::Loss;
use super::scene::{Scene, check_committed, check_failure, enqueue, send, under_both, written};
use crate::cluster::rig::{Rig, THREE};
use crate::library::consumer::topic::Topic;
use crate::library::{Server, block_on};
use crate::process::until;

#[test]
fn every_step_is_repeated_after_a_loss() {
    under_both(async |scene| {
        let (topic, relay, mut producer) = (&scene.topic, &scene.relay, scene.producer().await);
        for number in 0..4 {
            let loss = if number < 2 { Loss::Request } else { Loss::Answer };
            relay.lose::<AddPartitionsToTxnRequest>(loss, 1);
            relay.lose::<ProduceRequest>(loss, 2);
            relay.lose::<EndTxnRequest>(loss, 2);
            relay.lose::<InitProducerIdRequest>(loss, 1);
            let transaction = written(&mut producer, topic, number).await;
            match number % 2 {
                0 => transaction.abort().await.unwrap(),
                _ => transaction.commit().await.unwrap(),
            }
        }
        check_committed(topic, [1, 3]).await;
    });
}

#[test]
fn a_commit_with_an_unknown_outcome_is_repeated_and_never_turned_into_an_abort() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.hasty_producer().await);
        for (number, loss) in [(0, Loss::Request), (1, Loss::Answer)] {
            // This repeats whatever the last round left undone.
            while let Err(error) = producer.begin().await.map(drop) {
                assert_eq!(error.remedy(), Some(Remedy::Retry), "{error}");
            }
            let transaction = written(&mut producer, topic, number).await;
            scene.relay.lose::<EndTxnRequest>(loss, usize::MAX);
            let error = transaction.commit().await.unwrap_err();
            assert!(error.to_string().contains("may have been committed"), "{error}");
            check_failure(Err::<(), _>(error), ErrorKind::Network, Remedy::Retry);
            check_failure(producer.begin().await, ErrorKind::Network, Remedy::Retry);
            scene.relay.mend();
        }
        while let Err(error) = producer.retry_commit().await {
            assert_eq!(error.remedy(), Some(Remedy::Retry), "{error}");
        }
        check_committed(topic, [0, 1]).await;
    });
}

#[test]
fn a_late_commit_does_not_end_the_next_transaction() {
    under_both(async |scene| {
        let (topic, mut producer) = (&scene.topic, scene.producer().await);
        scene.relay.lose::<EndTxnRequest>(Loss::Request, 1);
        written(&mut producer, topic, 0).await.commit().await.unwrap();
        let transaction = written(&mut producer, topic, 1).await;
        scene.relay.deliver_late().await;
        transaction.abort().await.unwrap();
        check_committed(topic, [0]).await;
    });
}

#[test]
fn a_record_that_was_given_up_does_not_join_the_next_transaction() {
    under_both(async |scene| {
        let config = ProducerConfig::new().delivery_timeout(Duration::from_secs(5));
        let (topic, mut producer) = (&scene.topic, scene.producer_with(config).await);
        scene.relay.lose::<ProduceRequest>(Loss::Request, usize::MAX);
        let transaction = producer.begin().await.unwrap();
        enqueue(&transaction, topic, 0..1).await;
        check_failure(transaction.commit().await, ErrorKind::Aborted, Remedy::Abort);
        scene.relay.mend();

        let transaction = written(&mut producer, topic, 1).await;
        scene.relay.deliver_late().await;
        transaction.commit().await.unwrap();
        check_committed(topic, [1]).await;
    });
}

#[test]
fn a_transaction_outlives_a_restart_of_its_broker() {
    let mut server = Server::own(&[]);
    for is_first_protocol in [false, true] {
        block_on(async {
            let scene = Scene::new(&server, is_first_protocol).await;
            let (topic, mut producer) = (&scene.topic, scene.producer().await);
            let transaction = written(&mut producer, topic, 0).await;
            server.restart();
            send(&transaction, topic, 1).await;
            transaction.commit().await.unwrap();

            let transaction = written(&mut producer, topic, 2).await;
            server.restart();
            transaction.abort().await.unwrap();
            written(&mut producer, topic, 3).await.commit().await.unwrap();
            server.restart();
            check_committed(topic, [0, 1, 3]).await;
        });
    }
}

#[test]
fn a_transaction_outlives_its_coordinator() {
    let mut rig = Rig::start(1, 3);
    let addresses = THREE.map(|id| rig.broker_address(id)).join(",");
    block_on(async {
        let client = Client::connect(addresses).await.unwrap();
        let topic = Topic::create_with(&client, 3, |topic| topic.replicas(3)).await;
        let init = TransactionalProducer::init(&client, &topic.name, ProducerConfig::new());
        let mut producer = init.await.unwrap();
        for (number, commits) in [(0, true), (2, false)] {
            let transaction = written(&mut producer, &topic, number).await;
            rig.until_whole();
            let key = topic.name.clone();
            let request = FindCoordinatorRequest {
                key_type: 1,
                coordinator_keys: vec![key],
                ..Default::default()
            };
            let victim = until("the id has a coordinator", || {
                usize::try_from(rig.client(1).call(&request).coordinators[0].node_id).ok()
            });
            rig.kill_broker(victim);
            send(&transaction, &topic, number + 1).await;
            match commits {
                true => transaction.commit().await.unwrap(),
                false => transaction.abort().await.unwrap(),
            }
            rig.start_broker(victim);
        }
        written(&mut producer, &topic, 4).await.commit().await.unwrap();
        check_committed(&topic, [0, 1, 4]).await;
    });
}
