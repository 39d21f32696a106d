//! Where the output goes: a pipe, a pipe with no reader, a full disk and a terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::{Command, Stdio};

use rustix::process::Signal;

use super::consume::committed;
use super::produce::produce;
use super::{Running, millrace, run};
use crate::library::Server;

/// The user's side of a new pseudo-terminal, and the program's.
fn terminal() -> (File, OwnedFd) {
    let screen = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: `screen` is open, and the ioctl returns a new descriptor that nothing else owns.
    unsafe {
        assert_eq!(libc::unlockpt(screen.as_raw_fd()), 0);
        let peer = libc::ioctl(screen.as_raw_fd(), libc::TIOCGPTPEER, flags);
        assert!(peer >= 0);
        (screen, OwnedFd::from_raw_fd(peer))
    }
}

/// Runs a command with its output and errors on a terminal, and gives what that received.
fn on_terminal(mut command: Command, typed: Option<&str>) -> String {
    let (mut screen, terminal) = terminal();
    if let Some(typed) = typed {
        command.stdin(terminal.try_clone().unwrap());
        screen.write_all(typed.as_bytes()).unwrap();
    }
    command.env("TERM", "xterm").stdout(terminal.try_clone().unwrap()).stderr(terminal);
    let running = Running(command.spawn().unwrap());
    drop(command);
    let reader = std::thread::spawn(move || {
        let mut shown = Vec::new();
        // A terminal ends with an error, once nothing has it open.
        let _ = screen.read_to_end(&mut shown);
        shown
    });
    let _ = running.finish();
    String::from_utf8(reader.join().unwrap()).unwrap().replace("\r\n", "\n")
}

/// More than a pipe holds.
fn many_lines() -> String {
    (0..2000).map(|number| format!("{number:0100}\n")).collect()
}

#[test]
fn a_binary_file_of_the_largest_size_round_trips() {
    let server = Server::own(&[]);
    let file = (0..=255).rev().collect::<Vec<u8>>().repeat((10 << 20) / 256);
    produce(&server, "t", &["--whole"], &file).ok();
    assert!(run(server.address(), &["consume", "t", "-D", ""]).bytes() == file);
    produce(&server, "t", &["--whole", "-k", "k"], &file).fails(&["larger than 10.00 MiB"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let server = Server::own(&[]);
    produce(&server, "busy", &[], many_lines()).ok();
    produce(&server, "idle", &[], "only").ok();
    for topic in ["busy", "idle"] {
        let mut command = millrace(server.address(), &["consume", topic, "--follow"]);
        let mut running = Running::spawn(command.stdout(Stdio::piped()));
        BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let outcome = running.finish();
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(0), ""));
    }
}

#[test]
fn it_stops_at_the_end_that_it_found_at_the_start() {
    let server = Server::own(&[]);
    produce(&server, "t", &[], many_lines()).ok();
    let mut command = millrace(server.address(), &["consume", "t", "-g", "g"]);
    let mut running = Running::spawn(command.stdout(Stdio::piped()));
    running.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    produce(&server, "t", &[], "late").ok();
    assert!(running.finish().ok() == many_lines()[1..]);
    assert_eq!(committed(&server, "g"), [2000]);
}

#[test]
fn what_could_not_be_written_is_not_committed() {
    let server = Server::own(&[]);
    produce(&server, "t", &["--whole"], many_lines()).ok();
    let consume = || millrace(server.address(), &["consume", "t", "-g", "g"]);

    let full = File::options().write(true).open("/dev/full").unwrap();
    Running::spawn(consume().stdout(full)).finish().fails(&["standard output", "No space"]);

    let mut stuck = Running::spawn(consume().stdout(Stdio::piped()));
    let mut pipe = stuck.0.stdout.take().unwrap();
    pipe.read_exact(&mut [0]).unwrap();
    stuck.signal(Signal::INT);
    stuck.finish().fails(&["interrupted"]);

    assert!(committed(&server, "g").iter().all(|offset| *offset == 0));
}

#[test]
fn a_terminal_gets_no_raw_control_character() {
    let server = Server::own(&[]);
    let value = b"\x1b[2J\r\n\x7f\xc2\x9b\x9b\xc3\xa9";
    produce(&server, "t", &["-w", "-k", "\x07\u{85}", "-H", "\u{9b}=\x7f"], value).ok();
    let shown = |arguments: &[&str]| on_terminal(millrace(server.address(), arguments), None);

    assert_eq!(
        shown(&["consume", "t", "-K", r"\t"]),
        "\\x07\\u{85}\t\\x1b[2J\\r\\n\\x7f\\u{9b}\\x9bé\n"
    );
    for (arguments, escaped) in [
        (&["consume", "t", "--json"][..], r#"[{"key":"\u009b","value":"\u007f"}]"#),
        (&["produce", "t", "\x1b[2J\u{9b}"], r"\x1b[2J\u{9b}"),
        (&["consume", "t", "-o", "\x1b[2J\u{9b}"], r"\u{9b}"),
    ] {
        let text = shown(arguments);
        assert!(text.contains(escaped), "{text:?}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn a_terminal_gets_a_progress_bar_unless_the_user_is_typing() {
    let server = Server::own(&[]);
    let file = server.data().join("lines");
    std::fs::write(&file, "a\nb\n").unwrap();
    let shown =
        on_terminal(millrace(server.address(), &["produce", "t", file.to_str().unwrap()]), None);
    assert!(shown.contains('%') && shown.ends_with("Sent 2 messages (2 B) to t\n"), "{shown:?}");

    let shown = on_terminal(millrace(server.address(), &["produce", "t"]), Some("c\n\x04"));
    assert_eq!(shown, "c\nType messages for t, and Ctrl-D to end.\nSent 1 message (1 B) to t\n");
}
