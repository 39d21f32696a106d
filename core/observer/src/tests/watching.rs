//! The stream of assignments, as consoles and brokers follow it.

use std::collections::BTreeSet;

use millrace_metadata::Version;
use serde_json::Value;
use tokio::sync::mpsc;

use super::quorum::{insist, leader, three};
use super::*;
use crate::console::{Interim, Update};
use crate::watch::Seen;

/// Rebuilds the set of partitions from the stream, and checks that its positions rise.
struct Watcher {
    said: mpsc::Receiver<Interim>,
    position: Option<Position>,
    partitions: BTreeSet<String>,
}

impl Watcher {
    fn at(address: Address) -> Self {
        let (sink, said) = console::channel();
        tokio::spawn(
            async move { send_line(&Trust::default(), &address, "WATCH".into(), sink).await },
        );
        Self { said, position: None, partitions: BTreeSet::new() }
    }

    async fn until(&mut self, wanted: &[&str]) -> Position {
        while self.position.is_none() || !self.partitions.iter().eq(wanted) {
            let next = tokio::time::timeout(Duration::from_secs(60), self.said.recv()).await;
            let Ok(Some(Interim::Update(update))) = next else { panic!("{next:?}") };
            match self.position.replace(update.position) {
                None => assert!(update.is_snapshot),
                Some(last) => assert!(last != update.position && !update.position.is_behind(last)),
            }
            if update.is_snapshot {
                self.partitions.clear();
            }
            let line: Value = serde_json::from_str(&update.to_json()).unwrap();
            let ids = |table: &str| {
                let rows = line[table].as_array().into_iter().flatten();
                BTreeSet::from_iter(rows.map(|row| row["id"].as_str().unwrap().to_owned()))
            };
            self.partitions = &(&self.partitions - &ids("deleted")) | &ids("partitions");
        }
        self.position.unwrap()
    }
}

#[tokio::test]
async fn a_watch_outlives_the_leader_whichever_observer_it_asked() {
    let (sites, mut observers) = three().await;
    let link = sites[0].link(1).await;
    insist(&link, "a").await;
    let mut watchers = Vec::from_iter(sites.iter().map(|site| Watcher::at(site.address())));
    for watcher in &mut watchers {
        watcher.until(&["a/0"]).await;
    }
    insist(&link, "b").await;
    let mut terms = Vec::new();
    for watcher in &mut watchers {
        terms.push(watcher.until(&["a/0", "b/0"]).await.term);
    }

    observers.remove(leader(&observers).await).shutdown().await;
    insist(&link, "c").await;
    while link.admin().delete_topics(vec![TopicRef::Name("a".into())]).await.is_err() {}
    for (watcher, before) in watchers.iter_mut().zip(terms) {
        assert!(watcher.until(&["b/0", "c/0"]).await.term > before);
    }
}

#[tokio::test]
async fn updates_from_an_observer_that_is_behind_are_dropped() {
    let (sink, mut said) = mpsc::channel(10);
    let mut seen = Seen::default();
    for (term, sequence) in [(2, 9), (2, 9), (1, 12), (3, 8), (3, 9), (3, 10)] {
        let position = Position { term, sequence: Version(sequence) };
        seen.pass(Update::snapshot(position, &Cluster::default()), &sink).await.unwrap();
    }
    let passed = std::iter::from_fn(|| match said.try_recv() {
        Ok(Interim::Update(update)) => Some(update.position.to_string()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(passed), ["(2, 9)", "(3, 9)", "(3, 10)"]);
}

#[tokio::test]
async fn a_term_whose_snapshot_was_dropped_needs_another() {
    let (sink, said) = mpsc::channel(10);
    let (mut seen, mut outcomes) = (Seen::default(), Vec::new());
    for (term, sequence, is_snapshot) in [(1, 4, true), (2, 3, true), (2, 4, false), (2, 4, true)] {
        let position = Position { term, sequence: Version(sequence) };
        let mut update = Update::snapshot(position, &Cluster::default());
        update.is_snapshot = is_snapshot;
        outcomes.push((seen.pass(update, &sink).await.unwrap(), said.len()));
    }
    assert_eq!(outcomes, [(true, 1), (true, 1), (false, 1), (true, 2)]);
}

#[tokio::test]
async fn a_link_does_not_follow_an_earlier_term_even_at_the_same_version() {
    let (site, backup) = (Site::new(), tempdir().unwrap());
    let (observer, link) = (site.start().await, site.link(1).await);
    observer.shutdown().await;
    std::fs::copy(site.directory.path().join("log"), backup.path().join("log")).unwrap();
    site.start().await.shutdown().await;
    let observer = site.start().await;
    while link.admin().create_topics(vec![NewTopic::new("t", 1)], true).await.is_err() {}
    observer.shutdown().await;

    let _restored = Observer::start(site.config(backup.path())).await.unwrap();
    let LinkError::WentBack { observer, broker } = link.failure().await else { panic!() };
    assert!(observer.term < broker.term && observer.sequence == broker.sequence);
}
