//! A start that cannot succeed says why in one line, and harms nothing.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::client::Client;
use crate::process::{Process, broker_command, check_refusal, directory};

#[test]
fn a_taken_port_or_a_locked_directory_is_refused() {
    let (data, other) = (directory(), directory());
    let mut running = Process::spawn(&mut broker_command(data.path(), 1));
    let address = running.address();
    let port = address.rsplit_once(':').unwrap().1;
    for flag in ["--port", "--internal-port", "--observer-port"] {
        check_refusal(broker_command(other.path(), 1).args([flag, port]), &[port, "in use", flag]);
    }
    check_refusal(&mut broker_command(data.path(), 1), &["locked by another broker", "--data-dir"]);
    assert_eq!(Client::connect(&address).metadata().brokers.len(), 1);
}

#[test]
fn identity_and_internal_ports_are_remembered() {
    let data = directory();
    let ports = [(); 2].map(|()| crate::durability::steady_port().to_string());
    let given = ["--broker-id", "7", "--internal-port", &ports[0], "--observer-port", &ports[1]];
    let runs = [&given[..], &[]].map(|flags| {
        let mut broker = Process::spawn(broker_command(data.path(), 1).args(flags));
        let metadata = Client::connect(&broker.address()).metadata();
        (
            metadata.cluster_id,
            metadata.brokers[0].node_id,
            broker.line_after("internal listener on "),
        )
    });
    assert_eq!(runs[0], runs[1]);
    assert_eq!(runs[1].1, 7);
    check_refusal(broker_command(data.path(), 1).args(["--broker-id", "8"]), &["broker 7, not 8"]);
}

#[test]
fn missing_old_or_newer_metadata_deletes_nothing() {
    let data = directory();
    let path = |name: &str| data.path().join(name);
    let copy = |from: &str, to: &str| {
        Command::new("cp").arg("-r").args([path(from), path(to)]).status().unwrap()
    };
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    assert!(copy("observer", "old").success());
    client.create("t", 1, &[]);
    assert_eq!(client.produce("t", 0, b"kept").1, 0);
    drop(broker);

    let identity = fs::read_to_string(path("identity.toml")).unwrap();
    fs::remove_file(path("identity-copy.toml")).unwrap();
    let newer = "format = 2\n# ";
    let checksum = millrace_protocol::crc32c(newer.as_bytes());
    fs::write(path("identity.toml"), format!("{newer}checksum = \"{checksum:08x}\"\n")).unwrap();
    check_refusal(&mut broker_command(data.path(), 1), &["format 2", "newer Millrace"]);
    fs::write(path("identity.toml"), &identity[..20]).unwrap();
    check_refusal(&mut broker_command(data.path(), 1), &["identity.toml is damaged"]);
    fs::remove_file(path("identity.toml")).unwrap();
    check_refusal(&mut broker_command(data.path(), 1), &["identity.toml is missing"]);
    fs::write(path("identity.toml"), identity).unwrap();

    fs::rename(path("observer"), path("latest")).unwrap();
    check_refusal(&mut broker_command(data.path(), 1), &["the observer holds no cluster"]);
    for (restored, refusal) in [("old", Some("older than the data")), ("latest", None)] {
        fs::remove_dir_all(path("observer")).unwrap();
        assert!(copy(restored, "observer").success());
        match refusal {
            Some(words) => check_refusal(&mut broker_command(data.path(), 1), &[words]),
            None => {
                let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
                assert_eq!(Client::connect(&broker.address()).values("t", 0), [b"kept"]);
            }
        }
    }
}

/// Fails `io_uring_setup` with EPERM, as Docker's default profile does.
#[test]
fn forbidden_io_uring_is_explained() {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_io_uring_setup as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let forbid = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the program points to as many instructions as it says.
        match unsafe {
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)
        } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    let data = directory();
    let mut command = broker_command(data.path(), 1);
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(forbid) };
    check_refusal(&mut command, &["io_uring is unavailable", "seccomp"]);
}
