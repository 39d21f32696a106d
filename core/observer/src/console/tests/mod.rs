mod balance;
mod brokers;
mod groups;
mod host;
mod language;
mod topics;

use expect_test::Expect;
use host::Memory;

use super::{Answer, channel, execute};

/// Compares the transcript of the commands, whose answers are sent as a follower's would be.
async fn check(host: &Memory, lines: &[&str], expected: Expect) {
    let config = bincode::config::standard();
    let mut transcript = String::new();
    for line in lines {
        let sent = bincode::serde::encode_to_vec(sendable(ask(host, line)).await, config).unwrap();
        let (answer, _): (Answer, _) = bincode::serde::decode_from_slice(&sent, config).unwrap();
        transcript += &format!("> {line}\n{answer}\n");
    }
    expected.assert_eq(&transcript);
}

async fn ask(host: &Memory, line: &str) -> Answer {
    execute(host, line, &channel().0).await
}

fn sendable<T: Send>(future: T) -> T {
    future
}

async fn prepare(host: &Memory, line: &str) {
    let answer = ask(host, line).await;
    assert!(answer.is_ok(), "{answer}");
}
