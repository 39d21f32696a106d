//! Meeting a release that has no transactions.

use millrace_metadata::message::{Message, Request};
use millrace_metadata::{
    CreateTopicError, Incarnation, Registration, TRANSACTIONS_PARTITIONS, TRANSACTIONS_TOPIC,
};

use super::*;

/// Registers as such a broker does, with a plain random incarnation, and then falls silent.
async fn register_old(site: &Site, directory: u8) -> FromObserver {
    let (mut reader, mut writer) =
        wire::dial(&site.trust, &site.address(), Service::Observer).await.unwrap();
    writer.send(ToObserver::Locate { cluster_id: None, observers: Vec::new() }).await.unwrap();
    reader.receive::<FromObserver>().await.unwrap();
    let LinkConfig { directory, client_address, internal_address, .. } = site.broker(directory);
    let registration = Registration {
        cluster_id: None,
        broker_id: None,
        directory,
        incarnation: Incarnation(random_id()),
        reconnecting: false,
        client_address,
        internal_address,
        rack: None,
        cores: 1,
        was_cut: false,
        listeners: Vec::new(),
    };
    writer.send(ToObserver::Register(registration)).await.unwrap();
    reader.receive().await.unwrap()
}

#[tokio::test]
async fn an_old_broker_holds_transactions_up_and_is_then_kept_out() {
    let site = Site::new();
    let (observer, link) = (site.start().await, site.link(1).await);
    assert!(matches!(register_old(&site, 2).await, FromObserver::Welcome(..)));
    let refused = link.admin().create_transactions_topic().await.unwrap().value;
    assert_eq!(refused, Err(CreateTopicError::OldBroker(BrokerId(2))));

    let _upgraded = site.link(2).await;
    assert_eq!(link.admin().create_transactions_topic().await.unwrap().value, Ok(()));
    let width = link.cluster().borrow().topic(TRANSACTIONS_TOPIC).unwrap().width();
    assert_eq!(width, TRANSACTIONS_PARTITIONS);

    let answer = register_old(&site, 3).await;
    assert!(matches!(answer, FromObserver::Refused(RegisterError::Invalid(_))), "{answer:?}");
    assert_eq!(observer.cluster().brokers().len(), 2);
}

async fn receive(stream: &mut TcpStream) -> ToObserver {
    let mut body = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut body).await.unwrap();
    ToObserver::decode(&body).unwrap()
}

async fn send(stream: &mut TcpStream, message: FromObserver) {
    stream.write_all(&message.encode().unwrap()).await.unwrap();
}

#[tokio::test]
async fn an_old_observer_is_not_sent_what_it_cannot_decode() {
    let site = Site::new();
    let listener = listener::adopt(site.listener.try_clone().unwrap()).unwrap();
    let observer = async {
        let mut stream = listener.accept().await.unwrap().0;
        stream.read_exact(&mut [0; Hello::SIZE]).await.unwrap();
        stream.write_all(b"MILLRACE\x01\0\x01\0\x01").await.unwrap();
        receive(&mut stream).await;
        send(&mut stream, FromObserver::Quorum(Quorum { leads: true, ..Quorum::default() })).await;
        let ToObserver::Register(broker) = receive(&mut stream).await else { panic!() };
        let mut cluster = Cluster::default();
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        let Outcome::Registered(Ok(registered)) = cluster.apply(&Command::Register(broker)).outcome
        else {
            panic!()
        };
        send(&mut stream, FromObserver::Welcome(registered, cluster.snapshot())).await;

        assert_eq!(receive(&mut stream).await, ToObserver::Request(Request::CreateOffsetsTopic));
        let outcome = Outcome::OffsetsTopicCreated(Ok(()));
        send(&mut stream, FromObserver::Reply { version: cluster.version(), outcome }).await;
        stream
    };
    let broker = async {
        let link = site.link(1).await;
        assert_eq!(link.admin().create_transactions_topic().await, Err(AdminError::OldObserver));
        assert_eq!(link.admin().create_offsets_topic().await.unwrap().value, Ok(()));
    };
    let _open_until_both_end = tokio::join!(observer, broker);
}
