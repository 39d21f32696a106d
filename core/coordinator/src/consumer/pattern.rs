//! A subscription by regular expression, and the topics that it matches.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_metadata::{Caller, Cluster, Operation, ResourceType};
use regex_lite::Regex;

use crate::limits::{COMPILED_PATTERN_BYTES, ENTRY_OVERHEAD_BYTES};
use crate::records::ProfileValue;
use crate::{GroupError, TopicChanges, pattern};

/// A member's principal and host, if ACLs limit what its pattern matches.
pub(super) type Viewer<'a> = Option<(&'a str, &'a str)>;

pub(super) fn viewer(profile: &ProfileValue) -> Viewer<'_> {
    Some((profile.principal.as_deref()?, &profile.client_host))
}

#[derive(Debug)]
pub(super) struct Pattern {
    regex: Regex,
    topics: BTreeSet<Arc<str>>,
}

impl Pattern {
    /// It has to match a whole name.
    pub(super) fn new(text: &str, cluster: &Cluster) -> Result<Self, GroupError> {
        let regex = pattern::compile(text, "subscription")?;
        let names = cluster.topics_unsorted().map(|topic| &topic.name);
        let topics = names.filter(|name| regex.is_match(name)).cloned().collect();
        Ok(Self { regex, topics })
    }

    pub(super) fn bytes(&self) -> usize {
        COMPILED_PATTERN_BYTES + self.topics.len() * ENTRY_OVERHEAD_BYTES
    }

    pub(super) fn topics_for<'a>(
        &'a self,
        viewer: Viewer<'a>,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = &'a str> {
        let caller = viewer.map(|(principal, host)| Caller {
            principal,
            address: host.trim_start_matches('/').parse().ok(),
        });
        self.topics.iter().map(|name| &**name).filter(move |name| {
            caller
                .is_none_or(|it| cluster.allows(it, Operation::Describe, ResourceType::Topic, name))
        })
    }

    pub(super) fn matches_any(&self, changes: &TopicChanges) -> bool {
        changes.names.iter().any(|name| self.regex.is_match(name))
    }

    pub(super) fn handle_topics(&mut self, changes: &TopicChanges, cluster: &Cluster) {
        for name in &changes.names {
            if cluster.topic(name).is_some() && self.regex.is_match(name) {
                self.topics.insert(name.clone());
            } else {
                self.topics.remove(name);
            }
        }
    }
}
