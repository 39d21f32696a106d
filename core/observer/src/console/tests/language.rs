use expect_test::expect;

use super::*;
use crate::console::grammar::complete;
use crate::console::input::{Line, read_line};
use crate::console::parse::{LINE_LENGTH, Statement, parse};
use crate::console::prompt::answer_here;

#[test]
fn case_spaces_and_line_endings_do_not_matter() {
    let create = Statement::CreateTopic { name: "Orders", partitions: 2, replicas: Some(1) };
    let connect = Statement::Connect(millrace_metadata::Address::new("::1", 9092));
    for (line, expected) in [
        ("", None),
        (" \t;\r\n", None),
        ("CREATE TOPIC Orders PARTITIONS 2 REPLICAS 1", Some(create.clone())),
        ("  create\tTopic  Orders replicas 1 partitions 2 ; \r\n", Some(create)),
        ("delete topic topic;", Some(Statement::DeleteTopic("topic"))),
        ("connect [::1]:9092", Some(connect)),
        ("remove observer o7", Some(Statement::RemoveObserver(7))),
        ("remove observer 7", Some(Statement::RemoveObserver(7))),
        ("\u{feff}list all", Some(Statement::ListAll)),
        ("help create", Some(Statement::Help)),
    ] {
        assert_eq!(parse(line), Ok(expected), "{line:?}");
    }
}

#[tokio::test]
async fn mistakes_are_explained() {
    let lines = [
        "CRAETE TOPIC t",
        "quit",
        "frobnicate",
        "CREATE",
        "CREATE TOPC t",
        "CREATE TOPIC",
        "CREATE TOPIC t PARTITION 3",
        "CREATE TOPIC t REPLICAS 1 REPLICAS 1",
        "CREATE TOPIC t PARTITIONS -1",
        "DELETE PARTITION t 99999999999",
        "DELETE TOPIC a b",
        "CONNECT localhost",
        "DISCONNECT one",
        "DISCONNECT 1 FROCE",
        "LIST AL",
    ];
    check(&Memory::with_brokers(1), &lines, expect![[r#"
        > CRAETE TOPIC t
        ERR: unknown command "CRAETE": did you mean CREATE?
        > quit
        ERR: unknown command "quit": did you mean EXIT?
        > frobnicate
        ERR: unknown command "frobnicate": HELP lists the commands
        > CREATE
        ERR: expected TOPIC or PARTITION: use CREATE TOPIC name [PARTITIONS n] [REPLICAS r], or CREATE PARTITION topic
        > CREATE TOPC t
        ERR: unexpected "TOPC": did you mean TOPIC?
        > CREATE TOPIC
        ERR: expected a topic name: use CREATE TOPIC name [PARTITIONS n] [REPLICAS r]
        > CREATE TOPIC t PARTITION 3
        ERR: unexpected "PARTITION": did you mean PARTITIONS?
        > CREATE TOPIC t REPLICAS 1 REPLICAS 1
        ERR: REPLICAS is given twice: use CREATE TOPIC name [PARTITIONS n] [REPLICAS r]
        > CREATE TOPIC t PARTITIONS -1
        ERR: "-1" is not a number of partitions: use CREATE TOPIC name [PARTITIONS n] [REPLICAS r]
        > DELETE PARTITION t 99999999999
        ERR: "99999999999" is not a partition number: use DELETE PARTITION topic n
        > DELETE TOPIC a b
        ERR: unexpected "b": use DELETE TOPIC name
        > CONNECT localhost
        ERR: "localhost" is not an address: use CONNECT host:port
        > DISCONNECT one
        ERR: "one" is not a broker id: use DISCONNECT broker-id [FORCE]
        > DISCONNECT 1 FROCE
        ERR: unexpected "FROCE": did you mean FORCE?
        > LIST AL
        ERR: nothing has the id or name "AL": did you mean ALL?
    "#]]).await;
}

#[test]
fn only_commands_about_the_cluster_need_an_observer() {
    for (line, expected) in
        [("help", Some(true)), ("exit", Some(true)), ("lsit", Some(false)), ("list all", None)]
    {
        assert_eq!(answer_here(line).map(|answer| answer.is_ok()), expected);
    }
    assert_eq!(Answer::error("two\nlines".into()).to_string(), "ERR: two lines");
}

#[test]
fn completion() {
    for (line, expected) in [
        ("c", "CONNECT CREATE"),
        ("create ", "PARTITION TOPIC"),
        ("create topic t ", "PARTITIONS REPLICAS"),
        ("create topic t replicas 1 ", "PARTITIONS"),
        ("create topic t replicas ", ""),
        ("delete partition o", "orders"),
        ("disconnect 1 f", "FORCE"),
        ("list ", "ALL GROUP logs orders"),
        ("balance p", "PAUSE PLAN POLICY"),
        ("balance policy ", "count load"),
        ("move orders 0 ", "AUTO BROKER CANCEL FROM LEADER TO"),
        ("move orders 0 broker 1 ", "CORE"),
        ("mark unavailable orders 0 epoch 1 ", "BROKER"),
        ("watch ", "FOR"),
        ("exit é", ""),
    ] {
        assert_eq!(
            complete(line, ["logs", "orders"].into_iter()).1.join(" "),
            expected,
            "{line:?}"
        );
    }
}

#[test]
fn a_piped_line_that_is_too_long_or_not_text_is_one_error() {
    let input = [b"list ".as_slice(), &[b'x'; 3 * LINE_LENGTH], b"\n\xff\r\nexit"].concat();
    let mut input = input.as_slice();
    for parses in [false, false, true] {
        let Line::Text(line) = read_line(&mut input) else { panic!() };
        assert_eq!(parse(&line).is_ok(), parses);
    }
    assert_eq!(read_line(&mut input), Line::End);
}
