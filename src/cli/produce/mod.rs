//! `millrace produce`: sends files or standard input to a topic.
//!
//! Three stages run at once, with a bounded queue between each: reading, handing records to the
//! producer, and collecting their acknowledgements in the input's order.

mod input;
mod shape;
mod tally;
mod text;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueHint;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use millrace_client::{Acks, Compression, Delivery, ErrorKind, Producer, ProducerConfig};
use tokio::sync::mpsc;

use super::stop::Stop;
use super::{Connect, Failure, output};
use input::{Chunk, Inputs, Place};
use shape::Shape;
use tally::Tally;

/// With this many messages unacknowledged, reading pauses. The producer bounds their bytes.
const IN_FLIGHT: usize = 1 << 16;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  echo hello | millrace produce greetings
  millrace produce prices prices.tsv -K '\\t'
  millrace produce photos --whole -k cat cat.jpg
  millrace consume old --json | millrace produce new --json")]
pub(crate) struct Command {
    /// Where to send; the broker may create it
    #[arg(value_hint = ValueHint::Other)]
    topic: Arc<str>,
    /// What to send, a message for each line [default: standard input, which - also names]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to compress batches
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none")]
    #[arg(value_parser = PossibleValuesParser::new(["none", "gzip", "snappy", "lz4", "zstd"])
        .try_map(|name| name.parse::<Compression>()))]
    compression: Compression,
    /// Whose disks to wait for: every in-sync replica's, or only the leader's
    #[arg(long, value_name = "WHO", default_value = "all", allow_negative_numbers = true)]
    #[arg(value_parser = acks())]
    acks: Acks,
    /// Fail if the topic does not exist, and do not ask the broker to create it
    #[arg(long)]
    no_create: bool,
    /// Print each message's partition and offset on standard error
    #[arg(short, long, conflicts_with = "quiet")]
    verbose: bool,
    /// Print no progress bar, and no summary unless something fails
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    shape: Shape,
}

fn acks() -> impl TypedValueParser<Value = Acks> {
    let names = [PossibleValue::new("all").alias("-1"), PossibleValue::new("leader").alias("1")];
    PossibleValuesParser::new(names)
        .map(|name| if matches!(&*name, "all" | "-1") { Acks::All } else { Acks::Leader })
}

/// A message that the producer has taken.
struct Pending {
    delivery: Delivery,
    place: Place,
    size: usize,
    bytes_read: u64,
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let inputs = Inputs::check(command.files.clone())?;
    let client = connect.client().await?;
    let config = ProducerConfig::new()
        .acks(command.acks)
        .compression(command.compression)
        .create_topics(!command.no_create);
    let producer = Producer::new(&client, config)?;
    let mut stop = Stop::listen()?;

    let is_typed = inputs.is_typed;
    if is_typed && !command.quiet {
        output::note(format_args!("Type messages for {}, and Ctrl-D to end.", command.topic));
    }
    let has_bar = !(is_typed || command.quiet || command.verbose);
    let mut tally = if has_bar { Tally::with_bar(inputs.bytes) } else { Tally::default() };
    let (pending, deliveries) = mpsc::channel(IN_FLIGHT);
    let sender = Sender { command: &command, producer, skipped: Cell::new(0) };
    let chunks = inputs.read(command.shape.cutting());

    let sending = sender.send(chunks, pending, is_typed);
    let settling = settle(deliveries, &mut tally, command.verbose);
    let twice = async {
        stop.requested().await;
        stop.requested().await;
    };
    let outcome = tokio::select! {
        // A refused message comes earlier in the input than whatever stopped the reading.
        (sent, settled) = async { tokio::join!(sending, settling) } => settled.and(sent),
        () = twice => Err(Failure::new("interrupted, with messages still on their way")),
    };
    tally.skipped = sender.skipped.get();
    let summary = tally.summary(&command.topic);
    if !command.quiet || outcome.is_err() {
        output::note(summary);
    }
    outcome
}

struct Sender<'a> {
    command: &'a Command,
    producer: Producer,
    skipped: Cell<u64>,
}

impl Sender<'_> {
    /// Goes on to the end of the input, to a signal, or until `pending` is closed.
    async fn send(
        &self,
        mut chunks: mpsc::Receiver<Result<Chunk, Failure>>,
        pending: mpsc::Sender<Pending>,
        is_typed: bool,
    ) -> Result<(), Failure> {
        let mut stop = Stop::listen()?;
        let mut outcome = Ok(());
        loop {
            tokio::select! {
                biased;
                () = pending.closed() => return outcome,
                () = stop.requested() => {
                    // The chunks that are already waiting are still sent.
                    chunks.close();
                    if !is_typed {
                        outcome = Err(Failure::new("interrupted before the end of the input"));
                    }
                }
                chunk = chunks.recv() => match chunk {
                    Some(chunk) => self.send_chunk(chunk?, &pending).await?,
                    None => return outcome,
                },
            }
        }
    }

    async fn send_chunk(
        &self,
        chunk: Chunk,
        pending: &mpsc::Sender<Pending>,
    ) -> Result<(), Failure> {
        for (index, piece) in chunk.pieces.into_iter().enumerate() {
            let place = chunk.first.after(index);
            let record = self.command.shape.record(&self.command.topic, piece);
            let Some((record, size)) = record.map_err(|cause| place.failure(cause))? else {
                self.skipped.update(|count| count + 1);
                continue;
            };
            // Room comes first, so that no message is sent and then left uncounted.
            let Ok(room) = pending.reserve().await else { break };
            let delivery = self.producer.enqueue(record).await;
            let delivery = delivery.map_err(|error| match error.kind() {
                // These are the topic's fault, and not the line's.
                ErrorKind::TopicNotFound
                | ErrorKind::InvalidArgument
                | ErrorKind::NotAuthorized => error.into(),
                _ => place.failure(error),
            })?;
            room.send(Pending { delivery, place, size, bytes_read: chunk.bytes_read });
        }
        Ok(())
    }
}

/// The first failure stops the sending. What is on its way by then is still waited for and counted.
async fn settle(
    mut deliveries: mpsc::Receiver<Pending>,
    tally: &mut Tally,
    is_verbose: bool,
) -> Result<(), Failure> {
    let mut outcome = Ok(());
    let mut shown = 0;
    while let Some(Pending { delivery, place, size, bytes_read }) = deliveries.recv().await {
        match delivery.await {
            Ok(receipt) => {
                tally.sent += 1;
                tally.bytes += size as u64;
                if is_verbose {
                    let (partition, offset) = (receipt.partition(), receipt.offset());
                    output::note(format_args!("Sent to partition {partition} at offset {offset}"));
                }
            }
            Err(error) => {
                tally.unconfirmed += 1;
                deliveries.close();
                outcome = outcome.and_then(|()| Err(place.failure(error)));
            }
        }
        if bytes_read != shown || deliveries.is_empty() {
            tally.show(bytes_read);
            shown = bytes_read;
        }
    }
    outcome
}
