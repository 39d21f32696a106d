//! The tables of groups and of their offsets, with the longest lag first.

use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::query::Query;
use crate::console::{Groups, escape};

/// The characters of a group's id that are shown. A client may choose 32,767.
const SHOWN: usize = 200;

pub(super) fn list(groups: &Groups, query: &Query) -> Value {
    let wanted = groups.iter().filter(|group| query.matches(&group.id));
    let mut rows = Vec::from_iter(wanted.map(|group| (groups.total_lag(group), group)));
    rows.sort_by_key(|&(lag, _)| Reverse(lag));
    let mut slice = query.slice(&rows, |(lag, group)| {
        json!({
            "key": key(&group.id),
            "name": shown(&group.id),
            "state": group.state,
            "members": group.members,
            "lag": lag,
        })
    });
    slice["warnings"] = groups.warnings().collect();
    slice
}

/// A group that does not exist has none.
pub(super) fn offsets(groups: &Groups, query: &Query) -> Value {
    let group = groups.iter().find(|group| key(&group.id) == query.subject);
    let offsets = group.iter().flat_map(|group| &group.offsets);
    let mut rows = Vec::from_iter(offsets.map(|each| (groups.lag(each), each)));
    rows.sort_unstable_by_key(|&(lag, each)| (Reverse(lag), &each.topic, each.partition));
    query.slice(&rows, |(lag, each)| {
        json!({
            "partition": format!("{}/{}", each.topic, each.partition),
            "offset": each.offset,
            "log_end": groups.log_end(each),
            "lag": lag,
        })
    })
}

/// Stands for an id, which may be too long for a URL.
fn key(id: &str) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
}

/// As the console shows it, so that no character is invisible or turns the text around.
pub(super) fn shown(id: &str) -> String {
    match id.char_indices().nth(SHOWN) {
        Some((end, _)) => escape(&id[..end]) + "…",
        None => escape(id),
    }
}
