//! Comparing what brokers hold on disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use millrace_protocol::batch;

use super::rig::Rig;
use crate::process::until;

fn entries(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()));
    paths.sort();
    paths
}

/// A replica's batches end to end, without the zeros that pad its segments.
fn log(replica: &Path) -> Vec<u8> {
    let mut log = Vec::new();
    for path in entries(replica).iter().filter(|path| path.extension() == Some("log".as_ref())) {
        let segment = fs::read(path).unwrap();
        let mut rest = segment.as_slice();
        while let Ok(header) = batch::verify(rest) {
            log.extend(rest.split_off(..header.size()).unwrap());
        }
        assert!(rest.iter().all(|byte| *byte == 0), "{} ends in damage", path.display());
    }
    log
}

fn logs(data: &Path) -> Vec<Vec<u8>> {
    let mut logs = Vec::from_iter(entries(&data.join("replicas")).iter().map(|path| log(path)));
    logs.retain(|log| !log.is_empty());
    logs
}

/// Stops the brokers. Three of them must hold the same bytes of each of `partitions`.
#[track_caller]
pub(crate) fn check_identical(mut rig: Rig, partitions: usize) {
    // The files are compared at rest, with no copy half made or half removed.
    rig.until_whole();
    rig.console().run("BALANCE PAUSE");
    let all = rig.until_whole();
    let ids = Vec::from_iter(rig.brokers.keys().copied());
    until("the replicas that moved away are removed", || {
        let held = |id| entries(&rig.broker_data(id).join("replicas")).len();
        ids.iter().all(|id| held(*id) <= all.count(*id, "replicas")).then_some(())
    });
    // A standalone broker goes last, since the others hand over through its observer.
    ids.iter().rev().for_each(|id| rig.brokers.remove(id).unwrap().stop());

    // By content, since the replicas of one partition have different ids.
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for id in ids {
        logs(&rig.broker_data(id))
            .into_iter()
            .for_each(|log| holders.entry(log).or_default().push(id));
    }
    let sizes = Vec::from_iter(holders.iter().map(|(log, ids)| (log.len(), ids)));
    let is_thrice = |ids: &Vec<usize>| matches!(ids[..], [a, b, c] if a < b && b < c);
    assert!(holders.values().all(is_thrice), "the replicas differ: {sizes:?}");
    assert_eq!(holders.len(), partitions, "{sizes:?}");
}
