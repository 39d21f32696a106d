//! The Rust client over TLS, with logins, ACLs and quotas.

use std::time::Duration;

use futures_util::future::try_join_all;
use millrace_client::Operation::{Describe, Read, Write};
use millrace_client::{
    Acl, Admin, Client, ClientConfig, Consumer, ConsumerConfig, Error, ErrorKind, Login, Mechanism,
    NewTopic, NewUser, OffsetReset, Producer, ProducerConfig, Quota, QuotaEntity, Record, Resource,
    Tls,
};
use millrace_security::authority::Authority;

use super::callers::{Callers, PASSWORD};
use super::rig::{ADMIN, Keys, Secured};
use crate::cluster::rig::free_address;
use crate::library::block_on;
use crate::process::PATIENCE;

/// An error that was retried until this would outlast the test.
const FOR_EVER: Duration = Duration::from_secs(3600);

#[track_caller]
fn check(error: Error, kind: ErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

fn member(client: &Client, group: &str) -> Consumer {
    let config = ConsumerConfig::new().group(group).offset_reset(OffsetReset::Earliest);
    Consumer::new(client, config).unwrap()
}

#[test]
fn each_way_in_works_and_each_refusal_names_its_cause() {
    let (keys, mutual, open) = (Keys::new(), free_address(), free_address());
    let listeners = format!("mutual=mtls://{mutual},open=plaintext://{open}");
    let authority = keys.authority.path.to_str().unwrap();
    let (_broker, address) = keys.start(&["--listeners", &listeners, "--tls-client-ca", authority]);
    let callers = Callers { address: &address, keys: &keys };
    let stranger = Authority::new(keys.folder.path(), "stranger");
    let [known, unknown] = [keys.authority.issue(ADMIN), stranger.issue("unknown")]
        .map(|it| ClientConfig::new(&mutual).tls(callers.tls().identity_files(it.chain, it.key)));

    block_on(async {
        callers.enrol("a=n,n", &[]).await;
        for mechanism in [Mechanism::Plain, Mechanism::ScramSha256, Mechanism::ScramSha512] {
            let login = |password| Login::new("a=n,n", password).mechanism(mechanism);
            let client =
                Client::connect(callers.config(ADMIN).login(login(PASSWORD))).await.unwrap();
            assert!(!format!("{client:?}").contains("wörd"));
            // One broker that is down must not make the refusal look passing.
            let both =
                ClientConfig::new(format!("{},{address}", free_address())).tls(callers.tls());
            let error = Client::connect(both.login(login("wrong"))).await.unwrap_err();
            check(error, ErrorKind::NotAuthenticated, "name or password is wrong");
        }

        callers
            .admin()
            .await
            .create_acls([Acl::allow("User:CN=admin", Describe, Resource::cluster())])
            .await
            .unwrap();
        let by_certificate = Admin::new(&Client::connect(known).await.unwrap());
        assert_eq!(by_certificate.list_users().await.unwrap().len(), 2);

        let (main, login) = (ClientConfig::new(&address), Login::new("ann", PASSWORD));
        let trusting = |path| main.clone().tls(Tls::new().ca_file(path));
        for (config, kind, words) in [
            (main.clone(), ErrorKind::Tls, "requires TLS"),
            (trusting(&stranger.path), ErrorKind::Tls, "not signed by an authority"),
            (trusting(&keys.broker.key), ErrorKind::InvalidArgument, "holds no certificate"),
            (trusting(&keys.authority.path), ErrorKind::NotAuthenticated, "requires a login"),
            (ClientConfig::new(&mutual).tls(callers.tls()), ErrorKind::Tls, "client certificate"),
            (unknown, ErrorKind::Tls, "does not accept this client's certificate"),
            (ClientConfig::new(&open).login(login), ErrorKind::NotAuthenticated, "takes no login"),
            (ClientConfig::new(&open).tls(callers.tls()), ErrorKind::Network, "without TLS"),
        ] {
            check(Client::connect(config).await.unwrap_err(), kind, words);
        }
    });
}

#[test]
fn a_missing_right_or_a_changed_password_fails_without_waiting() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    block_on(async {
        let admin = callers.admin().await;
        for topic in ["seen", "hidden"] {
            admin.create_topic(NewTopic::new(topic).partitions(1)).await.unwrap();
        }
        callers
            .enrol("ann", &[(Describe, Resource::topic("seen")), (Read, Resource::group("g"))])
            .await;
        let client = Client::connect(callers.config("ann").retry_timeout(FOR_EVER)).await.unwrap();
        let producer = || Producer::new(&client, ProducerConfig::new()).unwrap();
        let refusal = async |topic| producer().send(Record::new(topic, "x")).await.unwrap_err();
        check(refusal("hidden").await, ErrorKind::NotAuthorized, "hidden");
        check(refusal("seen").await, ErrorKind::NotAuthorized, "writing to any topic");
        let hidden = member(&client, "g").subscribe(["hidden"]).await.unwrap_err();
        check(hidden, ErrorKind::NotAuthorized, "hidden");
        for (group, words) in [("g", "seen-0"), ("other", "group other")] {
            let mut consumer = member(&client, group);
            consumer.subscribe(["seen"]).await.unwrap();
            check(consumer.poll(FOR_EVER).await.unwrap_err(), ErrorKind::NotAuthorized, words);
        }
        check(Admin::new(&client).list_acls().await.unwrap_err(), ErrorKind::NotAuthorized, "ACLs");

        // The shared connection stays logged in, and a producer opens one of its own.
        admin.create_acls([Acl::allow("User:ann", Write, Resource::topic("seen"))]).await.unwrap();
        admin.set_user(NewUser::new("ann", "another")).await.unwrap();
        check(refusal("seen").await, ErrorKind::NotAuthenticated, "as ann");
    });
}

#[test]
fn requests_outlive_sessions() {
    const SESSION: Duration = Duration::from_secs(2);
    let broker = Secured::start(&["--max-session", "2s"]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    block_on(async {
        let hasty = callers.config(ADMIN).retry_timeout(Duration::ZERO).request_timeout(PATIENCE);
        let hasty = Admin::new(&Client::connect(hasty).await.unwrap());
        let client = callers.client(ADMIN).await;
        Admin::new(&client).create_topic(NewTopic::new("t").partitions(1)).await.unwrap();
        let producer = Producer::new(&client, ProducerConfig::new()).unwrap();
        let mut consumer = member(&client, "g");
        consumer.subscribe(["t"]).await.unwrap();

        // Some records are more than TLS and the socket take at once.
        let value =
            |number: usize| vec![number as u8; if number % 100 == 7 { 900_000 } else { 10 }];
        const RECORDS: usize = 300;
        let writing = async {
            for number in 0..RECORDS {
                producer.enqueue(Record::new("t", value(number))).await.unwrap();
                tokio::time::sleep(SESSION / 250).await;
            }
            producer.flush().await.unwrap();
        };
        let reading = async {
            let mut count = 0;
            while count < RECORDS {
                for message in consumer.poll(FOR_EVER).await.unwrap() {
                    assert!(message.value().unwrap()[..] == value(count), "record {count}");
                    count += 1;
                }
            }
        };
        tokio::join!(writing, reading);

        // Its session is over by now, and it may not retry on a new connection.
        let answers = try_join_all((0..10).map(|_| hasty.list_users())).await.unwrap();
        assert!(answers.iter().all(|users| users[0].name == ADMIN));
    });
}

#[test]
fn a_throttled_producer_holds_its_records_back() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    block_on(async {
        let (admin, entity) = (callers.admin().await, QuotaEntity::user(ADMIN).with_client("slow"));
        admin.create_topic(NewTopic::new("t").partitions(1)).await.unwrap();
        admin.set_quota(&entity, [(Quota::PRODUCE_RATE, 100.0)]).await.unwrap();
        let config = callers.config(ADMIN).client_id("slow").request_timeout(FOR_EVER);
        let client = Client::connect(config).await.unwrap();
        let config = ProducerConfig::new().delivery_timeout(Duration::from_millis(300));
        let producer = Producer::new(&client, config).unwrap();
        while producer.send(Record::new("t", vec![0; 500_000])).await.is_err() {}

        // Had it been sent, it would have waited for its answer.
        let error = producer.send(Record::new("t", "held")).await.unwrap_err();
        check(error, ErrorKind::TimedOut, "quota");
    });
}
