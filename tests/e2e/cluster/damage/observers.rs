//! One observer of three with a damaged directory.

use std::fs;

use super::Harm::{Delete, Flip, Shorten};
use crate::cluster::rig::{Rig, others};
use crate::process::{Process, check_refusal};

fn follow(rig: &mut Rig, number: usize) {
    let mut command = rig.observer_command(number);
    command.args(["--follow", rig.observer_address(others(number)[0])]);
    let mut observer = Process::spawn(&mut command);
    // Until then a listing may show its predecessor at the same address.
    observer.line_after("this observer is a voter in the quorum");
    rig.observers.insert(number, observer);
}

/// It must have its vote and all the metadata back, since another observer fails next.
#[track_caller]
fn check_needed(rig: &mut Rig, number: usize, topics: &mut usize) {
    rig.console_of(number).until_whole(3, 1);
    let other = others(number)[0];
    rig.kill_observer(other);
    *topics += 1;
    let console = rig.console_of(number);
    console.until("a quorum needs it", |all| {
        let _ = console.ask(&format!("CREATE TOPIC t{topics} PARTITIONS 1"));
        all.rows("topics").len() == *topics
    });
    follow(rig, other);
    rig.console_of(other).until_whole(3, 1);
}

#[test]
fn a_damaged_observer_is_refused_and_joins_again_empty() {
    let (mut rig, mut topics) = (Rig::start(3, 1), 0);
    let (data, advice) = (rig.observer_data(2), "empty its directory");
    let (log, snapshot) = (data.join("log"), data.join("snapshot"));
    // Damage that is done while it runs shows at its next start.
    Flip(40).inflict(&log);
    rig.console().run("BALANCE PAUSE");
    rig.kill_observer(2);
    check_refusal(&mut rig.observer_command(2), &["log is damaged", advice]);
    Flip(40).inflict(&log);

    let whole = fs::read(&log).unwrap();
    Shorten(20).inflict(&log);
    check_refusal(&mut rig.observer_command(2), &["log is damaged", advice]);
    fs::write(&log, whole).unwrap();

    // A rebuild, which is never let near the quorum, is the quick way to a snapshot.
    let mut command = rig.observer_command(2);
    let mut rebuilt = Process::spawn(command.args(["--recover", "--listen", "127.0.0.1:0"]));
    crate::process::until("it has a snapshot", || snapshot.exists().then_some(()));
    rebuilt.line_after("listening on");
    drop(rebuilt);
    let whole = fs::read(&snapshot).unwrap();
    for harm in [Flip(60), Shorten(60), Delete] {
        harm.inflict(&snapshot);
        check_refusal(&mut rig.observer_command(2), &["snapshot is", advice]);
        fs::write(&snapshot, &whole).unwrap();
    }
    Delete.inflict(&log);
    check_refusal(&mut rig.observer_command(2), &["log is missing", advice]);

    Delete.inflict(&data);
    follow(&mut rig, 2);
    check_needed(&mut rig, 2, &mut topics);
}

#[test]
fn an_observer_that_has_lost_the_end_of_its_log_or_all_of_it_catches_up() {
    let (mut rig, mut topics) = (Rig::start(3, 1), 0);
    for is_deleted in [false, true] {
        let all = rig.until_whole();
        let number = others(rig.leading_observer(&all).unwrap())[0];
        let log = rig.observer_data(number).join("log");
        let size = fs::metadata(&log).unwrap().len();
        for _ in 0..3 {
            topics += 1;
            rig.console().run(&format!("CREATE TOPIC t{topics} PARTITIONS 1"));
        }
        crate::process::until("it has them", || {
            let name = format!("t{topics}");
            fs::read(&log).unwrap().windows(2).any(|it| it == name.as_bytes()).then_some(())
        });
        rig.kill_observer(number);
        if is_deleted { Delete } else { Shorten(size + 5) }.inflict(&log);
        follow(&mut rig, number);
        check_needed(&mut rig, number, &mut topics);
    }
}
