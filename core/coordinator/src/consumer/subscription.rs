//! The topics that members subscribe to, worked out once for all that must get the same answer.

use std::collections::BTreeMap;

use millrace_metadata::{Cluster, ResourceType};

use super::ConsumerGroup;
use super::pattern::viewer;
use crate::records::ProfileValue;

/// The positions of the profiles that have the same topics, with one that stands for them. Hosts
/// set members apart only where an ACL names one, since each set costs a look-up for every match.
pub(crate) fn alike<'a>(
    profiles: impl Iterator<Item = &'a ProfileValue>,
    cluster: &Cluster,
) -> Vec<(&'a ProfileValue, Vec<usize>)> {
    let mut sets: Vec<(&ProfileValue, Vec<usize>)> = Vec::new();
    let mut places = BTreeMap::new();
    let mut goes_by_host: BTreeMap<&str, bool> = BTreeMap::new();
    for (at, profile) in profiles.enumerate() {
        let seen_as = viewer(profile).map(|(principal, host)| {
            let find_out = || cluster.has_host_acls(principal, ResourceType::Topic);
            let has_host_acls = *goes_by_host.entry(principal).or_insert_with(find_out);
            (principal, has_host_acls.then_some(host))
        });
        let key = (&profile.topics, &profile.pattern, seen_as);
        let place = *places.entry(key).or_insert_with(|| {
            sets.push((profile, Vec::new()));
            sets.len() - 1
        });
        sets[place].1.push(at);
    }
    sets
}

impl ConsumerGroup {
    /// Those that it names, and those that its pattern matches and it may describe.
    pub(super) fn topics_of<'a>(
        &'a self,
        profile: &'a ProfileValue,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = &'a str> {
        let pattern = profile.pattern.as_ref().and_then(|text| self.patterns.get(text));
        let matched = pattern.map(|it| it.topics_for(viewer(profile), cluster));
        profile.topics.iter().map(String::as_str).chain(matched.into_iter().flatten())
    }
}
