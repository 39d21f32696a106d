//! A candidate for leader: a record handler that carries out the state machine's steps.

pub(super) mod machine;
mod roster;
pub(super) mod term;

use std::pin::pin;
use std::time::Instant;

use super::reading::{Channel, Decoder, LedgerReader};
use super::records::{Body, Token, claim_key};
use super::topics::{self, Writer, only_partition};
use super::{ControllerConfig, LeaderLogic};
use crate::handler::may_pass;
use crate::{
    Assignor, Consumer, ConsumerConfig, Error, HandlerContext, Message, OffsetReset, Position,
    RecordHandler, Result, TopicPartition,
};
use machine::{Inputs, Leader, Step};

/// A candidate to lead a cluster of tasks. Run one in each of several processes, and the consumer
/// group picks one. The leader follows commands and heartbeats, asks its [`LeaderLogic`] where
/// tasks go, and publishes that to the workers.
#[derive(Debug)]
pub struct LeaderController<L> {
    config: ControllerConfig,
    logic: L,
}

impl<L: LeaderLogic> LeaderController<L> {
    /// Checks the configuration. Nothing connects until `run`.
    pub fn new(config: ControllerConfig, logic: L) -> Result<Self> {
        config.check()?;
        Ok(Self { config, logic })
    }

    /// Creates the topics that are missing, and stands for leader until `shutdown` ends. Then it
    /// leaves the group, so that another takes over at once.
    ///
    /// It fails if it cannot reach the brokers at first, or if they refuse it. It outlasts any
    /// later outage.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (tick_interval, mut shutdown) = (self.config.tick_interval, pin!(shutdown));
        let (consumer, mut candidate) = tokio::select! {
            opened = self.open() => opened?,
            () = &mut shutdown => return Ok(()),
        };
        consumer.run(&mut candidate, tick_interval, shutdown).await
    }

    async fn open(self) -> Result<(Consumer, Candidate<L>)> {
        let Self { config, logic } = self;
        let client = topics::open(&config).await?;
        // Range assignment gives every topic's first partition to the same member.
        let settings = ConsumerConfig::new()
            .group(config.cluster.as_str())
            .assignor(Assignor::Range)
            .auto_commit(None)
            .offset_reset(OffsetReset::Earliest)
            .session_timeout(config.session_timeout);
        let mut consumer = Consumer::new(&client, settings)?;
        consumer.subscribe([config.command_topic.as_str(), config.control_topic.as_str()]).await?;
        let candidate = Candidate {
            logic,
            partitions: [&config.command_topic, &config.control_topic].map(|t| only_partition(t)),
            granted: Inputs::default(),
            leader: None,
            decoder: Decoder::new(&config),
            reader: LedgerReader::new(&client, &config).await?,
            writer: Writer::new(&client, &config, &config.assignment_topic)?,
        };
        Ok((consumer, candidate))
    }
}

struct Candidate<L> {
    logic: L,
    /// The command topic's, and the control topic's.
    partitions: [TopicPartition; 2],
    /// For each that the group has given, its committed offset.
    granted: Inputs<Option<Option<i64>>>,
    leader: Option<Leader>,
    decoder: Decoder,
    reader: LedgerReader,
    writer: Writer,
}

impl<L: LeaderLogic> Candidate<L> {
    /// `None` for a partition that was added to a topic later.
    fn grant(&mut self, partition: &TopicPartition) -> Option<&mut Option<Option<i64>>> {
        let grants = [&mut self.granted.commands, &mut self.granted.control];
        self.partitions
            .iter()
            .zip(grants)
            .find(|(own, _)| *own == partition)
            .map(|(_, grant)| grant)
    }

    /// Does one tick's work.
    async fn lead(&mut self, context: &mut HandlerContext<'_>) -> Result<()> {
        let Self { leader: Some(leader), logic, reader, writer, partitions, .. } = self else {
            return Ok(());
        };
        leader.handle_tick();
        while let Some(step) = leader.poll_step(Instant::now(), &reader.ledger, logic) {
            match step {
                Step::Claim => {
                    let key = claim_key(&writer.cluster, fastrand::u128(..));
                    leader.handle_claimed(Token(writer.write(key, &Body::Claim).await?));
                }
                Step::Refresh => reader.refresh().await?,
                Step::Rewind(Inputs { commands, control }) => {
                    for (partition, offset) in partitions.iter().zip([commands, control]) {
                        context
                            .seek(partition, offset.map_or(Position::Start, Position::Offset))
                            .await?;
                    }
                }
                Step::AskEnds => {
                    let asked = Instant::now();
                    let ends = context.end_offsets(partitions).await?;
                    leader.handle_ends(
                        Inputs { commands: ends[0], control: ends[1] },
                        asked,
                        logic,
                    );
                }
                Step::Publish(snapshot) => {
                    writer
                        .write(snapshot.key(&writer.cluster), &Body::Assignment(snapshot))
                        .await?;
                }
                Step::Remove(keys) => writer.remove(keys).await?,
                Step::Commit(offsets) => {
                    let [commands, control] = partitions.clone();
                    match context
                        .commit([(commands, offsets.commands), (control, offsets.control)])
                        .await
                    {
                        Ok(()) => leader.handle_committed(offsets),
                        Err(error) if may_pass(&error) => tracing::debug!("No commit: {error}"),
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }

    fn resign(&mut self) {
        if let Some(leader) = &mut self.leader {
            leader.resign(Instant::now(), &mut self.logic);
        }
    }
}

impl<L: LeaderLogic> RecordHandler for Candidate<L> {
    type Error = Error;

    async fn on_partition_assigned(
        &mut self,
        _: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        committed: Option<i64>,
    ) -> Result<()> {
        let Some(grant) = self.grant(partition) else { return Ok(()) };
        *grant = Some(committed);
        if let Inputs { commands: Some(commands), control: Some(control) } = self.granted {
            self.leader = Some(Leader::new(Inputs { commands, control }, Instant::now()));
        }
        Ok(())
    }

    async fn on_partition_revoked(
        &mut self,
        _: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        _: bool,
    ) -> Result<()> {
        if self.grant(partition).and_then(Option::take).is_some() {
            self.resign();
            self.leader = None;
        }
        Ok(())
    }

    async fn on_receive(&mut self, _: &mut HandlerContext<'_>, message: Message) -> Result<()> {
        let Some(leader) = self.leader.as_mut().filter(|_| message.partition() == 0) else {
            return Ok(());
        };
        if message.topic() == &*self.partitions[0].topic {
            if let Some(body) = self.decoder.decode(Channel::Commands, &message) {
                leader.handle_command(message.offset(), body);
            }
        } else if let Some(body) = self.decoder.decode(Channel::Control, &message) {
            leader.handle_control(message.offset(), body, Instant::now());
        }
        Ok(())
    }

    async fn on_tick(
        &mut self,
        context: &mut HandlerContext<'_>,
        partition: &TopicPartition,
        next_offset: i64,
    ) -> Result<()> {
        let Some(leader) = &mut self.leader else { return Ok(()) };
        let [commands, control] =
            self.partitions.each_ref().map(|own| if own == partition { next_offset } else { 0 });
        leader.handle_positions(Inputs { commands, control });
        if *partition != self.partitions[1] {
            return Ok(());
        }
        match self.lead(context).await {
            Err(error) if may_pass(&error) => {
                tracing::warn!("Cannot lead for now: {error}");
                self.resign();
                Ok(())
            }
            outcome => outcome,
        }
    }
}
