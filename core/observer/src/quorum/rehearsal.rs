//! For fuzzing: what an observer does with its private messages before anything acts on them.
//!
//! Each function takes a frame's body, and gives the frame that would carry what it understood.

use millrace_metadata::message::Message;

use super::message::{Answer, Call, Envelope};
use crate::operator::{Line, Progress};
use crate::raft;

/// Entries and snapshots go through openraft's types.
pub fn peer_call(body: &[u8]) -> Option<Vec<u8>> {
    let envelope = Envelope::decode(body).ok()?;
    let call = match envelope.call {
        Call::Append { vote, previous, entries, committed } => {
            let entries = entries.into_iter().map(|it| raft::Entry::from(it).into()).collect();
            Call::Append { vote, previous, entries, committed }
        }
        Call::Snapshot { vote, snapshot } => {
            Call::Snapshot { vote, snapshot: (&snapshot.restore().ok()?).into() }
        }
        other => other,
    };
    Envelope { call, ..envelope }.encode().ok()
}

pub fn peer_answer(body: &[u8]) -> Option<Vec<u8>> {
    Answer::decode(body).ok()?.encode().ok()
}

pub fn console_line(body: &[u8]) -> Option<Vec<u8>> {
    Line::decode(body).ok()?.encode().ok()
}

/// An answer is also laid out, as text and as JSON.
pub fn console_progress(body: &[u8]) -> Option<Vec<u8>> {
    let progress = Progress::decode(body).ok()?;
    if let Progress::Answer(answer) = &progress {
        std::hint::black_box((answer.to_string(), answer.to_json()));
    }
    progress.encode().ok()
}
