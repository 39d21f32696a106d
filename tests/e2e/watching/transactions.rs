//! An operator can see a transaction that holds consumers back.

use super::http::{Metrics, url_of};
use crate::client::Client;
use crate::process::{Process, broker_command, directory, until};
use crate::transactions::producer::{Producer, insist};

#[test]
fn a_held_stable_offset_shows_until_its_transaction_ends() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let (client, url) = (&mut Client::connect(&broker.address()), url_of(&mut broker));
    client.create("t", 4, &[]);
    client.create("plain", 1, &[]);
    let mut producer = Producer::start(client, "p");
    (0..4).for_each(|index| drop(insist(client, &producer.produce("t", index, "x"))));
    ["t", "plain"].into_iter().for_each(|topic| _ = client.produce(topic, 0, b"behind"));

    let (first, topic) = (Metrics::scrape(&url, &[]), [("topic", "t")]);
    assert_eq!(first.values("unstable_partitions", &[]), [4.0]);
    assert_eq!(first.values("topic_unstable_records", &[]), [5.0]);
    let second = Metrics::scrape(&url, &[]);
    let held = [&first, &second].map(|it| it.sum("topic_unstable_seconds", &topic));
    assert!(held[0] < held[1], "{held:?}");
    let manual = include_str!("../../../docs/monitoring.md");
    for name in ["topic_unstable_records", "topic_unstable_seconds"] {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not in docs/monitoring.md");
    }

    producer.finish(client, true);
    // Two partitions are on the other core, and each takes two questions and their answers.
    let last = until("the markers are written and answered", || {
        Some(Metrics::scrape(&url, &[])).filter(|it| {
            it.values("unstable_partitions", &[]) == [0.0]
                && it.sum("transaction_letters_total", &[]) >= 8.0
        })
    });
    assert_eq!(last.values("topic_unstable_seconds", &[]), [0.0; 0]);
    assert_eq!(last.values("requests_total", &[("api", "EndTxn")]), [1.0]);
    assert_eq!(last.values("request_duration_seconds_count", &[("api", "EndTxn")]), [1.0]);
    assert_eq!(last.values("dropped_transaction_letters_total", &[]), [0.0; 2]);
}
