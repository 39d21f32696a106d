//! `millrace transaction open` and `abort-hanging`: transactions as partitions see them.

use std::collections::BTreeSet;

use clap::value_parser;
use millrace_client::{Admin, TopicPartition};
use serde_json::json;

use crate::cli::table::{Block, Format};
use crate::cli::{Failure, output, time};

#[derive(Debug, clap::Args)]
pub(super) struct Open {
    /// Only these topics
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only those that no coordinator will end
    #[arg(long)]
    hanging: bool,
}

impl Open {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let mut topics = BTreeSet::from_iter(self.topics);
        if topics.is_empty() {
            topics.extend(admin.list_topics().await?.into_iter().map(|topic| topic.name));
            // It holds no transactions, so nobody should need the right to read it.
            topics.remove("__transaction_state");
        }
        let (mut places, mut offline) = (Vec::new(), 0);
        for topic in &topics {
            for partition in admin.describe_topic(topic).await?.partitions {
                match partition.leader {
                    Some(_) => places.push(TopicPartition::new(topic.as_str(), partition.id)),
                    None => offline += 1,
                }
            }
        }
        if offline > 0 {
            output::note(format_args!("the list leaves out offline partitions: {offline}"));
        }
        let found = admin.open_transactions(places).await?.into_iter();
        let rows = found.filter(|open| open.is_hanging || !self.hanging).map(|open| {
            json!({
                "topic": &*open.partition.topic,
                "partition": open.partition.partition,
                "first_offset": open.first_offset,
                "producer": open.producer_id,
                "last_record": time::format(open.last_timestamp_ms),
                "transaction": open.id,
                "status": if open.is_hanging { "hanging" } else { "open" },
            })
        });
        let columns = [
            "topic",
            "partition",
            "first_offset",
            "producer",
            "last_record",
            "transaction",
            "status",
        ];
        format.print(&rows.collect(), |rows| [Block::table(rows, &columns)])
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  millrace transaction open --hanging
  millrace transaction abort-hanging orders -p 3 --first-offset 1200")]
pub(super) struct AbortHanging {
    topic: String,
    /// The partition that it hangs in
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: i32,
    /// Where it begins, as `millrace transaction open` shows
    #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    first_offset: i64,
}

impl AbortHanging {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let Self { topic, partition, first_offset } = self;
        let place = TopicPartition::new(topic.as_str(), partition);
        admin.abort_hanging_transaction(&place, first_offset).await?;
        let rows = json!([{
            "topic": topic,
            "partition": partition,
            "first_offset": first_offset,
            "result": "aborted",
        }]);
        let columns = ["topic", "partition", "first_offset", "result"];
        format.print(&rows, |rows| [Block::table(rows, &columns)])
    }
}
