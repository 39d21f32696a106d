//! The rows of `millrace log dump` that need no batch to be read.

use millrace_storage::LogState;
use millrace_storage::inspect::{LogView, Replica, SegmentView, Standing};
use serde_json::{Value, json};

use super::{Selection, about};

pub(super) const PARTITION_COLUMNS: &[&str] =
    &["topic", "partition", "replica", "start", "end", "segments", "bytes", "state"];
pub(super) const SEGMENT_COLUMNS: &[&str] =
    &["topic", "partition", "start", "end", "bytes", "max_timestamp", "compacted", "file"];

pub(super) fn partition<S: LogState>(replica: &Replica, log: &LogView<S>) -> Value {
    let state = match replica.standing {
        Standing::Deleted => "deleted",
        _ if log.is_offline => "offline",
        _ => "online",
    };
    let fields = json!({
        "start": log.start.0,
        "end": log.end().0,
        "segments": log.segments.iter().filter(|it| !it.offsets().is_empty()).count(),
        "bytes": log.segments.iter().map(SegmentView::bytes).sum::<u64>(),
        "generation": log.generation,
        "state": state,
    });
    about(Some(replica), fields)
}

pub(super) fn segment(selection: &Selection, replica: &Replica, segment: &SegmentView) -> Value {
    let fields = json!({
        "start": segment.offsets().start.0,
        "end": segment.offsets().end.0,
        "bytes": segment.bytes(),
        "max_timestamp": segment.max_timestamp(),
        "compacted": segment.is_compacted(),
        "file": selection.shorten(&segment.path),
    });
    about(Some(replica), fields)
}
