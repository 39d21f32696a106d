//! `millrace consume`: prints the messages of topics, alone or as a member of a group.

mod member;
mod range;
mod render;
mod session;

use std::time::Duration;

use clap::builder::{
    NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser,
};
use millrace::values;
use millrace_client::{Assignor, Consumer, ConsumerConfig, Isolation, OffsetReset};

use super::stop::Stop;
use super::{Connect, Failure};
use member::Member;
use range::{Offsets, Range};
use render::Render;
use session::Session;

/// Each batch costs a write, and in a group a commit.
const BATCH_MESSAGES: usize = 10_000;
/// How long a last commit and leaving the group may take after a signal.
const FAREWELL: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  millrace consume greetings
  millrace consume logs -o -10 --follow
  millrace consume logs --since -2h --json
  millrace consume orders --group billing --follow
  millrace consume payments --isolation committed
  millrace consume photos -o -1 -D '' > cat.jpg")]
pub(crate) struct Command {
    #[command(flatten)]
    range: Range,
    /// Stop after this many messages
    #[arg(short = 'n', long, value_name = "N", value_parser = values::number::<u64>(1..=i64::MAX))]
    count: Option<u64>,
    /// Share the partitions with this group's other members, and commit what has been printed
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// How the group divides partitions
    #[arg(long, default_value = "range", value_parser = assignor(), requires = "group")]
    assignor: Assignor,
    /// Whether to print messages of open and aborted transactions, or only of committed ones
    #[arg(long, value_name = "LEVEL", default_value = "uncommitted", value_parser = isolation())]
    isolation: Isolation,
    /// Print each assignment of partitions on standard error
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    render: Render,
}

fn assignor() -> impl TypedValueParser<Value = Assignor> {
    let names =
        [PossibleValue::new("range"), PossibleValue::new("roundrobin").alias("round-robin")];
    PossibleValuesParser::new(names)
        .map(|name| if name == "range" { Assignor::Range } else { Assignor::RoundRobin })
}

/// Kafka's own names are taken too.
fn isolation() -> impl TypedValueParser<Value = Isolation> {
    let names = [
        PossibleValue::new("uncommitted").aliases(["read_uncommitted", "read-uncommitted"]),
        PossibleValue::new("committed").aliases(["read_committed", "read-committed"]),
    ];
    PossibleValuesParser::new(names).map(|name| match name.ends_with("uncommitted") {
        true => Isolation::Uncommitted,
        false => Isolation::Committed,
    })
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let range = &command.range;
    let config = ConsumerConfig::new().auto_commit(None).max_poll_records(BATCH_MESSAGES);
    let config = config.isolation(command.isolation);
    let config = match &command.group {
        Some(group) => {
            config.group(group).assignor(command.assignor).offset_reset(range.group_reset()?)
        }
        None => config.offset_reset(OffsetReset::Earliest),
    };
    let client = connect.client().await?;
    let mut consumer = Consumer::new(&client, config)?;
    let firsts = range.partitions(&client).await?;
    let partitions: Vec<_> = firsts.keys().cloned().collect();
    let end_offsets = consumer.end_offsets(&partitions).await?;
    let ends: Offsets = partitions.iter().cloned().zip(end_offsets).collect();

    let (stop, mut impatience) = (Stop::listen()?, Stop::listen()?);
    let member = match command.group {
        Some(_) => Some(Member::join(&mut consumer, range.topics(), command.verbose).await?),
        None => {
            range.assign(&client, &mut consumer, &firsts, &ends).await?;
            if command.verbose {
                member::announce(&partitions);
            }
            None
        }
    };
    let ends = (!range.follows()).then_some(ends);
    let session =
        Session { consumer, member, ends, left: command.count, render: &command.render, stop };
    let overdue = async {
        impatience.requested().await;
        let _ = tokio::time::timeout(FAREWELL, impatience.requested()).await;
    };
    tokio::select! {
        outcome = session.run() => outcome,
        () = overdue => Err(Failure::new("interrupted while waiting for the cluster")),
    }
}
