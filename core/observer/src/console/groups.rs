//! Groups and their lag. Only brokers know these, so every live one is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use millrace_metadata::message::{GroupOffset, GroupReport};
use millrace_metadata::{BrokerId, Cluster, OFFSETS_TOPIC, ReplicaId};
use tokio::time::timeout;

use super::answer::{Cell, escape};
use super::execute::counted;
use super::grammar::suggestion;
use super::{Answer, Host};

/// A frozen broker still accepts connections, and must not hold up a listing.
const DEADLINE: Duration = Duration::from_secs(2);

/// What the brokers said.
pub(crate) struct Groups {
    cluster: Cluster,
    /// Each with its coordinator.
    groups: BTreeMap<String, (BrokerId, GroupReport)>,
    watermarks: BTreeMap<ReplicaId, i64>,
    /// The brokers that did not answer, and why.
    silent: Vec<(BrokerId, String)>,
}

impl Groups {
    pub(crate) async fn gather(host: &impl Host, cluster: &Cluster) -> Self {
        let (groups, watermarks, silent) = Default::default();
        let mut this = Self { cluster: cluster.clone(), groups, watermarks, silent };
        let Some(offsets) = cluster.topic(OFFSETS_TOPIC) else { return this };
        let leaders: BTreeSet<_> = (cluster.topics_unsorted().flat_map(|topic| topic.partitions()))
            .filter_map(|partition| partition.leader)
            .collect();
        let ask = async |broker: BrokerId| match cluster.is_alive(broker) {
            true => (timeout(DEADLINE, host.report(broker)).await)
                .unwrap_or_else(|_| Err(format!("it did not answer within {DEADLINE:?}"))),
            false => Err("it is down".into()),
        };
        let reports = join_all(leaders.iter().copied().map(&ask)).await;
        for (&broker, report) in leaders.iter().zip(reports) {
            let report = match report {
                Ok(report) => report,
                Err(problem) => {
                    this.silent.push((broker, problem));
                    continue;
                }
            };
            this.watermarks.extend(report.watermarks);
            for group in report.groups {
                // A deposed coordinator may not know it yet.
                if offsets.partition(group.home).is_some_and(|home| home.leader == Some(broker)) {
                    this.groups.insert(group.id.clone(), (broker, group));
                }
            }
        }
        this
    }

    /// In order of id.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &GroupReport> {
        self.groups.values().map(|(_, group)| group)
    }

    pub(super) fn all(&self, answer: Answer) -> Answer {
        self.warn(self.table(answer, self.groups.values()))
    }

    /// By its id as it is shown, or else as it is.
    pub(super) fn one(&self, name: &str) -> Option<Answer> {
        let shown = self.groups.iter().find(|(id, _)| escape(id) == name).map(|(_, found)| found);
        let found @ (_, group) = shown.or_else(|| self.groups.get(name))?;
        let rows = group.offsets.iter().map(|each| {
            let [end, lag] = [self.log_end(each), self.lag(each)].map(Cell::measured);
            let partition = Cell::Text(format!("{}/{}", each.topic, each.partition));
            [partition, Cell::Number(each.offset), end, lag]
        });
        let answer = self.table(Answer::default(), [found]);
        Some(self.warn(answer.table("offsets", ["partition", "offset", "log_end", "lag"], rows)))
    }

    /// The answer when no group, nor any of the `others`, is called `name`.
    pub(super) fn miss<'b>(
        &self,
        problem: &str,
        name: &str,
        others: impl IntoIterator<Item = &'b str>,
    ) -> Answer {
        // Comparing takes the product of the lengths, and clients choose those of ids.
        let near = self.groups.keys().filter(|id| id.len() <= 2 * name.len() + 3);
        let mut known: Vec<_> = near.map(|id| escape(id)).collect();
        known.extend(others.into_iter().map(String::from));
        let advice = suggestion(name, known.iter().map(String::as_str));
        let advice = advice.as_deref().unwrap_or(": LIST ALL shows what there is");
        self.warn(Answer::default()).failing(format!("{problem} {name:?}{advice}"))
    }

    fn table<'b>(
        &self,
        answer: Answer,
        groups: impl IntoIterator<Item = &'b (BrokerId, GroupReport)>,
    ) -> Answer {
        let rows = groups.into_iter().map(|(coordinator, group)| {
            [
                Cell::Foreign(group.id.clone()),
                Cell::text(&group.group_type),
                Cell::text(&group.state),
                Cell::Number(group.members.into()),
                Cell::Number(coordinator.0.into()),
                Cell::measured(self.total_lag(group)),
            ]
        });
        answer.table("groups", ["id", "type", "state", "members", "coordinator", "lag"], rows)
    }

    /// As far as a consumer can read.
    pub(crate) fn log_end(&self, of: &GroupOffset) -> Option<i64> {
        let partition = self.cluster.topic(&of.topic)?.partition(of.partition)?;
        self.watermarks.get(&partition.replica_on(partition.leader?)?.id).copied()
    }

    /// Brokers answer at different moments, so an offset may be past the end that was reported.
    pub(crate) fn lag(&self, of: &GroupOffset) -> Option<i64> {
        Some((self.log_end(of)? - of.offset.max(0)).max(0))
    }

    pub(crate) fn total_lag(&self, group: &GroupReport) -> Option<i64> {
        group.offsets.iter().try_fold(0, |sum: i64, each| Some(sum.saturating_add(self.lag(each)?)))
    }

    /// What is missing, and why.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let silent = self.silent.iter().map(|(broker, problem)| {
            format!("Warning: the groups and log ends of broker {broker} are unknown: {problem}.")
        });
        let homes = self.cluster.topic(OFFSETS_TOPIC).map_or(&[][..], |topic| topic.partitions());
        let offline = homes.iter().filter(|home| home.leader.is_none()).count();
        silent.chain((offline > 0).then(|| {
            let offline = counted(offline, "partition");
            format!("Warning: groups may be missing, with {offline} of {OFFSETS_TOPIC} offline.")
        }))
    }

    fn warn(&self, answer: Answer) -> Answer {
        self.warnings().fold(answer, |answer, warning| answer.note(warning))
    }
}
