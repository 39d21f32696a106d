//! Whole runs against the mock cluster.

use std::thread;
use std::time::Duration;

use super::mock::{Fault, Mock};
use crate::{Acks, Compression, Control, Error, ErrorCode, Options, Preset, Report, run, run_with};

const RECORDS: u64 = 1000;

fn options(mock: &Mock) -> Options {
    Options {
        partitions: Some(6),
        producers: 2,
        consumers: 2,
        record_size: 100,
        batch_records: Some(5),
        partitions_per_request: 2,
        records: Some(RECORDS),
        keys: 3,
        verify: true,
        quiet: true,
        ..Options::new(&mock.address())
    }
}

fn mock(brokers: i32, faults: &[(usize, Fault)]) -> Mock {
    let mock = Mock::start(brokers);
    mock.state().faults.extend(faults.iter().copied());
    mock
}

#[track_caller]
fn check_sound(options: &Options) -> Report {
    let report = run(options).unwrap();
    assert_eq!(report.acknowledged, RECORDS);
    assert_eq!(report.verification.as_ref().unwrap().read, RECORDS);
    report
}

#[track_caller]
fn check_caught(fault: Fault, lost_duplicated_reordered_corrupted: [u64; 4]) {
    let mock = mock(1, &[(100, fault)]);
    let timeout = Duration::from_secs(3);
    let options = Options { partitions: Some(1), producers: 1, timeout, ..options(&mock) };
    let Err(Error::Unverified(report)) = run(&options) else { panic!("{fault:?} went unnoticed") };
    let found = report.verification.unwrap();
    let counts = [found.lost, found.duplicated, found.reordered, found.corrupted];
    assert_eq!(counts, lost_duplicated_reordered_corrupted, "{found}");
}

#[test]
fn every_codec_verifies_over_several_leaders_and_earlier_runs() {
    let mock = mock(3, &[]);
    for compression in Compression::ALL {
        let report = check_sound(&Options { compression, ..options(&mock) });
        assert_eq!((report.produced.records, report.consumed.records), (RECORDS, RECORDS));
        assert_eq!(report.end_to_end.unwrap().samples, RECORDS);
        assert_eq!((report.resent_batches, report.broken_connections), (0, 0));
    }
    let drained =
        run(&Options { producers: 0, records: None, verify: false, ..options(&mock) }).unwrap();
    assert_eq!(drained.consumed.records, 5 * RECORDS);
    assert!(drained.fetch.is_some() && drained.end_to_end.is_none());
}

#[test]
fn sessions_are_used_only_where_offered() {
    for offered in [true, false] {
        let mock = mock(1, &[]);
        mock.state().offers_sessions = offered;
        check_sound(&Options { rate: Some(5000), ..options(&mock) });
        assert_eq!(mock.state().incremental_fetches > 0, offered);
    }
}

#[test]
fn the_warm_up_is_verified_and_not_measured() {
    let mock = mock(1, &[]);
    let warm_up = Duration::from_millis(50);
    let report = check_sound(&Options { rate: Some(5000), warm_up, ..options(&mock) });
    assert_eq!((report.produce.unwrap().samples, report.consumed.records), (750, 750));
}

#[test]
fn without_consumers_verification_reads_back_and_the_topic_can_go() {
    let mock = mock(2, &[]);
    let report = check_sound(&Options { consumers: 0, delete_topic: true, ..options(&mock) });
    assert!(report.fetch.is_none() && !mock.state().topic_exists);
}

#[test]
fn acks_0_has_no_produce_latency() {
    let mock = mock(2, &[]);
    let report = run(&Options { acks: Acks::None, verify: false, ..options(&mock) }).unwrap();
    assert!(report.produced.records == RECORDS && report.produce.is_none());
}

#[test]
fn broken_connections_and_retriable_errors_are_ridden_through() {
    let faults = [
        (0, Fault::Refuse(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
        (30, Fault::HangUp),
        (60, Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS)),
        (90, Fault::StoreAndRefuse(ErrorCode::REQUEST_TIMED_OUT)),
        (150, Fault::HangUp),
    ];
    let mock = mock(2, &faults);
    let report = check_sound(&options(&mock));
    assert!(report.resent_batches >= 5 && report.broken_connections >= 1);
}

#[test]
fn a_watcher_is_told_of_each_disturbance() {
    let refusal = [(30, Fault::Refuse(ErrorCode::NOT_ENOUGH_REPLICAS))];
    for (faults, disturbances) in [([].as_slice(), 0), (&refusal, 1)] {
        let (mock, control) = (mock(1, faults), Control::new());
        run_with(&Options { partitions: Some(1), producers: 1, ..options(&mock) }, &control)
            .unwrap();
        assert_eq!(control.disturbances(), disturbances);
    }
}

#[test]
fn a_frozen_leader_is_left_for_its_successor() {
    let mock = mock(3, &[(50, Fault::Freeze)]);
    assert_eq!(check_sound(&options(&mock)).leader_changes, 2);
}

#[test]
fn a_lost_batch_is_caught() {
    check_caught(Fault::Lose, [5, 0, 0, 0]);
}

#[test]
fn a_batch_that_vanishes_in_a_restart_is_caught() {
    check_caught(Fault::ForgetFirst, [5, 0, 0, 0]);
}

#[test]
fn duplicated_reordered_and_changed_records_are_caught() {
    check_caught(Fault::Duplicate, [0, 5, 0, 0]);
    check_caught(Fault::Delay, [0, 0, 5, 0]);
    check_caught(Fault::Corrupt, [1, 0, 0, 1]);
}

#[test]
fn a_named_workload_counts_what_is_stored_and_deletes_its_topic() {
    let named = |mock: &Mock, preset| {
        let duration = Some(Duration::from_millis(100));
        run(&Options {
            workload: Some(preset),
            duration,
            quiet: true,
            ..Options::new(&mock.address())
        })
    };
    for (preset, partitions) in [(Preset::Ping, 1), (Preset::Tiny, 16), (Preset::Keyed, 288)] {
        let mock = mock(1, &[]);
        let report = named(&mock, preset).unwrap();
        assert_eq!((report.partitions, mock.state().topic_exists), (partitions, false));
        assert_eq!(report.end_to_end.is_some(), preset == Preset::Ping && report.acknowledged > 0);
    }
    let mock = mock(1, &[(3, Fault::Lose)]);
    let load = Preset::Tiny.shape(&Options { verify: false, ..options(&mock) });
    let error = run(&load).unwrap_err();
    assert!(matches!(error, Error::Miscounted { acknowledged: RECORDS, stored: 999 }), "{error}");
}

#[test]
fn a_lasting_refusal_ends_the_run() {
    let mock = mock(1, &[(3, Fault::Refuse(ErrorCode::MESSAGE_TOO_LARGE))]);
    let error = run(&options(&mock)).unwrap_err();
    assert!(matches!(error, Error::Refused { code: ErrorCode::MESSAGE_TOO_LARGE, .. }), "{error}");
    let error = run(&Options { partitions: Some(7), ..options(&mock) }).unwrap_err();
    assert!(error.to_string().contains("exists with 6 partitions, not 7"), "{error}");
}

#[test]
fn a_cluster_that_never_answers_again_ends_the_run() {
    let mock = mock(1, &[(50, Fault::Freeze)]);
    let error = run(&Options { timeout: Duration::from_secs(2), ..options(&mock) }).unwrap_err();
    assert!(matches!(error, Error::Stalled { doing: "producing", .. }), "{error}");
}

#[test]
fn another_thread_can_watch_and_stop_a_run() {
    let (mock, control) = (mock(1, &[]), Control::new());
    let options = Options { records: Some(u64::MAX), rate: Some(5000), ..options(&mock) };
    let report = thread::scope(|scope| {
        let load = scope.spawn(|| run_with(&options, &control));
        while control.acknowledged() < 100 && !load.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        control.stop();
        load.join().unwrap().unwrap()
    });
    assert!(report.acknowledged >= 100);
    assert_eq!(report.acknowledged, control.acknowledged());
    assert_eq!(report.verification.unwrap().read, report.acknowledged);
}
