//! Observers and links together, over loopback.

mod balancing;
mod quorum;
mod trusting;
mod upgrades;
mod watching;

use std::net::TcpListener;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use millrace_metadata::message::{
    FromBroker, FromObserver, Hello, MessageError, Quorum, Service, ToBroker, ToObserver,
};
use millrace_metadata::{
    Address, BrokerId, Cluster, ClusterId, Command, DirectoryId, NewTopic, Outcome, RegisterError,
    TopicRef,
};
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::*;

/// A directory and a port. The port stays bound between observers, so no other test can take it.
struct Site {
    directory: TempDir,
    listener: TcpListener,
    trust: Trust,
}

impl Site {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { directory: tempdir().unwrap(), listener, trust: Trust::default() }
    }

    fn address(&self) -> Address {
        self.listener.local_addr().unwrap().into()
    }

    fn config(&self, data_dir: &Path) -> ObserverConfig {
        let listener = self.listener.try_clone().unwrap();
        ObserverConfig {
            data_dir: data_dir.into(),
            listener,
            advertise: None,
            start: Start::Alone,
            balancer: BalancerConfig::default(),
            trust: self.trust.clone(),
        }
    }

    async fn start(&self) -> Observer {
        Observer::start(self.config(self.directory.path())).await.unwrap()
    }

    fn broker(&self, directory: u8) -> LinkConfig {
        LinkConfig {
            observers: vec![self.address()],
            remembered: Vec::new(),
            retry_interval: Duration::from_millis(100),
            cluster_id: None,
            broker_id: None,
            directory: DirectoryId([directory; 16]),
            client_address: Address::new("localhost", directory.into()),
            // Observers call it, so it must be ours. It answers, but not as a broker would.
            internal_address: self.address(),
            rack: None,
            cores: 2,
            was_cut: false,
            listeners: Vec::new(),
            trust: self.trust.clone(),
        }
    }

    async fn link(&self, directory: u8) -> Link {
        Link::connect(self.broker(directory)).await.unwrap()
    }
}

async fn create(link: &Link, name: &str, partitions: i32) {
    let created =
        link.admin().create_topics(vec![NewTopic::new(name, partitions)], false).await.unwrap();
    created.value[0].as_ref().unwrap();
    assert!(link.cluster().borrow().version() >= created.version);
}

async fn eventually(condition: impl Fn() -> bool) {
    // No test measures time. This only keeps a failing one from hanging.
    let deadline = std::time::Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_restart_keeps_everything() {
    let mut site = Site::new();
    let (observer, link) = (site.start().await, site.link(1).await);
    create(&link, "kept", 3).await;
    create(&link, "deleted", 1).await;
    link.admin().delete_topics(vec![TopicRef::Name("deleted".into())]).await.unwrap();
    let producer_ids = link.admin().allocate_producer_ids().await.unwrap().value;
    let (before, epoch) = (link.cluster().borrow().clone(), link.broker_epoch());
    drop(link);
    observer.shutdown().await;

    site.listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.start().await.shutdown().await;
    let observer = site.start().await;
    assert_eq!(observer.cluster(), before);
    let link =
        Link::connect(LinkConfig { cluster_id: before.id(), ..site.broker(1) }).await.unwrap();
    assert_eq!((link.broker_id(), Some(link.cluster_id())), (BrokerId(1), before.id()));
    assert!(link.broker_epoch() > epoch);
    assert_eq!(link.cluster().borrow().topic("kept").unwrap().partitions()[2].leader_epoch.0, 1);
    assert!(link.admin().allocate_producer_ids().await.unwrap().value.start >= producer_ids.end);
}

#[tokio::test]
async fn the_log_is_folded_into_snapshots_by_count_and_by_size() {
    for (entries_per_snapshot, topics, partitions) in [(10, 30, 1), (1000, 8, 10_000)] {
        let site = Site::new();
        let config = site.config(site.directory.path());
        let observer = Observer::start_with(config, entries_per_snapshot).await.unwrap();
        let link = site.link(1).await;
        for topic in 0..topics {
            create(&link, &format!("t{topic}"), partitions).await;
        }
        let size =
            |name| std::fs::metadata(site.directory.path().join(name)).map_or(0, |file| file.len());
        eventually(|| size("log") < size("snapshot")).await;
        let before = observer.cluster();
        drop(link);
        observer.shutdown().await;
        assert!(site.start().await.cluster() == before);
    }
}

#[tokio::test]
async fn another_clusters_broker_is_refused_and_nothing_changes() {
    let (site, theirs) = (Site::new(), ClusterId([3; 16]));
    let observer = site.start().await;
    let stranger = || Link::connect(LinkConfig { cluster_id: Some(theirs), ..site.broker(2) });
    assert_eq!(stranger().await.unwrap_err(), RegisterError::ObserverEmpty(theirs).into());
    assert_eq!(*observer.cluster(), Cluster::default());

    let ours = site.link(1).await.cluster_id();
    let before = observer.cluster();
    let refusal = RegisterError::WrongCluster { broker: theirs, observer: ours };
    assert_eq!(stranger().await.unwrap_err(), refusal.into());
    assert_eq!(observer.cluster(), before);
}

#[tokio::test]
async fn a_link_reconnects_under_the_same_epochs_and_catches_up() {
    let site = Site::new();
    let (observer, link) = (site.start().await, site.link(1).await);
    create(&link, "before", 1).await;
    observer.shutdown().await;

    let elsewhere = Site::new();
    let observer = Observer::start(elsewhere.config(site.directory.path())).await.unwrap();
    create(&elsewhere.link(2).await, "meanwhile", 1).await;
    let latest = observer.cluster();
    observer.shutdown().await;

    let _observer = site.start().await;
    link.cluster().wait_for(|cluster| *cluster == latest).await.unwrap();
    create(&link, "after", 1).await;
    assert_eq!(link.cluster().borrow().broker(BrokerId(1)).unwrap().epoch, link.broker_epoch());
}

#[tokio::test]
async fn a_link_gives_up_on_an_observer_that_lost_its_past() {
    for restored in [false, true] {
        let (site, backup) = (Site::new(), tempdir().unwrap());
        let (observer, link) = (site.start().await, site.link(1).await);
        if restored {
            std::fs::copy(site.directory.path().join("log"), backup.path().join("log")).unwrap();
        }
        create(&link, "t", 1).await;
        observer.shutdown().await;
        let _observer = Observer::start(site.config(backup.path())).await.unwrap();
        match link.failure().await {
            LinkError::WentBack { .. } if restored => {}
            LinkError::Refused(RegisterError::ObserverEmpty(_)) if !restored => {}
            other => panic!("{other}"),
        }
        assert!(link.cluster().borrow().topic("t").is_some());
    }
}

#[tokio::test]
async fn concurrent_requests_get_their_own_answers_and_every_broker_follows() {
    let site = Site::new();
    let (observer, one, two) = (site.start().await, site.link(1).await, site.link(2).await);
    let requests = (0..400).map(|n| {
        let admin = [&one, &two][n % 2].admin();
        let partitions = 1 + n as i32 / 2 % 7;
        async move {
            let topic = NewTopic::new(format!("t{}", n / 2), partitions);
            let result = admin.create_topics(vec![topic], false).await.unwrap().value.remove(0);
            result.inspect(|created| assert_eq!(created.partitions, partitions)).is_ok()
        }
    });
    let results: tokio::task::JoinSet<_> = requests.collect();
    assert_eq!(results.join_all().await.into_iter().filter(|&created| created).count(), 200);
    for link in [one, two] {
        link.cluster().wait_for(|cluster| *cluster == observer.cluster()).await.unwrap();
    }
}

#[tokio::test]
async fn an_unanswered_request_is_unknown_and_an_unsent_one_is_refused() {
    let site = Site::new();
    let listener = listener::adopt(site.listener.try_clone().unwrap()).unwrap();
    // Welcomes the broker, then hangs up on its first request and on every later connection.
    let _mock = tokio::spawn(async move {
        let stream = Proved::without_proof(listener.accept().await.unwrap().0);
        let (mut reader, mut writer) = wire::answer(stream, Service::Observer).await.unwrap();
        reader.receive::<ToObserver>().await.unwrap();
        let quorum = Quorum { leads: true, ..Quorum::default() };
        writer.send(FromObserver::Quorum(quorum)).await.unwrap();
        let Ok(ToObserver::Register(broker)) = reader.receive().await else { panic!() };
        let mut cluster = Cluster::default();
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        let Outcome::Registered(Ok(registered)) = cluster.apply(&Command::Register(broker)).outcome
        else {
            panic!()
        };
        writer.send(FromObserver::Welcome(registered, cluster.snapshot())).await.unwrap();
        reader.receive::<ToObserver>().await.unwrap();
        drop((reader, writer));
        while listener.accept().await.is_ok() {}
    });
    let link = site.link(1).await;
    let admin = link.admin();
    assert_eq!(admin.allocate_producer_ids().await, Err(AdminError::UnknownOutcome));
    assert_eq!(admin.allocate_producer_ids().await, Err(AdminError::Unavailable));
    let huge = vec![TopicRef::Name("x".repeat(5 << 20))];
    assert_eq!(admin.delete_topics(huge).await, Err(AdminError::TooLarge));
}

#[tokio::test]
async fn an_admin_works_on_a_thread_without_tokio() {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let site = Site::new();
    let (_observer, link) = (site.start().await, site.link(1).await);
    let (admin, (done, result)) = (link.admin(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        let mut request = pin!(admin.allocate_producer_ids());
        loop {
            match request.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(answer) => return done.send(answer).unwrap(),
                Poll::Pending => std::thread::park(),
            }
        }
    });
    assert_eq!(result.await.unwrap().unwrap().value, 0..1000);
}

#[tokio::test]
async fn garbage_closes_only_its_own_connection() {
    let site = Site::new();
    let (observer, link) = (site.start().await, site.link(1).await);
    let hello = Hello::new(Service::Observer).encode();
    let cases = [
        b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff".to_vec(),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        Hello::new(Service::Broker).encode(),
        [&hello[..], b"\xff\xff\xff\xff"].concat(),
        [&hello[..], b"\0\0\0\x03\x09\x09\x09"].concat(),
        // A sound request, but before registering.
        [&hello[..], b"\0\0\0\x02\x01\x02"].concat(),
    ];
    let before = observer.cluster();
    for bytes in cases {
        let mut stream = TcpStream::connect(site.listener.local_addr().unwrap()).await.unwrap();
        stream.write_all(&bytes).await.unwrap();
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer).await;
        assert!(answer.is_empty() || answer == hello);
    }
    assert_eq!(observer.cluster(), before);
    create(&link, "t", 1).await;
}

#[tokio::test]
async fn an_observer_still_leads_after_a_long_silence() {
    let site = Site::new();
    let (_observer, link) = (site.start().await, site.link(1).await);
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    tokio::time::resume();
    create(&link, "t", 1).await;
}

#[tokio::test]
async fn a_silent_caller_is_dropped() {
    let site = Site::new();
    let _observer = site.start().await;
    let mut stream = TcpStream::connect(site.listener.local_addr().unwrap()).await.unwrap();
    tokio::time::pause();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn a_broker_answers_calls_and_is_not_taken_for_an_observer() {
    let (broker, site) = (Site::new(), Site::new());
    let listener = listener::adopt(broker.listener.try_clone().unwrap()).unwrap();
    let accept = |stream, _| {
        answer_observer(Proved::without_proof(stream), |_| async { Some(FromBroker::Accepted) })
    };
    tokio::spawn(listener::serve(listener, accept));
    assert!(matches!(Link::connect(broker.broker(1)).await, Err(LinkError::NotAnObserver { .. })));
    let answer = ask_broker(&site.trust, &broker.address(), ToBroker::Identify).await;
    assert_eq!(answer.unwrap(), FromBroker::Accepted);

    let _observer = site.start().await;
    let error = ask_broker(&site.trust, &site.address(), ToBroker::Identify).await.unwrap_err();
    assert!(matches!(error, WireError::Message(MessageError::WrongService(Service::Broker))));
}
