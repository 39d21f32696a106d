//! Checking that each acknowledged record is read once and in order.
//!
//! A lane's records are numbered from 0, so a sound run needs one counter for each lane.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use millrace_protocol::Offset;
use serde::Serialize;

use crate::schedule::Lanes;

/// Further holes count as lost at once, and a record that fills one as a duplicate.
const MAX_HOLES: usize = 100_000;
const MAX_EXAMPLES: usize = 10;

/// What `--verify` found, in records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verification {
    /// Distinct records that were read intact.
    pub read: u64,
    /// Acknowledged, and never read intact.
    pub lost: u64,
    pub duplicated: u64,
    /// Read after a later record of the same producer and partition.
    pub reordered: u64,
    /// Changed, or in the wrong partition.
    pub corrupted: u64,
    /// The first few faults, in words.
    pub examples: Vec<String>,
}

impl Verification {
    pub fn passed(&self) -> bool {
        self.lost + self.duplicated + self.reordered + self.corrupted == 0
    }

    fn note(&mut self, example: impl FnOnce() -> String) {
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(example());
        }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { read, lost, duplicated, reordered, corrupted, examples } = self;
        if self.passed() {
            return write!(f, "{read} records were read once, in order and intact");
        }
        write!(
            f,
            "{lost} lost, {duplicated} duplicated, {reordered} reordered, {corrupted} corrupted"
        )?;
        examples.iter().try_for_each(|example| write!(f, "\n  {example}"))
    }
}

#[derive(Debug)]
pub(crate) struct Checker {
    lanes: Lanes,
    /// For each lane, the number after the highest read.
    next: Vec<u64>,
    /// The ends of the runs of numbers that were skipped, by lane and start.
    holes: BTreeMap<(usize, u64), u64>,
    found: Verification,
}

impl Checker {
    pub(crate) fn new(lanes: Lanes) -> Self {
        Self {
            lanes,
            next: vec![0; lanes.count()],
            holes: BTreeMap::new(),
            found: Verification::default(),
        }
    }

    /// How many records are accounted for, soundly or not.
    pub(crate) fn seen(&self) -> u64 {
        self.found.read + self.found.corrupted
    }

    pub(crate) fn handle_corrupted(&mut self, partition: usize, offset: Offset) {
        self.found.corrupted += 1;
        self.found.note(|| format!("corrupted: offset {offset} of partition {partition}"));
    }

    pub(crate) fn handle_record(&mut self, lane: usize, number: u64, offset: Offset) {
        let next = self.next[lane];
        if number >= next {
            self.add_hole(lane, next..number);
            self.next[lane] = number.saturating_add(1);
            self.found.read += 1;
            return;
        }
        let before = self.holes.range((lane, 0)..=(lane, number)).next_back();
        let fault = match before.map(|(&(_, start), &end)| start..end) {
            Some(hole) if hole.contains(&number) => {
                self.holes.remove(&(lane, hole.start));
                self.add_hole(lane, hole.start..number);
                self.add_hole(lane, number + 1..hole.end);
                self.found.read += 1;
                self.found.reordered += 1;
                "reordered"
            }
            _ => {
                self.found.duplicated += 1;
                "duplicated"
            }
        };
        let lanes = self.lanes;
        self.found.note(|| {
            format!("{fault}: {}, at offset {offset}", name(lanes, lane, number..number + 1))
        });
    }

    /// The verdict, given how many of each lane's records were acknowledged.
    pub(crate) fn finish(mut self, acknowledged: impl Fn(usize) -> u64) -> Verification {
        for ((lane, start), end) in std::mem::take(&mut self.holes) {
            self.lose(lane, start..end.min(acknowledged(lane)));
        }
        for lane in 0..self.next.len() {
            self.lose(lane, self.next[lane]..acknowledged(lane));
        }
        self.found
    }

    fn add_hole(&mut self, lane: usize, hole: Range<u64>) {
        if self.holes.len() >= MAX_HOLES {
            self.lose(lane, hole);
        } else if !hole.is_empty() {
            self.holes.insert((lane, hole.start), hole.end);
        }
    }

    fn lose(&mut self, lane: usize, numbers: Range<u64>) {
        if !numbers.is_empty() {
            let lanes = self.lanes;
            self.found.lost += numbers.end - numbers.start;
            self.found.note(|| format!("lost: {}", name(lanes, lane, numbers)));
        }
    }
}

fn name(lanes: Lanes, lane: usize, numbers: Range<u64>) -> String {
    let records = match numbers.end - numbers.start {
        1 => format!("record {}", numbers.start),
        _ => format!("records {} to {}", numbers.start, numbers.end - 1),
    };
    format!("{records} of producer {} in partition {}", lanes.producer(lane), lanes.partition(lane))
}
