use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use millrace_metadata::{Cluster, ClusterId, Command};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError};
use tempfile::{TempDir, tempdir};

use super::stored::Seat;
use super::{LogStore, StateMachine, Store};
use crate::ObserverError;
use crate::raft::{Entry, LogId, Membership, Proposal, Types, Vote};

struct Builder;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let directory = tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        Ok((directory, store.log, store.machine))
    }
}

/// The clock is paused to skip the suite's sleeps.
#[tokio::test(start_paused = true)]
async fn openrafts_conformance_suite() {
    Suite::test_all(Builder).await.unwrap();
}

fn id(index: u64) -> LogId {
    LogId::new(Vote::new(2, 7).leader_id, index)
}

fn blank(index: u64) -> Entry {
    Entry { log_id: id(index), payload: EntryPayload::Blank }
}

async fn indexes(path: &Path) -> Result<Vec<u64>, ObserverError> {
    let entries = Store::open(path)?.log.try_get_log_entries(..).await.unwrap();
    Ok(entries.iter().map(|entry| entry.log_id.index).collect())
}

/// A log of three records with one entry each: its bytes, and where each record starts and ends.
async fn three_records(path: &Path) -> (Vec<u8>, Vec<usize>) {
    let mut log = Store::open(path).unwrap().log;
    let mut bounds = vec![log.file_length() as usize];
    for index in 0..3 {
        log.blocking_append([blank(index)]).await.unwrap();
        bounds.push(log.file_length() as usize);
    }
    (fs::read(path.join("log")).unwrap(), bounds)
}

/// Uses every kind of record. Entries 0 to 2 end in the snapshot, and 3 in the log.
async fn snapshot_and_log(path: &Path) {
    let Store { mut log, mut machine, .. } = Store::open(path).unwrap();
    let change = Cluster::default().apply(&Command::Found(ClusterId([9; 16]))).change.unwrap();
    let members = Membership::new(
        vec![[7].into()],
        std::collections::BTreeMap::from([(7, openraft::BasicNode::new("h:1"))]),
    );
    let members = EntryPayload::Membership(members.unwrap());
    let founding = EntryPayload::Normal(Proposal(vec![Arc::new(change)]));
    let entry = |index, payload: &EntryPayload<_, _, _>| Entry {
        log_id: id(index),
        payload: payload.clone(),
    };
    // The second founding is an outdated proposal, and is skipped.
    let applied = [entry(0, &members), entry(1, &founding), entry(2, &founding)];
    log.save_seat(Seat { cluster: ClusterId([9; 16]), node: 7 }).await.unwrap();
    log.save_vote(&Vote::new_committed(2, 7)).await.unwrap();
    log.blocking_append(applied.clone()).await.unwrap();
    log.blocking_append([blank(3)]).await.unwrap();
    machine
        .apply(futures_util::stream::iter(applied.map(|entry| Ok((entry, None)))))
        .await
        .unwrap();
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    log.purge(id(2)).await.unwrap();
    log.blocking_append([entry(4, &members), entry(5, &founding)]).await.unwrap();
    log.truncate_after(Some(id(3))).await.unwrap();
}

async fn check_snapshot_and_log(path: &Path) {
    assert_eq!(indexes(path).await.unwrap(), [3]);
    let Store { mut log, mut machine, .. } = Store::open(path).unwrap();
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(2, 7)));
    assert_eq!(log.purged(), Some(id(2)));
    assert_eq!(log.seat().map(|seat| (seat.cluster, seat.node)), Some((ClusterId([9; 16]), 7)));
    let (applied, members) = machine.applied_state().await.unwrap();
    assert_eq!((applied, *members.log_id()), (Some(id(2)), Some(id(0))));
    assert_eq!(members.membership().get_node(&7).unwrap().addr, "h:1");
    let cluster = machine.feed().cluster();
    assert_eq!((cluster.id(), cluster.version().0), (Some(ClusterId([9; 16])), 1));
}

#[tokio::test]
async fn every_kind_of_record_survives_reopening() {
    let directory = tempdir().unwrap();
    snapshot_and_log(directory.path()).await;
    fs::write(directory.path().join("log.new"), "an unfinished replacement").unwrap();
    check_snapshot_and_log(directory.path()).await;
}

/// These files were written by `snapshot_and_log`, and must never be regenerated.
#[tokio::test]
async fn format_1_still_opens_and_is_replaced_at_the_first_write() {
    let directory = tempdir().unwrap();
    for name in ["log", "snapshot"] {
        let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/format-1").join(name);
        fs::copy(pinned, directory.path().join(name)).unwrap();
    }
    check_snapshot_and_log(directory.path()).await;
    let file = directory.path().join("log");
    assert_eq!(fs::read(&file).unwrap()[8], 1);

    let mut log = Store::open(directory.path()).unwrap().log;
    log.blocking_append([blank(4)]).await.unwrap();
    log.blocking_append([blank(5)]).await.unwrap();
    drop(log);
    assert_eq!(indexes(directory.path()).await.unwrap(), [3, 4, 5]);
    assert_eq!(fs::read(&file).unwrap()[8], 3);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn a_tail_torn_at_any_length_is_cut_and_the_log_goes_on() {
    let directory = tempdir().unwrap();
    let (path, file) = (directory.path(), directory.path().join("log"));
    let (bytes, bounds) = three_records(path).await;
    for length in bounds[0]..bytes.len() {
        let whole = bounds[1..].iter().filter(|&&end| end <= length).count();
        // A file's size can reach the disk before its bytes do.
        let mut padded = bytes[..length].to_vec();
        padded.resize(bounds[whole + 1], 0xee);
        for torn in [&bytes[..length], &padded] {
            if torn == &bytes[..bounds[whole + 1]] {
                continue;
            }
            fs::write(&file, torn).unwrap();
            let mut log = Store::open(path).unwrap().log;
            assert_eq!(fs::read(&file).unwrap(), bytes[..bounds[whole]]);
            log.blocking_append([blank(whole as u64)]).await.unwrap();
            drop(log);
            assert_eq!(indexes(path).await.unwrap(), Vec::from_iter(0..=whole as u64));
        }
    }
}

#[tokio::test]
async fn damage_before_the_last_record_is_refused_and_left_alone() {
    let directory = tempdir().unwrap();
    let (path, file) = (directory.path(), directory.path().join("log"));
    let (bytes, bounds) = three_records(path).await;
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        fs::write(&file, &damaged).unwrap();
        match indexes(path).await {
            Ok(indexes) if at >= bounds[2] => assert_eq!(indexes, [0, 1]),
            Err(ObserverError::NewerFormat { .. }) if (8..12).contains(&at) => {}
            Err(ObserverError::Damaged { .. }) if at < bounds[2] => {
                assert_eq!(fs::read(&file).unwrap(), damaged);
            }
            other => panic!("byte {at}: {other:?}"),
        }
    }
}

#[tokio::test]
async fn a_directory_with_parts_lost_is_refused() {
    type Loss = fn(&Path);
    let remove: Loss = |file| fs::remove_file(file).unwrap();
    let shorten: Loss = |file| fs::write(file, &fs::read(file).unwrap()[..50]).unwrap();
    let cases = [
        ("log", remove, "log is missing"),
        ("snapshot", remove, "snapshot is missing"),
        ("log", shorten, "log is damaged"),
        ("snapshot", shorten, "snapshot is damaged"),
    ];
    for (name, loss, expected) in cases {
        let directory = tempdir().unwrap();
        snapshot_and_log(directory.path()).await;
        loss(&directory.path().join(name));
        let error = indexes(directory.path()).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_directory_has_one_owner_and_one_node_id() {
    let (directory, other) = (tempdir().unwrap(), tempdir().unwrap());
    let path = directory.path().join("new/observer");
    let store = Store::open(&path).unwrap();
    assert!(matches!(Store::open(&path), Err(ObserverError::Locked(_))));
    let node_id = store.node_id;
    drop(store);
    assert_eq!(Store::open(&path).unwrap().node_id, node_id);
    assert_ne!(Store::open(other.path()).unwrap().node_id, node_id);
}
