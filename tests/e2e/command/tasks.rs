//! `millrace tasks`, with processes that are killed, frozen and cut off.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::tasks_rig::{LONG, Rig, SHORT};
use super::{feed, millrace};
use crate::library::Server;
use crate::process::{directory, until};

const TASKS: [&str; 5] = ["a", "b", "c", "d", "last"];

fn starts<'a>(tasks: &[&'a str]) -> Vec<(&'a str, bool)> {
    tasks.iter().map(|task| (*task, true)).collect()
}

#[test]
fn a_thousand_commands_without_a_leader_make_at_most_one_change_for_each_task() {
    let rig = Rig::new(Server::start());
    let leader = rig.leader();
    let workers = ["x", "y"].map(|name| rig.worker(name, LONG, &TASKS));
    rig.await_workers(&["x", "y"]);
    rig.submit(starts(&["a", "b"]));
    rig.await_running("a:x b:y");
    let before = rig.journal().len();

    drop(leader);
    // Each task's commands alternate. In the end a stays, b stops, c starts and d never does.
    let ends_started = [("a", true), ("b", false), ("c", true), ("d", false)];
    let round = |round: usize| ends_started.map(|(task, last)| (task, last == (round % 2 == 1)));
    rig.submit((0..250).flat_map(round));
    assert_eq!(rig.journal().len(), before);

    let _successor = rig.leader();
    rig.await_running("a:x c:y");
    rig.submit([("last", true)]);
    rig.await_running("a:x c:y last:x");
    let mut changes = rig.journal().split_off(before);
    changes.sort();
    assert_eq!(changes, ["x start last", "y start c", "y stop b"]);
    let told = |text| workers.iter().map(|w| w.output().matches(text).count()).sum::<usize>();
    until("the starts are logged", || (told("Starting task") >= 4).then_some(()));
    assert_eq!(told("Starting task"), 4);
}

#[test]
fn the_tasks_of_a_killed_or_frozen_worker_die_and_run_elsewhere() {
    let rig = Rig::new(Server::start());
    let tasks = ["a", "stubborn"];
    let (_leader, killed) = (rig.leader(), rig.worker("x", SHORT, &tasks));
    rig.submit(starts(&tasks));
    rig.await_running("a:x stubborn:x");

    killed.signal(Signal::KILL);
    let mut frozen = rig.worker("y", SHORT, &tasks);
    rig.await_running("a:y stubborn:y");

    frozen.freeze();
    let _third = rig.worker("z", SHORT, &tasks);
    rig.await_running("a:z stubborn:z");

    // It was declared dead. It comes back as a newcomer, and gets one task when z has let go.
    frozen.signal(Signal::CONT);
    frozen.line_after("Cut off");
    let is_shared = || ["a:y stubborn:z", "a:z stubborn:y"].contains(&&*rig.running());
    until("each has one", || is_shared().then_some(()));
}

#[test]
fn a_worker_that_is_cut_off_stops_its_tasks_and_resumes_when_the_broker_does() {
    let mut rig = Rig::new(Server::own(&[]));
    let (_leader, mut worker) = (rig.leader(), rig.worker("x", SHORT, &["a"]));
    rig.submit([("a", true)]);
    rig.await_running("a:x");

    rig.server.process().freeze();
    rig.await_running("");
    worker.line_after("Cut off");
    rig.server.restart();
    rig.await_running("a:x");
}

#[test]
fn a_frozen_leader_that_wakes_deposed_undoes_nothing() {
    let rig = Rig::new(Server::start());
    let (mut old, _worker) = (rig.leader(), rig.worker("x", LONG, &TASKS));
    rig.submit(starts(&["a", "b"]));
    rig.await_running("a:x b:x");

    old.freeze();
    let new = rig.leader();
    rig.submit([("a", false), ("c", true)]);
    rig.await_running("b:x c:x");
    let before = rig.journal().len();

    old.signal(Signal::CONT);
    old.line_after("No longer leading with token ");
    // It has rejoined the group, and carries on from its successor's assignment.
    new.stop();
    rig.submit([("last", true)]);
    rig.await_running("b:x c:x last:x");
    assert_eq!(rig.journal()[before..], ["x start last"]);
}

#[test]
fn tasks_are_started_listed_restarted_and_stopped_from_a_shell() {
    let rig = Rig::new(Server::start());
    let list = || serde_json::from_str::<Value>(&rig.run(&["list", "--json"]).ok()).unwrap();
    assert_eq!(list(), json!([]));
    for task in ["flaky", "touch-me"] {
        assert_eq!(rig.run(&["start", task]).ok(), "");
    }
    rig.run(&["start", "touch me"]).fails(&["\"touch me\" cannot name a task"]);

    fs::create_dir(rig.home.path().join("work")).unwrap();
    let file = "\u{feff}lease = '10m'\r\n[tasks.flaky]\r\ndirectory = 'work'\r\n\
        environment.WORD = 'again'\r\ncommand = ['sh', '-c', 'echo $WORD >>runs; exit 3']\r\n";
    let (leader, mut worker) = (rig.leader(), rig.worker_with("x", file));
    assert_eq!(worker.line_after("Task flaky exited with "), "3");
    worker.line_after("restarts in 200ms");
    assert!(
        fs::read_to_string(rig.home.path().join("work/runs"))
            .unwrap()
            .starts_with("again\nagain\n")
    );
    let table = "TASK      STATE     WORKER  LEAVING\n\
                 flaky     assigned  x       -\n\
                 touch-me  pending   -       -\n";
    assert_eq!(rig.run(&["list"]).ok(), table);

    // Its lease is long, so only its farewell can free the task.
    worker.stop();
    rig.run(&["stop", "touch-me"]).ok();
    let pending = json!([{ "task": "flaky", "state": "pending", "worker": null, "leaving": null }]);
    until("one task is pending", || (list() == pending).then_some(()));
    leader.stop();
}

#[test]
fn a_bad_worker_file_is_refused_before_anything_connects() {
    let home = directory();
    let path = home.path().join("worker.toml");
    let run = || feed(millrace("unused", &["tasks", "worker", "--name", "x"]).arg(&path), b"");
    run().fails(&["worker.toml", "No such file"]);
    let cases: [(&[u8], &[&str]); 9] = [
        (b"", &["no task"]),
        (b"\xff\xfe[\0", &["not UTF-8"]),
        (b"[tasks.a]\ncomand = 'true'", &["line 2", "comand", "command"]),
        (b"[tasks.a]\ncommand = []", &["line 2", "a list such as"]),
        (b"[tasks]\na = 'true'", &["line 2", "a table with a `command`"]),
        (b"lease = 15\ntasks.a.command = 'true'", &["line 1", "a time such as"]),
        (b"stop-timeout = '8s'\ntasks.a.command = 'true'", &["more than half of the lease"]),
        (b"tasks.'a b'.command = 'true'", &["cannot name a task"]),
        (b"tasks.a = { command = 'true', directory = 'gone' }", &["gone is not a directory"]),
    ];
    for (text, words) in cases {
        fs::write(&path, text).unwrap();
        run().fails(words);
    }
}
