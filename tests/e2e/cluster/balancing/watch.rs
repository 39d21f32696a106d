//! Following the assignments with WATCH.

use rustix::process::Signal;
use serde_json::Value;

use crate::cluster::console::Listing;
use crate::cluster::rig::{Rig, others};
use crate::process::{Process, until};

fn updates(watch: &Process) -> Vec<Value> {
    let output = watch.output();
    let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["event"].is_string()).collect()
}

#[track_caller]
fn until_shown(watches: &[Process], partition: &str) {
    let shows = |update| Listing(update).find("partitions", "id", partition).is_some();
    let have_shown = || watches.iter().all(|watch| updates(watch).into_iter().any(shows));
    until(partition, || have_shown().then_some(()));
}

#[test]
fn versions_only_rise_across_a_change_of_leader() {
    let mut rig = Rig::start(3, 1);
    rig.console().run("CREATE TOPIC a PARTITIONS 1");
    let all = rig.until_whole();
    let leading = rig.leading_observer(&all).unwrap();
    // One watch keeps its observer, and the other has to find another.
    let console = rig.console_of(others(leading)[0]);
    let watches = [console.begin("WATCH"), rig.console_of(leading).begin("WATCH")];
    until_shown(&watches, "a/0");
    console.run("CREATE TOPIC b PARTITIONS 1");
    until_shown(&watches, "b/0");

    rig.kill_observer(leading);
    console.until("another observer leads", |all| {
        rig.leading_observer(all).is_some_and(|it| it != leading)
    });
    console.run("CREATE TOPIC c PARTITIONS 1");
    until_shown(&watches, "c/0");

    for mut watch in watches {
        watch.signal(Signal::INT);
        assert_eq!(watch.wait().code(), Some(0));
        let updates = updates(&watch);
        let pair = |update: &Value| ["term", "sequence"].map(|half| update[half].as_u64().unwrap());
        for (before, after) in updates.iter().zip(&updates[1..]) {
            let ([old_term, old_sequence], [term, sequence]) = (pair(before), pair(after));
            assert!(
                pair(before) < pair(after) && old_sequence <= sequence,
                "{before} then {after}"
            );
            assert!(term == old_term || after["event"] == "snapshot", "{before} then {after}");
        }
        assert_eq!(updates[0]["event"], "snapshot");
        assert!(updates.iter().any(|update| update["event"] == "change"));
        assert!(pair(&updates[0])[0] < pair(updates.last().unwrap())[0], "{updates:?}");
    }
}
