//! Cases of a leader's and a worker's decisions, one at a time.

use std::time::{Duration, Instant};

use super::{member, names};
use crate::controller::leader::machine::Inputs;
use crate::controller::leader::term::Term;
use crate::controller::records::{Body, Heartbeat, Member, Revision, Slot, Snapshot, Token};
use crate::controller::worker::machine::{Action, Reconciler};
use crate::controller::{Assignment, EvenSpread};

/// A term that inherits tasks `a` and `b` on worker `x`. Times are in milliseconds.
struct Script {
    term: Term,
    start: Instant,
}

fn inherited() -> Snapshot {
    let x = member("x", "1");
    let slot = Slot { started: true, worker: Some(x.session.clone()), leaving: None };
    let tasks = ["a", "b"].map(|task| (task.into(), slot.clone())).into();
    Snapshot { token: Token(0), revision: Revision(1), next_command: 2, workers: vec![x], tasks }
}

impl Script {
    fn new() -> Self {
        let start = Instant::now();
        Self { term: Term::new(Token(5), inherited(), start), start }
    }

    fn at(&self, time: u64) -> Instant {
        self.start + Duration::from_millis(time)
    }

    /// The worker has seen the latest assignment.
    fn beat(&mut self, time: u64, worker: Member, running: &str) {
        let (offers, running, revision) = (names("a b c"), names(running), self.term.base.revision);
        let beat = Heartbeat { worker, sequence: 0, offers, revision, running };
        self.term.handle_control(self.term.read.control, Body::Heartbeat(beat), self.at(time));
    }

    /// Having read everything, it decides. Each task is shown as `task:leaving>worker`.
    #[track_caller]
    fn expect(&mut self, time: u64, expected: &str) {
        self.term.handle_ends(self.term.read, self.at(time));
        if let Some(published) = self.term.decide(&mut EvenSpread) {
            self.term.base = published;
        }
        let shown = Assignment::of(&self.term.base).tasks.into_iter().map(|task| {
            let leaving = task.leaving.map(|name| name + ">").unwrap_or_default();
            format!("{}:{leaving}{}", task.name, task.worker.unwrap_or_default())
        });
        assert_eq!(Vec::from_iter(shown).join(" "), expected);
    }
}

#[test]
fn a_new_leader_waits_a_lease_and_then_for_the_old_worker_to_stop() {
    let mut script = Script::new();
    script.expect(0, "a:x b:x");
    script.beat(1_000, member("x", "1"), "a b");
    script.beat(1_000, member("y", "2"), "");
    script.expect(1_999, "a:x b:x");
    script.expect(2_000, "a:x>y b:x");
    script.beat(2_100, member("x", "1"), "a b");
    script.expect(2_200, "a:x>y b:x");
    script.beat(2_300, member("x", "1"), "b");
    script.expect(2_400, "a:y b:x");
}

#[test]
fn a_replayed_heartbeat_earns_no_task() {
    let mut script = Script::new();
    script.beat(0, member("ghost", "0"), "");
    script.term.handle_command(2, Body::Start { task: "c".into() });
    script.expect(0, "a:x b:x c:");
    script.beat(1_000, member("x", "1"), "a b");
    script.expect(2_499, "a:x b:x c:");
    script.expect(2_500, "a:x b:x c:x");
}

#[test]
fn a_worker_is_dead_only_at_an_end_that_was_asked_for_after_its_deadline() {
    let mut script = Script::new();
    script.expect(2_499, "a:x b:x");
    script.term.handle_ends(Inputs { commands: 2, control: 1 }, script.at(9_000));
    assert_eq!(script.term.decide(&mut EvenSpread), None);
    script.beat(9_500, member("x", "1"), "a b");
    assert_eq!(script.term.decide(&mut EvenSpread), None);
    script.expect(11_999, "a:x b:x");
    script.expect(12_000, "a: b:");
}

#[test]
fn a_restarted_worker_gets_its_tasks_once_its_old_process_is_dead() {
    let mut script = Script::new();
    script.expect(0, "a:x b:x");
    script.beat(100, member("x", "1"), "a b");
    script.beat(1_000, member("x", "3"), "");
    script.expect(2_599, "a:x>x b:x>x");
    script.expect(2_600, "a:x b:x");
}

#[test]
fn a_backlog_is_drained_first_and_old_commands_are_not_applied_again() {
    let mut script = Script::new();
    script.term.handle_ends(Inputs { commands: 1_002, control: 0 }, script.start);
    script.term.handle_command(1, Body::Stop { task: "b".into() });
    for offset in 2..1_002 {
        assert_eq!(script.term.decide(&mut EvenSpread), None);
        let task = "a".into();
        let command = if offset % 2 == 0 { Body::Stop { task } } else { Body::Start { task } };
        script.term.handle_command(offset, command);
    }
    let published = script.term.decide(&mut EvenSpread).unwrap();
    assert_eq!((published.next_command, published.tasks), (1_002, inherited().tasks));
}

#[test]
fn a_worker_greets_a_new_leader_at_once() {
    let now = Instant::now();
    let mut worker = Reconciler::new(member("y", "2"), names("a"), Duration::ZERO, now);
    for (token, revision, heartbeats) in [(0, 1, 1), (0, 2, 0), (5, 3, 1)] {
        let (token, revision) = (Token(token), Revision(revision));
        worker.handle_refresh(Some(&Snapshot { token, revision, ..inherited() }), now);
        assert_eq!(worker.poll_actions(now).len(), heartbeats);
    }
}

#[test]
fn a_lease_runs_from_the_sending_and_a_late_echo_does_not_revive_it() {
    let start = Instant::now();
    let at = |time| start + Duration::from_millis(time);
    let mut worker =
        Reconciler::new(member("x", "1"), names("a"), Duration::from_millis(500), start);
    let sent = |actions: Vec<Action>| match &actions[..] {
        [Action::Send(Body::Heartbeat(beat))] => beat.clone(),
        other => panic!("{other:?}"),
    };
    assert_eq!(worker.poll_actions(at(0)), []);
    worker.handle_refresh(Some(&inherited()), at(0));
    let first = sent(worker.poll_actions(at(100)));
    worker.handle_echo(&first, at(300));
    // It does not offer `b`.
    let start = Action::Start { task: "a".into(), deadline: at(2_100) };
    assert_eq!(worker.poll_actions(at(300)), [start]);

    let second = sent(worker.poll_actions(at(1_000)));
    worker.handle_echo(&second, at(1_600));
    assert_eq!(worker.poll_actions(at(1_600)), []);
    worker.handle_ended("a", at(1_700));
    let third = sent(worker.poll_actions(at(1_700)));
    assert_eq!(third.worker.session.number, 1);
    worker.handle_echo(&third, at(1_750));
    worker.handle_refresh(Some(&Snapshot { revision: Revision(2), ..inherited() }), at(1_750));
    assert_eq!(worker.poll_actions(at(1_750)), []);
}
