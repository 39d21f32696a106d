//! Transactional producers of both protocol versions, and what befalls them.
//!
//! In the first version nothing tells a late request from one of the next transaction. So a writer
//! that has left a request unanswered takes a new epoch before it begins another.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use millrace_metadata::Cluster;
use millrace_protocol::ErrorCode;
use millrace_protocol::batch::BatchBuilder;

use super::verdicts::Attempt;
use crate::simulation::history::KEYS;
use crate::simulation::world::World;

/// With the producer id and epoch, for the requests that give them.
pub(super) type Outcome = Result<Option<(i64, i16)>, ErrorCode>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Step {
    #[default]
    Init,
    Begin,
    AddPartitions,
    Write,
    AddOffsets,
    CommitOffsets,
    End {
        commits: bool,
    },
    Gone,
}

#[derive(Default)]
pub(super) struct Writer {
    pub id: usize,
    pub is_second_version: bool,
    pub producer: Option<(i64, i16)>,
    pub attempt: usize,
    pub step: Step,
    /// By partition, oldest first.
    pub unacknowledged: BTreeMap<usize, Vec<Bytes>>,
    pub view: Cluster,
    /// Rises whenever it stops waiting, so that answers can be too late.
    pub round: u64,
    awaited: usize,
    failure: Option<ErrorCode>,
    sequences: BTreeMap<usize, i32>,
    needs_epoch: bool,
}

impl Writer {
    pub(super) fn is_gone(&self) -> bool {
        self.step == Step::Gone
    }
}

fn ends_transaction(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE
    )
}

impl World {
    /// Its predecessor goes on, until it finds that it is fenced.
    pub(super) fn start_writer(&mut self, id: usize) {
        let (view, is_second_version) = (self.observer.cluster.clone(), self.random.bool());
        let number = self.transacting.writers.len();
        self.transacting.ids[id].writer = number;
        self.transacting.writers.push(Writer { id, is_second_version, view, ..Writer::default() });
        self.note(format_args!("writer {number} of id {id} has version 2: {is_second_version}"));
        self.act(number);
    }

    fn act(&mut self, number: usize) {
        let Writer { id, step, .. } = self.transacting.writers[number];
        if self.transacting.is_stopping && (step == Step::Begin || self.random.u8(..3) == 0) {
            self.transacting.writers[number].step = Step::Gone;
            let is_open = matches!(step, Step::AddOffsets | Step::CommitOffsets | Step::End { .. });
            return self.reach("transactions left to time out", is_open);
        }
        if self.is_unlucky(100) {
            return self.retire(number, 3000);
        }
        if self.is_unlucky(100) && self.transacting.ids[id].writer == number {
            self.start_writer(id);
        }
        if step == Step::Begin {
            self.transacting.writers[number].attempt = self.transacting.attempts.len();
            self.transacting.attempts.push(Attempt { id, ..Attempt::default() });
            self.transacting.writers[number].step = self.write_batches(number);
        }

        let awaited = self.send_requests(number);
        if awaited == 0 {
            return self.conclude(number, Ok(None));
        }
        let patience = Duration::from_millis(if self.random.u8(..8) == 0 { 4000 } else { 700 });
        let writer = &mut self.transacting.writers[number];
        (writer.awaited, writer.failure) = (awaited, None);
        let round = writer.round;
        self.after(patience, move |world| {
            let writer = &mut world.transacting.writers[number];
            if writer.round == round {
                writer.needs_epoch = true;
                world.conclude(number, Err(ErrorCode::REQUEST_TIMED_OUT));
            }
        });
    }

    /// A successor follows within so many milliseconds, unless it has one.
    fn retire(&mut self, number: usize, milliseconds: u64) {
        self.note(format_args!("writer {number} is gone"));
        self.transacting.writers[number].step = Step::Gone;
        let (id, delay) = (self.transacting.writers[number].id, self.up_to(milliseconds));
        self.after(delay, move |world| {
            if world.transacting.ids[id].writer == number && !world.transacting.is_stopping {
                world.start_writer(id);
            }
        });
    }

    fn write_batches(&mut self, number: usize) -> Step {
        let writer = &mut self.transacting.writers[number];
        let (producer_id, epoch) = writer.producer.expect("it has been given one");
        writer.unacknowledged.clear();
        for _ in 0..self.random.u8(1..=4) {
            let partition = self.random.usize(..self.histories.len());
            let history = &mut self.histories[partition];
            history.serials += 1;
            history.transactions.insert(history.serials, (writer.attempt, producer_id));
            let sequence = writer.sequences.entry(partition).or_default();
            let mut builder =
                BatchBuilder::new().producer(producer_id, epoch, *sequence).transactional();
            for _ in 0..self.random.u8(1..4) {
                let value = vec![history.serials as u8; self.random.usize(..300)];
                let value = Some(&value[..]).filter(|_| self.random.u8(..4) > 0);
                builder.push(history.serials, Some(&[self.random.u8(..KEYS)]), value, &[]);
                *sequence += 1;
            }
            writer.unacknowledged.entry(partition).or_default().push(builder.finish());
        }
        if writer.is_second_version { Step::Write } else { Step::AddPartitions }
    }

    /// Takes the answer to one of a round's requests.
    pub(super) fn hear(&mut self, number: usize, round: u64, outcome: Outcome) {
        let is_lost = self.is_unlucky(80);
        let writer = &mut self.transacting.writers[number];
        if writer.round == round && !is_lost {
            writer.failure = writer.failure.or(outcome.err());
            writer.awaited -= 1;
            if writer.awaited == 0 {
                let outcome = writer.failure.map_or(outcome, Err);
                self.conclude(number, outcome);
            }
        }
    }

    fn conclude(&mut self, number: usize, outcome: Outcome) {
        self.transacting.writers[number].round += 1;
        let Writer { step, attempt, .. } = self.transacting.writers[number];
        self.note(format_args!("writer {number}, transaction {attempt}, {step:?}: {outcome:?}"));
        let next = match (step, outcome) {
            (_, Ok(producer)) => self.succeed(number, producer),
            (Step::Init, Err(code)) if ends_transaction(code) => {
                self.reach("fenced producers", true);
                return self.retire(number, 100);
            }
            (Step::End { .. }, Err(code)) if ends_transaction(code) => Step::Init,
            (Step::Init | Step::End { .. }, Err(_)) => step,
            (_, Err(code)) if !ends_transaction(code) && self.random.u8(..5) > 0 => step,
            // Its sequences may have a gap now.
            (_, Err(_)) => {
                self.transacting.writers[number].needs_epoch = true;
                Step::End { commits: false }
            }
        };
        self.transacting.writers[number].step = next;
        let longest = match (next, outcome) {
            // Longer than its transaction may take.
            _ if self.is_unlucky(100) => 4000,
            (Step::Begin, _) | (_, Err(_)) => 200,
            _ => 20,
        };
        let pause = self.up_to(longest);
        self.after(pause, move |world| world.act(number));
    }

    fn succeed(&mut self, number: usize, producer: Option<(i64, i16)>) -> Step {
        let writer = &mut self.transacting.writers[number];
        let Writer { id, step, attempt, is_second_version, .. } = *writer;
        if let Some(producer) = producer.filter(|_| step == Step::Init || is_second_version) {
            assert!(Some(producer) > writer.producer, "writer {number} is given an old epoch");
            (writer.producer, writer.needs_epoch) = (Some(producer), false);
            writer.sequences.clear();
            self.transacting.ids[id].newest = self.transacting.ids[id].newest.max(producer);
        }
        let needs_epoch = writer.needs_epoch;
        match (step, self.random.u8(..6)) {
            (Step::AddPartitions, _) => Step::Write,
            (Step::Write, 0) => self.write_batches(number),
            (Step::Write, 1..4) if !is_second_version => Step::AddOffsets,
            (Step::Write, 1..4) | (Step::AddOffsets, _) => Step::CommitOffsets,
            (Step::Write | Step::CommitOffsets, _) => {
                self.transacting.attempts[attempt].has_offset = step == Step::CommitOffsets;
                Step::End { commits: self.random.u8(..3) > 0 }
            }
            (Step::End { commits }, _) => {
                self.decide(attempt, commits, "its producer");
                self.transacting.ids[id].commits += u64::from(commits);
                let goals = [
                    ["aborts, first version", "commits, first version"],
                    ["aborts, second version", "commits, second version"],
                ];
                self.reach(goals[usize::from(is_second_version)][usize::from(commits)], true);
                if needs_epoch { Step::Init } else { Step::Begin }
            }
            (Step::Init | Step::Begin | Step::Gone, _) => Step::Begin,
        }
    }
}
