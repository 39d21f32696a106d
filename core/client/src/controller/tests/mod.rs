mod ledger;
mod records;
mod simulation;
mod spread;
mod task;
mod terms;
mod world;

use std::collections::BTreeSet;

use super::records::{Member, Session};

fn names(names: &str) -> BTreeSet<String> {
    names.split_whitespace().map(Into::into).collect()
}

/// In its first session, with a lease of two seconds.
fn member(name: &str, process: &str) -> Member {
    let session = Session { process: process.into(), number: 0 };
    Member { name: name.into(), session, lease_ms: 2_000 }
}
