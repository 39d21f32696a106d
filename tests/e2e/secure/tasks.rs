//! `millrace tasks`, with each role holding only the rights that docs/tasks.md gives it.

use std::fs;

use millrace_client::Operation::{Create, Describe, Read, Write};
use millrace_client::Resource;

use super::callers::{Callers, PASSWORD};
use super::rig::Secured;
use crate::command::{feed, millrace};
use crate::library::block_on;
use crate::process::Process;

const WORKER_FILE: &str = r#"
tls-ca = "ca.crt"
user = "worker"
password-file = "password"
tasks.show.command = 'echo "secrets: $(env | grep -c -e MILLRACE_PASSWORD -e MILLRACE_USER)"; exec sleep 300'
"#;

#[test]
fn each_role_needs_only_its_rights_and_a_task_inherits_no_password() {
    let broker = Secured::start(&[]);
    let callers = Callers { address: &broker.address, keys: &broker.keys };
    let on = |operation, topic| (operation, Resource::topic(format!("tasks-{topic}")));
    let leader_rights = [
        on(Read, "commands"),
        on(Read, "control"),
        on(Read, "assignments"),
        on(Write, "assignments"),
        (Read, Resource::group("tasks")),
        (Create, Resource::topic("tasks-").prefixed()),
    ];
    let worker_rights = [
        on(Describe, "commands"),
        on(Read, "assignments"),
        on(Read, "control"),
        on(Write, "control"),
    ];
    let starter_rights =
        [on(Write, "commands"), on(Describe, "assignments"), on(Describe, "control")];
    block_on(async {
        callers.enrol("leader", &leader_rights).await;
        callers.enrol("worker", &worker_rights).await;
        callers.enrol("starter", &starter_rights).await;
        callers.enrol("viewer", &[on(Read, "assignments")]).await;
    });
    let run = |user, line| feed(&mut callers.command(user, line), b"");

    let mut leader = Process::spawn(&mut callers.command("leader", "tasks leader --tick 50ms"));
    leader.line_after("Leading with token ");
    let folder = broker.keys.folder.path();
    fs::write(folder.join("password"), PASSWORD).unwrap();
    fs::write(folder.join("worker.toml"), WORKER_FILE).unwrap();
    let mut command = millrace(callers.address, &["tasks", "worker", "--name", "w"]);
    command.envs([("MILLRACE_USER", "worker"), ("MILLRACE_PASSWORD", PASSWORD)]);
    let mut worker = Process::spawn(command.arg(folder.join("worker.toml")));

    run("starter", "tasks start show").ok();
    assert_eq!(worker.line_after("secrets: "), "0");
    assert!(run("viewer", "tasks list").ok().contains("assigned"));
    run("viewer", "tasks stop show").fails(&["tasks-commands", "ACLs do not allow"]);
    run("worker", "tasks leader").fails(&["group tasks", "ACLs do not allow"]);
    worker.stop();
    leader.stop();
}
