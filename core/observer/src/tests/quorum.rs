//! Several observers: joining, losing members, and deciding who is alive.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::console::Host;

impl Site {
    pub(super) async fn start_as(&self, start: Start) -> Observer {
        let config = ObserverConfig { start, ..self.config(self.directory.path()) };
        Observer::start_with(config, 10).await.unwrap()
    }

    pub(super) async fn follow(&self, target: &Site) -> Observer {
        self.start_as(Start::Follow(vec![target.address()])).await
    }
}

fn voters(observer: &Observer) -> Vec<u64> {
    match &observer.node().membership().membership().get_joint_config()[..] {
        [voters] => voters.iter().copied().collect(),
        _ => Vec::new(),
    }
}

/// Waits until these, and no others, are the voters, and all know the same leader.
pub(super) async fn settled(observers: &[Observer]) {
    let mut ids: Vec<_> = observers.iter().map(|observer| observer.node().id()).collect();
    ids.sort_unstable();
    eventually(|| observers.iter().all(|observer| voters(observer) == ids)).await;
    leader(observers).await;
}

pub(super) async fn leader(observers: &[Observer]) -> usize {
    let find = || observers.iter().position(|observer| observer.node().led_term().is_some());
    eventually(|| find().is_some()).await;
    find().unwrap()
}

/// The followers start first, as they may.
pub(super) async fn three() -> (Vec<Site>, Vec<Observer>) {
    let sites = vec![Site::new(), Site::new(), Site::new()];
    let followers = [sites[1].follow(&sites[0]).await, sites[2].follow(&sites[0]).await];
    let mut observers = vec![sites[0].start_as(Start::FoundUnlessCalled).await];
    observers.extend(followers);
    settled(&observers).await;
    (sites, observers)
}

/// Tries again while the quorum is between leaders.
pub(super) async fn insist(link: &Link, topic: &str) {
    let request = || vec![NewTopic::new(topic, 1)];
    while link.admin().create_topics(request(), false).await.is_err() {}
    assert!(link.cluster().borrow().topic(topic).is_some());
}

async fn all_have(observers: &[Observer], topic: &str) {
    eventually(|| observers.iter().all(|observer| observer.cluster().topic(topic).is_some())).await;
}

#[tokio::test]
async fn a_link_learns_the_members_and_outlives_the_leader() {
    let (sites, mut observers) = three().await;
    let link = sites[1].link(1).await;
    assert_eq!(link.observers().len(), 3);
    insist(&link, "before").await;
    let epoch = link.broker_epoch();

    observers.remove(leader(&observers).await).shutdown().await;
    insist(&link, "after").await;
    all_have(&observers, "after").await;
    assert_eq!(link.cluster().borrow().broker(link.broker_id()).unwrap().epoch, epoch);
}

#[tokio::test]
async fn a_late_joiner_is_sent_a_snapshot() {
    let (first, second) = (Site::new(), Site::new());
    let mut observers = vec![first.start_as(Start::Alone).await];
    let link = first.link(1).await;
    for topic in 0..30 {
        create(&link, &format!("t{topic}"), 1).await;
    }
    let purged = observers[0].node().raft.wait(None);
    purged.metrics(|metrics| metrics.purged.is_some(), "the log is purged").await.unwrap();
    observers.push(second.follow(&first).await);
    settled(&observers).await;
    eventually(|| observers[0].cluster() == observers[1].cluster()).await;
    eventually(|| link.observers().len() == 2).await;
}

#[tokio::test]
async fn a_restart_of_all_rejoins_even_at_new_addresses() {
    let (mut sites, observers) = three().await;
    insist(&sites[0].link(1).await, "kept").await;
    let (ids, cluster_id) = (voters(&observers[0]), observers[0].cluster().id());
    for observer in observers {
        observer.shutdown().await;
    }
    let rebind = |site: &mut Site| std::mem::replace(&mut site.listener, Site::new().listener);
    let _former: Vec<_> = sites.iter_mut().map(rebind).collect();

    let observers = [
        sites[0].start_as(Start::FoundUnlessCalled).await,
        sites[1].follow(&sites[0]).await,
        sites[2].follow(&sites[0]).await,
    ];
    all_have(&observers, "kept").await;
    assert_eq!((voters(&observers[0]), observers[0].cluster().id()), (ids, cluster_id));
    let stored = |site: &Site| {
        let members = observers[0].node().membership();
        members.membership().nodes().any(|(_, node)| node.addr == site.address().to_string())
    };
    eventually(|| sites.iter().all(stored)).await;
}

#[tokio::test]
async fn the_founder_returns_with_an_empty_directory_and_replaces_itself() {
    let (mut sites, mut observers) = three().await;
    let link = sites[0].link(1).await;
    insist(&link, "kept").await;
    observers.remove(0).shutdown().await;
    sites[0].directory = tempdir().unwrap();
    observers.push(sites[0].start_as(Start::FoundUnlessCalled).await);
    settled(&observers).await;
    all_have(&observers, "kept").await;
    assert_eq!(observers[2].cluster().id(), Some(link.cluster_id()));
}

#[tokio::test]
async fn a_dead_observer_and_then_the_leader_are_removed() {
    let (sites, mut observers) = three().await;
    let link = sites[0].link(1).await;
    let dead = observers.remove((leader(&observers).await + 1) % 3);
    let id = dead.node().id();
    dead.shutdown().await;
    while voters(&observers[0]).len() != 2 {
        let _ = observers[leader(&observers).await].node().remove_observer(id).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    settled(&observers).await;

    let leaving = observers.remove(leader(&observers).await);
    leaving.node().remove_observer(leaving.node().id()).await.unwrap();
    assert!(matches!(leaving.failure().await, ObserverError::Removed));
    settled(&observers).await;
    insist(&link, "after").await;
    let last = observers[0].node();
    assert!(last.remove_observer(last.id()).await.unwrap_err().contains("only observer"));
}

#[tokio::test]
async fn a_survivor_rebuilds_the_quorum_and_a_lost_member_may_follow_it() {
    let (sites, observers) = three().await;
    let link = sites[0].link(1).await;
    insist(&link, "kept").await;
    all_have(&observers, "kept").await;
    for observer in observers {
        observer.shutdown().await;
    }
    let mut observers = vec![sites[2].start_as(Start::Recover).await];
    insist(&link, "after").await;
    assert!(link.cluster().borrow().topic("kept").is_some());

    observers.push(sites[1].follow(&sites[2]).await);
    settled(&observers).await;
    all_have(&observers, "after").await;
    observers.remove(0).shutdown().await;
    observers.push(sites[2].start_as(Start::FoundUnlessCalled).await);
    insist(&link, "restarted").await;

    let empty = Site::new();
    let config = ObserverConfig { start: Start::Recover, ..empty.config(empty.directory.path()) };
    assert!(matches!(Observer::start(config).await, Err(ObserverError::NothingToRecover(_))));
}

#[tokio::test]
async fn another_clusters_directory_cannot_follow() {
    let (ours, theirs) = (Site::new(), Site::new());
    let observer = ours.start().await;
    theirs.start().await.shutdown().await;
    let stranger = theirs.follow(&ours).await;
    assert!(matches!(stranger.failure().await, ObserverError::WrongCluster { .. }));
    assert_eq!(observer.node().members().len(), 1);
}

#[tokio::test]
async fn a_silent_broker_is_fenced_until_it_beats_again() {
    let (sites, _observers) = three().await;
    let (one, two) = (sites[0].link(1).await, sites[0].link(2).await);
    let is_healthy = Arc::new(AtomicBool::new(false));
    let gate = is_healthy.clone();
    two.beat_while(move || gate.load(Ordering::Relaxed));
    let is_alive =
        |link: &Link| one.cluster().borrow().broker(link.broker_id()).unwrap().is_alive();
    one.cluster().wait_for(|cluster| cluster.brokers().len() == 2).await.unwrap();
    eventually(|| !is_alive(&two)).await;
    is_healthy.store(true, Ordering::Relaxed);
    eventually(|| is_alive(&two)).await;

    two.admin().hand_over().await.unwrap();
    eventually(|| !is_alive(&two) && is_alive(&one)).await;
}

#[tokio::test]
async fn an_id_is_refused_while_its_owner_runs_and_granted_right_after() {
    let site = Site::new();
    let (_observer, _other, owner) = (site.start().await, site.link(1).await, site.link(2).await);
    let id = owner.broker_id();
    let claim = || Link::connect(LinkConfig { broker_id: Some(id), ..site.broker(3) });
    assert_eq!(claim().await.unwrap_err(), RegisterError::IdTaken(id).into());
    drop(owner);
    assert_eq!(claim().await.unwrap().broker_id(), id);
}
