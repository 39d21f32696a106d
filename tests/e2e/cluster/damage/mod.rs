//! Flipping bits in, shortening and deleting each kind of file. docs/damage.md has the outcomes.

mod observers;
mod replicated;
mod standalone;

use std::fs;
use std::path::{Path, PathBuf};

use millrace_protocol::ErrorCode;

use crate::client::Client;

/// Three records to a segment, so two are sealed and one is active.
const SEGMENTS: (&str, &str) = ("internal.segment.bytes", "70000");
/// The records are dated 1970.
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");
const SCRUBBING: &[&str] = &["--scrub-interval", "200ms", "--scrub-rate", "8MiB"];

fn records() -> Vec<Vec<u8>> {
    (0..9).map(|number| vec![number + 1; 20_000]).collect()
}

fn fill(client: &mut Client, topic: &str) {
    for value in records() {
        assert_eq!(client.produce_as_leader(topic, &value).0, ErrorCode::NONE);
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(found.map(|entry| entry.path()));
    paths.sort();
    paths
}

fn of_kind(directory: &Path, kind: &str) -> Vec<PathBuf> {
    entries(directory).into_iter().filter(|path| path.extension() == Some(kind.as_ref())).collect()
}

fn segment(replica: &Path, base: u8) -> PathBuf {
    replica.join(format!("{base:020}.log"))
}

#[derive(Clone, Copy, Debug)]
enum Harm {
    Flip(usize),
    Shorten(u64),
    Delete,
}

impl Harm {
    /// In place, so that a process which holds the file open sees it.
    #[track_caller]
    fn inflict(self, path: &Path) {
        use std::os::unix::fs::FileExt;
        let open = || fs::File::options().write(true).open(path).unwrap();
        match self {
            Self::Flip(at) => {
                open().write_all_at(&[fs::read(path).unwrap()[at] ^ 1], at as u64).unwrap();
            }
            Self::Shorten(size) => open().set_len(size).unwrap(),
            Self::Delete if path.is_dir() => {
                // A running broker may be adding a file.
                crate::process::until("it is gone", || fs::remove_dir_all(path).ok());
            }
            Self::Delete => fs::remove_file(path).unwrap(),
        }
    }
}
