//! `millrace produce`: what each kind of input becomes.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Outcome, Running, feed, millrace, run};
use crate::client::Client;
use crate::library::Server;
use crate::process::{directory, until};

#[track_caller]
pub(super) fn produce(
    server: &Server,
    topic: &str,
    flags: &[&str],
    input: impl AsRef<[u8]>,
) -> Outcome {
    feed(millrace(server.address(), &["produce", topic]).args(flags), input.as_ref())
}

/// These fields of each message in a topic.
#[track_caller]
fn fields(server: &Server, topic: &str, names: &[&str]) -> Vec<Value> {
    let lines = run(server.address(), &["consume", topic, "--json"]).ok();
    let messages = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.map(|message| names.iter().map(|name| message[name].clone()).collect()).collect()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn input_is_cut_as_a_user_expects() {
    let server = Server::own(&[]);
    let mut wire = Client::connect(server.address());
    let mut topics = (0..).map(|number| format!("cut-{number}"));
    let mut check = |flags: &[&str], input: &[u8], expected: &[&[u8]]| {
        let topic = topics.next().unwrap();
        let file = directory();
        let path = file.path().join("input");
        std::fs::write(&path, input).unwrap();
        produce(&server, &topic, &[flags, &[path.to_str().unwrap()]].concat(), "").ok();
        assert!(wire.values(&topic, 0) == expected, "{topic}: {flags:?}");
    };
    check(&[], b"a\n\nb\rc\n\xff\0", &[b"a", b"", b"b\rc", b"\xff\0"]);
    check(&[], b"\xEF\xBB\xBFa\r\n\r\n\xEF\xBB\xBFb\r\n", &[b"a", b"", b"\xEF\xBB\xBFb"]);
    check(&[], b"\xEF\xBB", &[b"\xEF\xBB"]);
    check(&["--skip-empty"], b"\na\r\n\r\n \n", &[b"a", b" "]);
    check(&["--binary"], b"\xFF\xFEa\r\n", &[b"\xFF\xFEa\r"]);
    check(&["-D", r"\0"], b"\xFF\xFEa\r\n\0b", &[b"\xFF\xFEa\r\n", b"b"]);
    check(&["-D", r"\x2d-"], b"\xEF\xBB\xBFa-b\r---c--", &[b"a-b\r", b"-c"]);
    check(&["--whole"], b"\xEF\xBB\xBFa\r\nb\n", &[b"\xEF\xBB\xBFa\r\nb\n"]);
    check(&["--whole"], b"", &[b""]);
    check(&[], &utf16("\u{feff}é\r\nਊ", u16::to_be_bytes), &["é".as_bytes(), "ਊ".as_bytes()]);

    // A character, a delimiter and a CRLF that each lie across two reads of 64 KiB.
    let crabs = "🦀".repeat(20_000);
    let wide = utf16(&format!("\u{feff}{crabs}\r\nb\r\n"), u16::to_le_bytes);
    check(&[], &wide, &[crabs.as_bytes(), b"b"]);
    let long = "x".repeat((64 << 10) - 1);
    check(&["-D", "<>"], format!("{long}<>b").as_bytes(), &[long.as_bytes(), b"b"]);
    check(&[], format!("{long}\r\nb").as_bytes(), &[long.as_bytes(), b"b"]);
}

#[test]
fn flags_set_keys_headers_partitions_and_codecs() {
    let server = Server::own(&[]);
    let flags = ["-K", r"\t", "-Z", "-H", "a=b=c", "-H", "a=", "--acks", "1"];
    let sent = produce(&server, "keyed", &flags, "k\tv\tw\n\n\tv\nk\t\n");
    assert_eq!(sent.stderr, "Sent 3 messages (6 B) to keyed; skipped 1 empty line\n");
    let headers = json!([{"key": "a", "value": "b=c"}, {"key": "a", "value": ""}]);
    assert_eq!(
        fields(&server, "keyed", &["key", "value", "headers"]),
        [json!(["k", "v\tw", headers]), json!([null, "v", headers]), json!(["k", null, headers])]
    );

    let mut wire = Client::connect(server.address());
    wire.create("three", 3, &[]);
    let value = "v".repeat(1000);
    for (offset, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let sent = produce(&server, "three", &["-k", codec, "-p", "2", "-v", "-z", codec], &value);
        assert!(sent.stderr.starts_with(&format!("Sent to partition 2 at offset {offset}\n")));
        // The low bits of a batch's attributes number the codecs in this order.
        let attributes = wire.fetch("three", 2, offset as i64).records.concat()[22];
        assert_eq!(usize::from(attributes & 7), offset);
    }
    assert_eq!(fields(&server, "three", &["key", "value"])[4], json!(["zstd", value]));
    assert_eq!(produce(&server, "three", &["-q"], "v").stderr, "");
}

#[test]
fn json_round_trips_every_field() {
    let server = Server::own(&["--partitions", "2"]);
    let lines = [
        r#""offset":0,"timestamp":5,"key":{"base64":"/wA="},"value":{"base64":"gA=="},"headers":[{"key":"h","value":{"base64":"/g=="}},{"key":"h","value":null},{"key":"","value":""}]}"#,
        r#""offset":1,"timestamp":1769851800000,"key":"","value":null,"headers":[]}"#,
        r#""offset":2,"timestamp":0,"key":null,"value":null,"headers":[]}"#,
        r#""offset":3,"timestamp":7,"key":null,"value":"é\r\n\u0000\u007f\u009b\"","headers":[]}"#,
    ];
    let text = lines.map(|rest| format!("{{\"topic\":\"t\",\"partition\":1,{rest}\n")).concat();
    let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    produce(&server, "t", &["--json", "--keep-partitions"], windows).ok();
    assert_eq!(run(server.address(), &["consume", "t", "--json"]).ok(), text);

    produce(&server, "other", &["--json", "-p", "0"], text).ok();
    assert_eq!(fields(&server, "other", &["partition"]), vec![json!([0]); 4]);
}

#[test]
fn a_bad_line_is_named_and_only_those_before_it_are_sent() {
    let server = Server::own(&[]);
    let mut wire = Client::connect(server.address());
    let mut topics = (0..).map(|number| format!("bad-{number}"));
    let mut check = |flags: &[&str], input: &[u8], cause: &str| {
        let topic = topics.next().unwrap();
        let words = ["Sent 1 message (", "error: standard input, line 2: ", cause];
        produce(&server, &topic, flags, input).fails(&words);
        assert_eq!(wire.values(&topic, 0), [b"good"]);
    };
    check(&["--max-bytes", "4"], b"good\r\nlonger\nlate\n", "larger than 4 B");
    check(&["-K", ":"], b"k:good\nkeyless\nk:late\n", "no \":\"");
    check(
        &[],
        &[utf16("\u{feff}good\n", u16::to_le_bytes), vec![0, 0xDC, 10, 0]].concat(),
        "UTF-16",
    );
    check(&[], &[utf16("\u{feff}good\n", u16::to_le_bytes), vec![b'x']].concat(), "UTF-16");
    for (line, cause) in [
        (r#"{"key":"k"}"#, "missing field `value`"),
        (r#"{"value":"v","name":1}"#, "unknown field `name`"),
        (r#"{"value":{"base64":"!"}}"#, "bad base64"),
        (r#"{"value":{"a":1}}"#, "expected a string"),
        ("[1]", "one JSON object"),
    ] {
        check(&["--json"], format!("{{\"value\":\"good\"}}\n{line}\n").as_bytes(), cause);
    }
    // A line with no end must not be read into memory.
    produce(&server, "endless", &["/dev/zero"], "").fails(&["line 1: larger than 10.00 MiB"]);
}

#[test]
fn refusals_name_their_cause() {
    let server = Server::own(&[]);
    let mut wire = Client::connect(server.address());
    wire.create("t", 1, &[("cleanup.policy", "compact")]);
    produce(&server, "t", &["-k", "k", "-", "absent.txt"], "v").fails(&["cannot read absent.txt"]);
    produce(&server, "t", &["/"], "").fails(&["cannot read /", "directory"]);
    produce(&server, "t", &["-k", "k", "-p", "1"], "v").fails(&["line 1", "partition"]);
    produce(&server, "t", &[], "v").fails(&["Sent 0 messages", "1 not acknowledged", "line 1"]);
    produce(&server, "absent", &["--no-create"], "v")
        .fails(&["error: topic absent does not exist"]);
    produce(&server, "t", &["-H", "a:b"], "v").fails(&["NAME=VALUE"]);
    produce(&server, "t", &["-D", r"\q"], "v").fails(&["escapes"]);
    produce(&server, "t", &["-Z"], "").fails(&["--key"]);
    assert!(wire.values("t", 0).is_empty());
}

#[test]
fn a_line_is_sent_while_the_input_is_still_open() {
    let server = Server::own(&[]);
    let mut wire = Client::connect(server.address());
    wire.create("t", 1, &[]);
    let running =
        Running::spawn(millrace(server.address(), &["produce", "t"]).stdin(Stdio::piped()));
    // Shorter than a byte-order mark.
    running.0.stdin.as_ref().unwrap().write_all(b"a\n").unwrap();
    until("the line arrives", || (wire.values("t", 0) == [b"a"]).then_some(()));
    running.signal(Signal::INT);
    running.finish().fails(&["Sent 1 message (1 B)", "interrupted"]);
}
