//! The consumers: one long poll at a time to each leader of their partitions.

mod reader;
mod session;

use std::time::Duration;

use millrace_protocol::messages::fetch::{FetchPartition, FetchTopic, PartitionData};
use millrace_protocol::messages::{FetchRequest, FetchResponse};
use millrace_protocol::{ErrorCode, Offset};
use mio::event::Event;

use self::reader::{Reader, Timing};
use self::session::Session;
use crate::Error;
use crate::cluster::BrokerIndex;
use crate::error::Failure;
use crate::link::Link;
use crate::network::{Network, Owner};
use crate::workload::Workload;

/// Short, since a partition whose leader moved joins only the next fetch, and a link that is silent
/// for much longer is suspected.
const MAX_WAIT_MS: i32 = 100;
/// The defaults of Kafka's own consumer.
const MAX_FETCH_BYTES: i32 = 50 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;

/// A consumer, and the broker that one of its connections goes to.
type Place = (usize, BrokerIndex);

#[derive(Debug)]
struct Partition {
    position: Offset,
    /// `None` until a leader has told it.
    high_watermark: Option<Offset>,
    /// `None` while the partition waits for metadata.
    route: Option<BrokerIndex>,
}

#[derive(Debug)]
struct Channel {
    /// Remembers when the fetch was sent.
    link: Link<Duration>,
    session: Session,
}

#[derive(Debug)]
pub(crate) struct Consumers {
    /// Empty if there are no consumers.
    partitions: Vec<Partition>,
    /// By consumer, then by broker.
    channels: Vec<Vec<Channel>>,
    started: bool,
    pub reader: Reader,
    pub last_answered: Duration,
}

impl Consumers {
    /// The consumers that run beside the producers, and are measured.
    pub(crate) fn live(network: &Network, workload: &Workload<'_>, starts: &[Offset]) -> Self {
        Self::new(network, workload.options.consumers, starts, Reader::new(workload, true))
    }

    /// A consumer that only verifies.
    pub(crate) fn read_back(network: &Network, workload: &Workload<'_>, starts: &[Offset]) -> Self {
        Self { started: true, ..Self::new(network, 1, starts, Reader::new(workload, false)) }
    }

    fn new(network: &Network, count: usize, starts: &[Offset], reader: Reader) -> Self {
        let partition = |&position| Partition { position, high_watermark: None, route: None };
        let mut consumers = Self {
            partitions: starts.iter().filter(|_| count > 0).map(partition).collect(),
            channels: (0..count).map(|_| Vec::new()).collect(),
            started: false,
            reader,
            last_answered: Duration::ZERO,
        };
        consumers.reroute(network);
        consumers
    }

    /// Lets fetching begin, at the next tick.
    pub(crate) fn start(&mut self) {
        self.started = true;
    }

    pub(crate) fn are_connected(&self) -> bool {
        self.channels
            .iter()
            .flatten()
            .all(|channel| channel.session.is_empty() || channel.link.is_ready())
    }

    /// Whether every partition has been read to the end that its leader last reported.
    pub(crate) fn are_caught_up(&self) -> bool {
        self.partitions
            .iter()
            .all(|partition| partition.high_watermark.is_some_and(|end| partition.position >= end))
    }

    pub(crate) fn reroute(&mut self, network: &Network) {
        let cluster = &network.cluster;
        for (consumer, channels) in self.channels.iter_mut().enumerate() {
            channels.extend((channels.len()..cluster.brokers.len()).map(|broker| Channel {
                link: Link::new(Owner::Consumer(consumer), broker),
                session: Session::default(),
            }));
            for (broker, channel) in channels.iter_mut().enumerate() {
                channel.session.retain(|partition| cluster.leader(partition) == Some(broker));
            }
        }
        let count = self.channels.len();
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            let leader = cluster.leader(index);
            if std::mem::replace(&mut partition.route, leader) != leader
                && let Some(broker) = leader
            {
                self.channels[index % count][broker].session.add(index);
            }
        }
    }

    pub(crate) fn tick(&mut self, network: &mut Network, now: Duration) -> Result<(), Error> {
        for consumer in 0..self.channels.len() {
            for broker in 0..self.channels[consumer].len() {
                let Channel { link, session } = &mut self.channels[consumer][broker];
                link.maintain(network, !session.is_empty(), now)
                    .and_then(|()| self.fetch(network, (consumer, broker)))
                    .or_else(|failure| self.fail(network, (consumer, broker), failure))?;
            }
        }
        Ok(())
    }

    fn fail(
        &mut self,
        network: &mut Network,
        (consumer, broker): Place,
        failure: Failure,
    ) -> Result<(), Error> {
        let channel = &mut self.channels[consumer][broker];
        channel.session.restart();
        channel.link.fail(network, failure).map(drop)
    }

    /// Sends the channel's next fetch, unless one is out.
    fn fetch(&mut self, network: &Network, (consumer, broker): Place) -> Result<(), Failure> {
        let Channel { link, session } = &mut self.channels[consumer][broker];
        if self.started && link.is_ready() && link.unanswered() == 0 && !session.is_empty() {
            let (session_id, session_epoch, named) = session.next_request();
            let partitions: Vec<_> = named
                .map(|index| FetchPartition {
                    partition: index as i32,
                    fetch_offset: self.partitions[index].position.0,
                    partition_max_bytes: MAX_PARTITION_BYTES,
                    ..Default::default()
                })
                .collect();
            let (topic, topic_id) = (network.cluster.topic.clone(), network.cluster.topic_id);
            let topic =
                (!partitions.is_empty()).then_some(FetchTopic { topic, topic_id, partitions });
            let request = FetchRequest {
                max_wait_ms: MAX_WAIT_MS,
                min_bytes: 1,
                max_bytes: MAX_FETCH_BYTES,
                session_id,
                session_epoch,
                topics: Vec::from_iter(topic),
                ..Default::default()
            };
            let now = network.now();
            link.send(&request, Some(now), now)?;
        }
        link.flush()
    }

    pub(crate) fn handle_event(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        place: Place,
        event: &Event,
    ) -> Result<(), Error> {
        self.receive(network, workload, place, event)
            .and_then(|()| self.fetch(network, place))
            .or_else(|failure| self.fail(network, place, failure))
    }

    fn receive(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        place: Place,
        event: &Event,
    ) -> Result<(), Failure> {
        let link = &mut self.channels[place.0][place.1].link;
        link.handle_event(event, network.now())?;
        let Some((asked, response)) = link.poll_response::<FetchRequest>()? else { return Ok(()) };
        let mut timing = Timing { asked, answered: network.now(), oldest_sent: None };
        link.throttle(response.throttle_time_ms, timing.answered);
        self.handle_response(network, workload, place, response, &mut timing)?;
        if let Some(sent) = timing.oldest_sent {
            // Waiting for records that nobody has sent yet is not the broker's doing.
            workload.meter.fetch_answered(timing.asked.max(sent), timing.answered);
        }
        Ok(())
    }

    fn handle_response(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        (consumer, broker): Place,
        response: FetchResponse,
        timing: &mut Timing,
    ) -> Result<(), Failure> {
        let count = self.channels.len();
        let session = &mut self.channels[consumer][broker].session;
        match response.error_code {
            ErrorCode::NONE => session.handle_answered(response.session_id),
            // The broker evicted the session, which is its right.
            ErrorCode::FETCH_SESSION_ID_NOT_FOUND | ErrorCode::INVALID_FETCH_SESSION_EPOCH => {
                session.handle_answered(0)
            }
            code => return Err(Failure::refusal("a fetch".into(), code, None)),
        }
        self.last_answered = timing.answered;
        let mut refused = false;
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let index = data.partition_index as usize;
            let partition = self.partitions.get_mut(index).filter(|_| index % count == consumer);
            let Some(partition) = partition.filter(|found| found.route == Some(broker)) else {
                continue;
            };
            if data.error_code.is_error() {
                network.note_trouble(refusal(&data, partition.position).survive()?);
                (partition.route, refused) = (None, true);
                continue;
            }
            partition.high_watermark = Some(Offset(data.high_watermark));
            if let Some(records) = data.records.first() {
                partition.position = self.reader.read_batches(
                    workload,
                    index,
                    partition.position,
                    records,
                    timing,
                )?;
                session.note_moved(index);
            }
        }
        if refused {
            session.retain(|index| self.partitions[index].route == Some(broker));
        }
        Ok(())
    }
}

fn refusal(data: &PartitionData, position: Offset) -> Failure {
    let what = format!("a fetch from offset {position} of partition {}", data.partition_index);
    let detail = (data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE)
        .then(|| "records were lost, or removed by retention before they were read".to_owned());
    Failure::refusal(what, data.error_code, detail)
}
