//! The operator's console. An input is lines of text, run against a cluster in memory.

use std::time::Duration;

use millrace_observer::console::{Answer, channel, complete, execute};
/// For the observer's own test host.
use millrace_observer::console::{Called, Decision, Host, ObserverRow, Role, Usage};

use self::host::Memory;
use crate::internal::check_cluster;

#[allow(dead_code, reason = "the observer's tests use the rest")]
#[path = "../../core/observer/src/console/tests/host.rs"]
mod host;

/// By a clock that moves only when nothing else can.
const PATIENCE: Duration = Duration::from_secs(2);
const LINES: usize = 8;

/// `None` if the command is still waiting for brokers.
async fn run(host: &Memory, line: &str) -> Option<Answer> {
    let answer = tokio::time::timeout(PATIENCE, execute(host, line, &channel().0)).await.ok();
    host.state().catch_up();
    answer
}

pub fn check(input: &[u8]) -> bool {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let host = Memory::with_brokers(4);
        host.state().listen(9095, None, None, false);
        assert!(run(&host, "CREATE TOPIC t PARTITIONS 2 REPLICAS 2").await.unwrap().is_ok());
        let mut is_accepted = true;
        for line in String::from_utf8_lossy(input).lines().take(LINES) {
            // A line of `!` and a digit fences that broker.
            if let &[b'!', digit @ b'1'..=b'4'] = line.as_bytes() {
                host.state().set_alive((digit - b'0').into(), false);
                continue;
            }
            let (start, _) = complete(line, ["t", "é"].into_iter());
            assert!(line.is_char_boundary(start));
            if let Some(answer) = run(&host, line).await {
                check_answer(&answer);
                is_accepted &= answer.is_ok();
            }
            check_cluster(&host.state().cluster);
        }
        is_accepted
    })
}

/// Scripts go by the last line, and terminals obey control characters.
fn check_answer(answer: &Answer) {
    let (text, json) = (answer.to_string(), answer.to_json());
    assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    let last = text.lines().last().unwrap();
    assert!(if answer.is_ok() { last == "OK" } else { last.starts_with("ERR: ") }, "{text:?}");
    assert!(!json.contains(char::is_control));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["ok"], answer.is_ok());
}

pub fn seeds() -> Vec<Vec<u8>> {
    let scripts = [
        "HELP\nEXIT",
        "create topic a;\nCREATE PARTITION a\nDELETE PARTITION a 0\nDELETE TOPIC a",
        "CREATE TOPIC b PARTITIONS 3 REPLICAS 3\nLIST b\nLIST ALL",
        "CONNECT localhost:9095\nLIST t",
        "DISCONNECT 1\nDISCONNECT 2 FORCE",
        "REMOVE OBSERVER 3",
        "BALANCE\nBALANCE PLAN\nBALANCE HISTORY\nBALANCE PAUSE\nRESUME",
        "MOVE t 0 TO 3,4\nMOVE t 0 FROM 3 TO 1\nMOVE t 0 LEADER 4\nMOVE t 0 AUTO",
        "MOVE t 1 TO 1,2,3\nMOVE t 1 BROKER 1 CORE 1\nMARK UNAVAILABLE t 1 BROKER 2",
        "!1\n!2\nLIST ALL",
    ];
    scripts.map(Vec::from).into()
}

#[cfg(test)]
mod tests {
    /// These need a state that the seeds do not make, and a fuzzer finds their words by comparison.
    #[test]
    fn refused_commands_are_checked_too() {
        for line in ["ELECT t 0 FORCE", "WATCH FOR 1", "LIST GROUP \\u{1b}", "POLICY \u{1b}"] {
            assert!(!super::check(line.as_bytes()), "{line}");
        }
    }
}
