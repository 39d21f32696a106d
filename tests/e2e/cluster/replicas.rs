//! Comparing what brokers hold on disk.

use std::fs;
use std::path::{Path, PathBuf};

use millrace_protocol::batch;

use super::rig::Rig;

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

/// Sorted by content, since the replicas of one partition have different ids.
fn logs(data: &Path) -> Vec<Vec<u8>> {
    let mut logs = Vec::from_iter(entries(&data.join("replicas")).iter().map(|path| log(path)));
    logs.retain(|log| !log.is_empty());
    logs.sort();
    logs
}

/// Stops the brokers, each of which must hold the same bytes of the same `partitions`.
#[track_caller]
pub(super) fn check_identical(mut rig: Rig, partitions: usize) {
    rig.until_whole();
    let ids = Vec::from_iter(rig.brokers.keys().copied());
    ids.iter().for_each(|id| rig.brokers.remove(id).unwrap().stop());
    let held = Vec::from_iter(ids.iter().map(|id| logs(&rig.broker_data(*id))));
    let sizes = Vec::from_iter(held.iter().map(|logs| Vec::from_iter(logs.iter().map(Vec::len))));
    assert_eq!(held[0].len(), partitions, "{sizes:?}");
    assert!(held.iter().all(|logs| *logs == held[0]), "the replicas differ: {sizes:?}");
}
