//! `millrace transaction list` and `describe`.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use millrace::values;
use millrace_client::{Admin, TransactionFilter};
use serde_json::json;

use crate::cli::table::{Block, Format};
use crate::cli::{Failure, time};

const STATES: [&str; 6] =
    ["Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort"];

#[derive(Debug, clap::Args)]
pub(super) struct List {
    /// Only those in these states
    #[arg(short, long = "state", value_name = "STATE,...", value_delimiter = ',')]
    #[arg(ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(STATES).map(as_kafka_spells))]
    states: Vec<String>,
    /// Only those whose transaction has been open for longer than this, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    longer_than: Option<Duration>,
}

fn as_kafka_spells(given: String) -> String {
    STATES.into_iter().find(|state| state.eq_ignore_ascii_case(&given)).map_or(given, Into::into)
}

impl List {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let filter = TransactionFilter::new();
        let filter = self.states.into_iter().fold(filter, TransactionFilter::state);
        let filter = self.longer_than.into_iter().fold(filter, TransactionFilter::longer_than);
        let rows = admin.list_transactions(filter).await?.into_iter().map(|row| {
            json!({
                "transaction": row.id,
                "state": row.state,
                "producer": row.producer_id,
                "coordinator": row.coordinator,
            })
        });
        let columns = ["transaction", "state", "producer", "coordinator"];
        format.print(&rows.collect(), |rows| [Block::table(rows, &columns)])
    }
}

pub(super) async fn describe(admin: &Admin, id: &str, format: Format) -> Result<(), Failure> {
    let found = admin.describe_transaction(id).await?;
    let mut partitions = BTreeMap::<&str, Vec<i32>>::new();
    for place in &found.partitions {
        partitions.entry(&place.topic).or_default().push(place.partition);
    }
    let started = found.started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let description = json!({
        "transaction": found.id,
        "state": found.state,
        "producer": found.producer_id,
        "epoch": found.producer_epoch,
        "coordinator": found.coordinator,
        "timeout_ms": found.timeout.as_millis() as u64,
        "started": started.map(|since| time::format(since.as_millis() as i64)),
        "partitions": partitions,
    });
    let fields = [
        "transaction",
        "state",
        "producer",
        "epoch",
        "coordinator",
        "timeout_ms",
        "started",
        "partitions",
    ];
    format.print(&description, |shown| [Block::fields(shown, &fields)])
}
