//! The producers: sending each lane's batches to its leader, in order, until they are acknowledged.

mod lane;

use std::collections::VecDeque;
use std::time::Duration;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use millrace_protocol::messages::{ProduceRequest, ProduceResponse};
use mio::event::Event;

use self::lane::Lane;
use crate::admin::Identity;
use crate::cluster::BrokerIndex;
use crate::error::Failure;
use crate::link::{Link, REQUEST_TIMEOUT};
use crate::network::{Network, Owner};
use crate::workload::Workload;
use crate::{Acks, Error};

/// A request takes no further batch once it holds this much.
const FULL_REQUEST_BYTES: usize = 16 << 20;

/// A producer, and the broker that one of its connections goes to.
type Place = (usize, BrokerIndex);

/// One batch of a request.
#[derive(Clone, Copy, Debug)]
struct Sent {
    lane: usize,
    attempt: u32,
}

#[derive(Debug)]
struct Channel {
    link: Link<Vec<Sent>>,
    /// Lanes that have something to send here, longest waiting first.
    queue: VecDeque<usize>,
    /// Whether any lane is routed here.
    wanted: bool,
    /// Whether this is in [`Producers::woken`].
    woken: bool,
}

#[derive(Debug)]
pub(crate) struct Producers {
    identities: Vec<Option<Identity>>,
    lanes: Vec<Lane>,
    /// By producer, then by broker.
    channels: Vec<Vec<Channel>>,
    /// Channels that may have something to send, so that a turn need not look at them all.
    woken: VecDeque<Place>,
    /// Filled and emptied for each request, to keep its allocations.
    request: ProduceRequest,
    pub taken: u64,
    pub acknowledged: u64,
    pub resent_batches: u64,
}

impl Producers {
    pub(crate) fn new(
        network: &Network,
        workload: &Workload<'_>,
        identities: Vec<Option<Identity>>,
    ) -> Self {
        let (name, topic_id) = (network.cluster.topic.clone(), network.cluster.topic_id);
        let lanes = workload.lanes;
        let mut producers = Self {
            channels: identities.iter().map(|_| Vec::new()).collect(),
            identities,
            lanes: (0..lanes.count()).map(|lane| Lane::new(lane, lanes.partition(lane))).collect(),
            woken: VecDeque::new(),
            request: ProduceRequest {
                transactional_id: None,
                acks: workload.options.acks as i16,
                timeout_ms: REQUEST_TIMEOUT.as_millis() as i32 / 2,
                topic_data: vec![TopicProduceData { name, topic_id, partition_data: Vec::new() }],
            },
            taken: 0,
            acknowledged: 0,
            resent_batches: 0,
        };
        producers.reroute(network, workload);
        producers
    }

    pub(crate) fn are_connected(&self) -> bool {
        self.channels.iter().flatten().all(|channel| !channel.wanted || channel.link.is_ready())
    }

    /// Whether all that was taken from the schedule has been sent and acknowledged.
    pub(crate) fn are_settled(&self) -> bool {
        self.acknowledged == self.taken
            && self
                .channels
                .iter()
                .flatten()
                .all(|channel| !channel.wanted || channel.link.is_flushed())
    }

    pub(crate) fn have_work(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(crate) fn acknowledged_in(&self, lane: usize) -> u64 {
        self.lanes[lane].acknowledged
    }

    /// Points each lane at its leader. One that moves resends at once, without waiting to hear
    /// from the old leader, which may be frozen.
    pub(crate) fn reroute(&mut self, network: &Network, workload: &Workload<'_>) {
        let cluster = &network.cluster;
        if self.lanes.iter().all(|lane| lane.route == cluster.leader(lane.partition)) {
            return;
        }
        for (producer, channels) in self.channels.iter_mut().enumerate() {
            channels.extend((channels.len()..cluster.brokers.len()).map(|broker| Channel {
                link: Link::new(Owner::Producer(producer), broker),
                queue: VecDeque::new(),
                wanted: false,
                woken: false,
            }));
            for channel in channels {
                channel.queue.clear();
                channel.wanted = false;
            }
        }
        for index in 0..self.lanes.len() {
            let lane = &mut self.lanes[index];
            let leader = cluster.leader(lane.partition);
            if std::mem::replace(&mut lane.route, leader) != leader {
                lane.rewind();
            }
            lane.queued = false;
            if let Some(broker) = leader {
                self.channels[workload.lanes.producer(index)][broker].wanted = true;
            }
            self.offer(workload, index);
        }
    }

    /// Queues a lane if it has something to send.
    pub(crate) fn offer(&mut self, workload: &Workload<'_>, index: usize) {
        let lane = &mut self.lanes[index];
        if let Some(broker) = lane.route
            && !lane.queued
            && lane.can_send(&workload.schedule)
        {
            lane.queued = true;
            let producer = workload.lanes.producer(index);
            self.channels[producer][broker].queue.push_back(index);
            self.wake((producer, broker));
        }
    }

    fn channel(&mut self, (producer, broker): Place) -> &mut Channel {
        &mut self.channels[producer][broker]
    }

    fn wake(&mut self, place: Place) {
        if !std::mem::replace(&mut self.channel(place).woken, true) {
            self.woken.push_back(place);
        }
    }

    pub(crate) fn tick(
        &mut self,
        network: &mut Network,
        workload: &Workload<'_>,
        now: Duration,
    ) -> Result<(), Error> {
        for producer in 0..self.channels.len() {
            for broker in 0..self.channels[producer].len() {
                let channel = self.channel((producer, broker));
                let was_ready = channel.link.is_ready();
                if let Err(failure) = channel.link.maintain(network, channel.wanted, now) {
                    self.fail(network, workload, (producer, broker), failure)?;
                } else if channel.link.is_ready() && !was_ready {
                    // No event marks the end of a throttle.
                    self.wake((producer, broker));
                }
            }
        }
        Ok(())
    }

    fn fail(
        &mut self,
        network: &mut Network,
        workload: &Workload<'_>,
        place: Place,
        failure: Failure,
    ) -> Result<(), Error> {
        for sent in self.channel(place).link.fail(network, failure)?.into_iter().flatten() {
            if self.lanes[sent.lane].attempt == sent.attempt {
                self.lanes[sent.lane].rewind();
                self.offer(workload, sent.lane);
            }
        }
        Ok(())
    }

    /// Sends what the woken channels have room for.
    pub(crate) fn send(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
    ) -> Result<(), Error> {
        for _ in 0..self.woken.len() {
            let Some(place) = self.woken.pop_front() else { break };
            let outcome = self.fill(network, workload, place);
            let channel = self.channel(place);
            channel.woken = false;
            match outcome {
                // With acks=0 no response will come to wake it.
                Ok(())
                    if channel.can_send(workload.options.in_flight)
                        && channel.link.is_flushed() =>
                {
                    self.wake(place)
                }
                Ok(()) => {}
                Err(failure) => self.fail(network, workload, place, failure)?,
            }
        }
        Ok(())
    }

    fn fill(
        &mut self,
        network: &Network,
        workload: &mut Workload<'_>,
        place: Place,
    ) -> Result<(), Failure> {
        let in_flight = workload.options.in_flight;
        self.channel(place).link.flush()?;
        // Batches are built only when the socket can take them, so that they hold all that is due.
        if self.channel(place).link.is_flushed() {
            for _ in 0..in_flight {
                if !self.channel(place).can_send(in_flight) {
                    break;
                }
                self.send_request(network, workload, place)?;
            }
        }
        self.channel(place).link.flush()
    }

    fn send_request(
        &mut self,
        network: &Network,
        workload: &mut Workload<'_>,
        place: Place,
    ) -> Result<(), Error> {
        let (producer, broker) = place;
        let now = network.now();
        let timestamp = network.timestamp(now);
        let channel = &mut self.channels[producer][broker];
        let most = workload.options.partitions_per_request.min(channel.queue.len());
        let (mut batches, mut bytes) = (Vec::with_capacity(most), 0);
        while batches.len() < most
            && bytes < FULL_REQUEST_BYTES
            && let Some(index) = channel.queue.pop_front()
        {
            let lane = &mut self.lanes[index];
            lane.queued = false;
            if lane.route != Some(broker) || !lane.can_send(&workload.schedule) {
                continue;
            }
            self.resent_batches += u64::from(lane.must_resend());
            let taken = lane.taken;
            let records = lane.next_batch(workload, self.identities[producer], now, timestamp);
            self.taken += lane.taken - taken;
            bytes += records.len();
            let data =
                PartitionProduceData { index: lane.partition as i32, records: Some(records) };
            self.request.topic_data[0].partition_data.push(data);
            batches.push(Sent { lane: index, attempt: lane.attempt });
        }
        if batches.is_empty() {
            return Ok(());
        }
        let answered = workload.options.acks != Acks::None;
        // Lanes rejoin the queue only now, since a request may name a partition only once.
        for sent in &batches {
            if !answered {
                self.acknowledged += self.lanes[sent.lane].acknowledge(workload, now);
            }
            self.offer(workload, sent.lane);
        }
        self.channels[producer][broker].link.send(
            &self.request,
            answered.then_some(batches),
            now,
        )?;
        self.request.topic_data[0].partition_data.clear();
        Ok(())
    }

    pub(crate) fn handle_event(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        place: Place,
        event: &Event,
    ) -> Result<(), Error> {
        self.wake(place);
        self.receive(network, workload, place, event)
            .or_else(|failure| self.fail(network, workload, place, failure))
    }

    fn receive(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        place: Place,
        event: &Event,
    ) -> Result<(), Failure> {
        let now = network.now();
        self.channel(place).link.handle_event(event, now)?;
        while let Some((batches, response)) =
            self.channel(place).link.poll_response::<ProduceRequest>()?
        {
            self.channel(place).link.throttle(response.throttle_time_ms, now);
            self.handle_response(network, workload, batches, response, now)?;
        }
        Ok(())
    }

    fn handle_response(
        &mut self,
        network: &mut Network,
        workload: &mut Workload<'_>,
        mut batches: Vec<Sent>,
        mut response: ProduceResponse,
        now: Duration,
    ) -> Result<(), Error> {
        let mut answers = response.responses.pop().unwrap_or_default().partition_responses;
        // Kafka answers in an order of its own.
        answers.sort_unstable_by_key(|answer| answer.index);
        batches.sort_unstable_by_key(|sent| self.lanes[sent.lane].partition);
        let asked = batches.iter().map(|sent| self.lanes[sent.lane].partition as i32);
        if !asked.eq(answers.iter().map(|answer| answer.index)) {
            return Err(Error::Malformed("Produce was answered for other partitions".into()));
        }
        for (sent, answer) in batches.into_iter().zip(answers) {
            let lane = &mut self.lanes[sent.lane];
            if lane.attempt != sent.attempt {
                continue;
            }
            let detail = match answer.error_code {
                ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                    self.acknowledged += lane.acknowledge(workload, now);
                    self.offer(workload, sent.lane);
                    continue;
                }
                // This is the lane's oldest batch, so it is not an earlier failure's echo.
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID => {
                    Some(format!(
                        "it acknowledged this producer's {} earlier records there, so it has lost some \
                     of them or forgotten the producer",
                        lane.acknowledged
                    ))
                }
                _ => answer.error_message,
            };
            let what = format!("a batch for partition {}", lane.partition);
            network.note_trouble(Failure::refusal(what, answer.error_code, detail).survive()?);
            lane.rewind();
            lane.route = None;
        }
        Ok(())
    }
}

impl Channel {
    fn can_send(&self, in_flight: usize) -> bool {
        !self.queue.is_empty() && self.link.is_ready() && self.link.unanswered() < in_flight
    }
}
