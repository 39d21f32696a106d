use millrace_protocol::batch::{self, BatchBuilder, Stamp};
use millrace_protocol::{ErrorCode, LeaderEpoch};

use super::forgetting::{IDLE_MILLISECONDS, MAX_PRODUCERS, SWEEP_EVERY};
use super::*;
use crate::producers::tests::header;
use crate::transactions::MAX_UNSETTLED;

/// Producer, epoch and sequence.
type Sender = (i64, i16, i32);
/// A transaction's producer and first offset, then its marker's offset and whether that commits.
type Span = (i64, Offset, Option<(Offset, bool)>);

/// A ledger beside its log, in which each batch has one offset.
#[derive(Default)]
struct Log {
    batches: Vec<Vec<u8>>,
    ledger: Ledger,
    aborted: Vec<Aborted>,
    time: i64,
}

fn transactional((id, epoch, sequence): Sender) -> Vec<u8> {
    let mut builder = BatchBuilder::new().producer(id, epoch, sequence).transactional();
    builder.push(0, None, None, &[]);
    builder.finish().to_vec()
}

fn marker(producer_id: i64, producer_epoch: i16, coordinator_epoch: i32, commits: bool) -> Vec<u8> {
    Marker { producer_id, producer_epoch, coordinator_epoch, commits }.encode(0).to_vec()
}

fn view(batch: &[u8]) -> &BatchHeader {
    BatchHeader::view(batch).unwrap()
}

fn emptied(batch: &[u8]) -> Vec<u8> {
    batch::retain(batch, usize::MAX, |_| false).unwrap().unwrap()
}

impl Log {
    fn of(batches: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut log = Self::default();
        batches.into_iter().for_each(|batch| log.push(batch));
        log
    }

    fn end(&self) -> Offset {
        Offset(self.batches.len() as i64)
    }

    fn push(&mut self, mut batch: Vec<u8>) {
        let (base_offset, leader_epoch, max_timestamp) = (self.end(), LeaderEpoch(3), self.time);
        Stamp { base_offset, leader_epoch, max_timestamp, log_append_time: false }
            .apply(&mut batch);
        self.aborted.extend(self.ledger.apply(view(&batch), Marker::decode(&batch)));
        self.batches.push(batch);
    }

    fn cut(&mut self, end: Offset) {
        self.ledger.truncate(end);
        self.batches.truncate(end.0 as usize);
        self.aborted.retain(|aborted| aborted.marker < end);
    }

    fn admit(&self, sender: Sender) -> Result<Admission, ErrorCode> {
        self.ledger.admit(view(&transactional(sender))).map_err(SequenceError::code)
    }

    fn known(&self) -> Vec<LastWrite> {
        self.ledger.last_writes().collect()
    }

    fn ids(&self) -> Vec<i64> {
        self.ledger.last_writes().map(|last| last.producer_id).collect()
    }

    /// Found by looking through the log.
    fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::<Span>::new();
        for batch in &self.batches {
            let (id, offset) = (view(batch).producer_id(), view(batch).base_offset());
            let open = spans.iter_mut().find(|span| span.0 == id && span.2.is_none());
            match (open, Marker::decode(batch)) {
                (Some(span), Some(marker)) => span.2 = Some((offset, marker.commits)),
                (None, None) => spans.push((id, offset, None)),
                _ => {}
            }
        }
        spans
    }
}

#[test]
fn the_stored_form_is_fixed() {
    let mut ledger = Ledger::default();
    ledger.apply(&header((7, 1, 0), 2, 40, 50), None);
    let stored = [1, 1, 6, 80, 1, 14, 2, 1, 0, 2, 80, 100, 0];
    assert_eq!(ledger.encode(), stored);
    assert_eq!(Ledger::decode(&stored), Some((ledger, &[][..])));
    assert_eq!(Ledger::decode(&[3, 0, 0, 0]), None);
}

#[test]
fn transactions_follow_the_fixed_form_and_are_not_sent_with_it() {
    let log = Log::of([transactional((7, 1, 0)), marker(7, 2, 5, true), transactional((8, 0, 0))]);
    let plain = [1, 6, 0, 1, 16, 0, 1, 0, 0, 4, 0, 0];
    let (open, fences) = ([1, 16, 0, 4], [1, 14, 4, 10, 2, 0]);
    let unsettled = [1, 14, 2, 1, 0, 1, 2, 0, 0, 1, 2, 1, 0, 0, 0, 0];
    let stored = [&[2][..], &plain, &open, &fences, &unsettled, &[0, 0]].concat();
    assert_eq!(log.ledger.encode(), stored);
    let sent = bincode::serde::encode_to_vec(&log.ledger, bincode::config::standard());
    assert_eq!(sent.unwrap(), plain);
    (0..stored.len()).for_each(|length| assert_eq!(Ledger::decode(&stored[..length]), None));
    assert_eq!(Ledger::decode(&stored), Some((log.ledger, &[][..])));
}

#[test]
fn a_marker_fences_older_epochs_even_if_its_producer_wrote_nothing_here() {
    let log = Log::of([marker(1, 4, 9, false)]);
    assert_eq!(log.admit((1, 3, 0)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    for epoch in [4, 5] {
        assert_eq!(log.admit((1, epoch, 1)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(log.admit((1, epoch, 0)), Ok(Admission::Append));
    }
    let fence = (log.ledger.epoch_of(1), log.ledger.transactions.coordinator_epoch(1));
    assert_eq!((fence, log.aborted), ((Some(4), Some(9)), vec![]));
}

#[test]
fn sequences_go_on_after_a_marker_unless_it_has_a_new_epoch() {
    let log = Log::of([transactional((1, 0, 0)), marker(1, 0, 0, true)]);
    assert_eq!(log.admit((1, 0, 1)), Ok(Admission::Append));
    assert_eq!(log.admit((1, 0, 0)), Ok(Admission::Duplicate { base: Offset(0), timestamp: 0 }));

    let log = Log::of([transactional((1, 0, 0)), marker(1, 1, 0, true)]);
    assert_eq!(log.admit((1, 0, 1)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(log.admit((1, 1, 1)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(log.admit((1, 1, 0)), Ok(Admission::Append));
}

#[test]
fn a_plain_batch_cannot_join_an_open_transaction() {
    let (mut log, plain) = (Log::of([transactional((1, 0, 0))]), header((1, 0, 1), 1, 0, 0));
    let refusal = log.ledger.admit(&plain).map_err(SequenceError::code);
    assert_eq!(refusal, Err(ErrorCode::INVALID_TXN_STATE));
    log.push(marker(1, 0, 0, true));
    assert_eq!(log.ledger.admit(&plain), Ok(Admission::Append));
}

#[test]
fn a_cut_marker_gives_back_the_transaction_the_fence_and_the_sequences() {
    let mut log = Log::of([marker(1, 1, 3, true), transactional((1, 1, 0))]);
    let before = log.ledger.clone();
    log.push(marker(1, 2, 4, false));
    log.push(transactional((1, 2, 0)));
    log.cut(Offset(2));
    assert_eq!(log.ledger, before);

    log.push(marker(1, 2, 4, false));
    log.ledger.transactions.settle(Offset(2));
    assert_eq!([0, 1].map(|end| log.ledger.transactions.can_undo(Offset(end))), [false, true]);
}

#[test]
fn what_compaction_leaves_of_a_transaction_opens_nothing() {
    let log = Log::of([
        emptied(&transactional((1, 0, 0))),
        emptied(&transactional((2, 0, 0))),
        marker(2, 0, 5, false),
        batch::blank(Offset(0)..Offset(1), LeaderEpoch(3)),
        emptied(&marker(2, 1, 6, false)),
    ]);
    assert_eq!((log.ledger.transactions.stable(log.end()), &log.aborted), (log.end(), &vec![]));
    assert_eq!(log.admit((1, 0, 1)), Ok(Admission::Append));
    let fence = (log.ledger.epoch_of(2), log.ledger.transactions.coordinator_epoch(2));
    assert_eq!(fence, (Some(1), Some(5)));
}

#[test]
fn a_copy_needs_only_the_last_marker_of_a_producer_with_an_epoch_for_each_transaction() {
    let each = |epoch| [transactional((1, epoch, 0)), marker(1, epoch + 1, 0, true)];
    let mut log = Log::of((0..9).flat_map(each));
    log.ledger.transactions.settle(Offset(17));
    assert_eq!(BTreeSet::from_iter(log.ledger.batches()), [15, 16, 17].map(Offset).into());
    log.ledger.transactions.settle(log.end());
    assert_eq!(Vec::from_iter(log.ledger.batches()), [Offset(17)]);
}

#[test]
fn markers_that_are_settled_early_still_hold_the_stable_offset() {
    let mut log = Log::of([marker(2, 0, 0, true), transactional((1, 0, 0)), marker(1, 0, 0, true)]);
    log.ledger.transactions.settle(Offset(1));
    let again = marker(2, 0, 0, true);
    (0..MAX_UNSETTLED).for_each(|_| log.push(again.clone()));
    let transactions = &log.ledger.transactions;
    assert!(!transactions.can_undo(Offset(2)) && transactions.can_undo(Offset(3)));
    assert_eq!([2, 3].map(|watermark| transactions.stable(Offset(watermark)).0), [1, 3]);
}

/// A producer's next batch or marker, with at most five batches beyond the watermark.
fn next_batch(log: &Log, watermark: Offset, random: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let id = random.i64(0..4);
    let (epoch, sequence) = log.ledger.last_write(id).map_or((0, -1), |it| (it.epoch, it.sequence));
    if random.u8(..3) == 0 {
        let epoch = epoch + i16::from(id % 2 == 0 || random.u8(..8) == 0);
        return Some(marker(id, epoch, random.i32(0..9), random.bool()));
    }
    let uncommitted = log.batches[watermark.0 as usize..].iter();
    let in_flight = uncommitted.filter(|batch| view(batch).producer_id() == id).count();
    assert_eq!(log.admit((id, epoch, sequence + 1)), Ok(Admission::Append));
    (in_flight < 5).then(|| transactional((id, epoch, sequence + 1)))
}

#[test]
fn after_any_cuts_and_restarts_a_ledger_agrees_with_its_log_and_so_does_a_copy() {
    for seed in 0..100 {
        let (mut log, mut watermark) = (Log::default(), Offset(0));
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..150 {
            let later = Offset(random.i64(watermark.0..=log.end().0));
            match random.u8(..20) {
                0 | 1 => log.cut(later),
                2 | 3 => {
                    watermark = later;
                    log.ledger.transactions.settle(watermark);
                }
                4 => log.ledger = Ledger::decode(&log.ledger.encode()).unwrap().0,
                _ => {
                    next_batch(&log, watermark, &mut random).into_iter().for_each(|it| log.push(it))
                }
            }

            let (spans, fresh) = (log.spans(), Log::of(log.batches.clone()));
            assert_eq!(log.known(), fresh.known(), "seed {seed}");
            assert_eq!(log.ledger.producer_count(), log.known().len(), "seed {seed}");
            let at = later.min(log.end());
            let undecided = spans.iter().filter(|span| span.2.is_none_or(|(end, _)| end >= at));
            let stable = undecided.map(|span| span.1).fold(at, Offset::min);
            assert_eq!(log.ledger.transactions.stable(at), stable, "seed {seed}");
            let mut aborted =
                Vec::from_iter(spans.iter().filter_map(|&(producer_id, first, end)| {
                    let (marker, _) = end.filter(|(_, commits)| !commits)?;
                    Some(Aborted { producer_id, first, marker })
                }));
            aborted.sort_by_key(|aborted| aborted.marker);
            assert_eq!(log.aborted, aborted, "seed {seed}");
        }

        let base = random.usize(..=watermark.0 as usize);
        let (ledger, batches) =
            (log.ledger.before(Offset(base as i64)), log.batches[..base].into());
        let mut copy = Log { ledger, batches, ..Log::default() };
        log.batches[base..].iter().for_each(|batch| copy.push(batch.clone()));
        assert_eq!(copy.known(), log.known(), "seed {seed}");
    }
}

#[test]
fn idle_producers_are_forgotten_but_not_one_with_old_timestamps() {
    let mut ledger = Ledger::default();
    for id in 0..SWEEP_EVERY as i64 {
        let timestamp = if id < 10 || id == 20 { 0 } else { 2 * IDLE_MILLISECONDS };
        ledger.apply(&header((id, 0, 0), 1, id, timestamp), None);
    }
    assert!(!ledger.producers.lacks_start_of(&header((3, 0, 1), 1, 0, 0)));
    assert!(ledger.producers.ids().eq(10..SWEEP_EVERY as i64));
}

#[test]
fn idle_fences_are_forgotten_but_no_open_transaction() {
    let mut log = Log::of([0, 1, 2].map(|id| transactional((id, 0, 0))));
    log.push(marker(1, 0, 0, true));
    log.push(marker(3, 0, 0, true));
    log.time = 2 * IDLE_MILLISECONDS;
    log.push(marker(2, 0, 0, true));
    (4..SWEEP_EVERY as i64).for_each(|id| log.push(marker(id, 0, 0, true)));
    assert_eq!(log.ids()[..3], [0, 2, 4]);
    assert_eq!(log.admit((2, 0, 1)), Ok(Admission::Append));
    log.ledger.keep_latest(1);
    assert_eq!((log.ids(), log.ledger.producer_count()), (vec![0, SWEEP_EVERY as i64 - 1], 2));
}

#[test]
fn those_that_wrote_last_are_kept() {
    let mut ledger = Ledger::default();
    (0..10).for_each(|id| _ = ledger.apply(&header((id, 0, 0), 1, id, 0), None));
    ledger.apply(&header((0, 0, 1), 1, 10, 0), None);
    let stranger = header((20, 0, 1), 1, 0, 0);
    ledger.keep_latest(10);
    assert!(ledger.producer_count() == 10 && ledger.producers.lacks_start_of(&stranger));
    ledger.keep_latest(3);
    assert!(ledger.producers.ids().eq([0, 8, 9]) && !ledger.producers.lacks_start_of(&stranger));
}

#[test]
fn the_number_of_producers_is_bounded() {
    let mut ledger = Ledger::default();
    for id in 0..20_000 {
        let mut batch = marker(id, 0, 0, true);
        batch[..8].copy_from_slice(&id.to_be_bytes());
        match id % 4 {
            0 => ledger.apply(view(&batch), Marker::decode(&batch)),
            _ => ledger.apply(&header((id, 0, 0), 1, id, 0), None),
        };
    }
    assert!(ledger.last_writes().count() < MAX_PRODUCERS);
    assert_eq!([6000, 6001].map(|id| ledger.epoch_of(id)), [Some(0); 2]);
}
