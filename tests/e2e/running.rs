//! What the running process looks like from outside.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use millrace_loadgen::{Options, run};
use millrace_protocol::ErrorCode;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::client::Client;
use crate::process::{
    BROKER, PATIENCE, Process, broker_command, check_refusal, cpu_list, cpus, directory,
};

fn field(text: &str, name: &str) -> String {
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_start_matches(':').trim().to_owned()
}

#[test]
fn each_executor_is_pinned_and_data_files_are_direct() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 4));
    let mut client = Client::connect(&broker.address());
    client.create("t", 4, &[]);
    (0..4).for_each(|partition| assert_eq!(client.produce("t", partition, &[0; 200_000]).1, 0));

    // An executor's blocking threads start after it, and inherit its name.
    let mut threads: Vec<u32> = (fs::read_dir(broker.proc("task")).unwrap())
        .map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap())
        .collect();
    threads.sort_unstable();
    let statuses: Vec<_> = threads
        .iter()
        .filter_map(|id| fs::read_to_string(broker.proc(&format!("task/{id}/status"))).ok())
        .collect();
    for (core, cpu) in cpus(4).into_iter().enumerate() {
        let status =
            statuses.iter().find(|status| field(status, "Name") == format!("core-{core}")).unwrap();
        assert_eq!(field(status, "Cpus_allowed_list"), cpu.to_string());
    }

    let mut kinds = Vec::new();
    for entry in fs::read_dir(broker.proc("fd")).unwrap().map(Result::unwrap) {
        let Ok(path) = fs::read_link(entry.path()) else { continue };
        let kind = path.extension().unwrap_or_default().to_string_lossy().into_owned();
        if matches!(kind.as_str(), "log" | "journal")
            && !path.starts_with(data.path().join("observer"))
        {
            let info = fs::read_to_string(broker.proc("fdinfo").join(entry.file_name())).unwrap();
            let flags = i32::from_str_radix(&field(&info, "flags"), 8).unwrap();
            assert_ne!(flags & libc::O_DIRECT, 0, "{}", path.display());
            kinds.push(if flags & libc::O_DSYNC == 0 { kind } else { format!("synced {kind}") });
        }
    }
    kinds.sort_unstable();
    assert_eq!(kinds, [["journal"; 4], ["log"; 4], ["synced journal"; 4]].concat());
}

/// A broker with a limit on locked memory. Root is exempt from that, so root runs it as nobody.
fn unprivileged(folder: &std::path::Path, name: &str, cores: usize, memlock_bytes: u64) -> Command {
    let program = folder.join("broker");
    if !program.exists() {
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        // Copied by another process: a file that this one has open for writing cannot be run.
        assert!(Command::new("cp").arg(BROKER).arg(&program).status().unwrap().success());
    }
    let mut command = Command::new(program);
    command.args(["--port", "0", "--cores", &cpu_list(cores), "--data-dir"]).arg(folder.join(name));
    if rustix::process::geteuid().is_root() {
        command.uid(65_534).gid(65_534);
    }
    let bytes = rustix::process::getrlimit(Resource::Memlock)
        .maximum
        .unwrap_or(u64::MAX)
        .min(memlock_bytes);
    let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Memlock, limit)?)) };
    command
}

#[test]
fn three_brokers_of_sixteen_executors_fit_in_8_mib_of_memlock() {
    let folder = tempfile::tempdir().unwrap();
    let brokers = ["a", "b", "c"].map(|name| {
        let mut broker = Process::spawn(&mut unprivileged(folder.path(), name, 16, 8 << 20));
        (broker.address(), broker)
    });
    for (address, broker) in brokers {
        let mut client = Client::connect(&address);
        client.create("t", 16, &[]);
        (0..16).for_each(|partition| assert_eq!(client.produce("t", partition, b"x").1, 0));
        broker.stop();
    }
    check_refusal(&mut unprivileged(folder.path(), "d", 1, 64 << 10), &["64 KiB", "ulimit -l"]);
}

#[test]
fn a_file_system_without_direct_io_works_with_a_warning() {
    let data = tempfile::tempdir_in("/dev/shm").unwrap();
    let values = [vec![1; 100], vec![2; 500_000], vec![3; 100]];
    let mut broker = Process::spawn(&mut broker_command(data.path(), 2));
    let mut client = Client::connect(&broker.address());
    broker.line_after("has no direct I/O");
    client.create("t", 1, &[]);
    values.iter().for_each(|value| assert_eq!(client.produce("t", 0, value).0, ErrorCode::NONE));
    drop(broker);

    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    assert_eq!(Client::connect(&broker.address()).values("t", 0), values);
}

#[test]
fn the_smallest_budget_carries_many_times_its_size() {
    let data = directory();
    let mut broker = Process::spawn(broker_command(data.path(), 2).args(["--memory", "16MiB"]));
    for (topic, record_size, records) in [("small", 500, 60_000), ("large", 2_000_000, 60)] {
        let options = Options {
            topic: topic.into(),
            partitions: Some(100),
            producers: 20,
            consumers: 6,
            record_size,
            // Two large records in one request would be more than this budget's largest frame.
            partitions_per_request: if topic == "large" { 1 } else { 64 },
            records: Some(records),
            timeout: PATIENCE,
            verify: true,
            quiet: true,
            ..Options::new(&broker.address())
        };
        let report = run(&options).unwrap();
        assert_eq!((report.acknowledged, report.broken_connections), (records, 0));
    }
    broker.stop();
}
