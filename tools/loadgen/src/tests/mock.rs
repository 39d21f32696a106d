//! A cluster in memory, whose brokers share their logs and misbehave on demand.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use bytes::{Buf, Bytes};
use millrace_protocol::batch::{BatchHeader, Stamp};
use millrace_protocol::messages::api_versions::ApiVersion;
use millrace_protocol::messages::fetch::{FetchableTopicResponse, PartitionData};
use millrace_protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use millrace_protocol::messages::metadata::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use millrace_protocol::messages::produce::{PartitionProduceResponse, TopicProduceResponse};
use millrace_protocol::messages::*;
use millrace_protocol::{
    ErrorCode, LeaderEpoch, Offset, Output, Request, RequestHeader, decode_request, encode_response,
};

/// What happens to one of the batches that the cluster is sent.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Refuse(ErrorCode),
    /// The batch is stored, and then this is answered.
    StoreAndRefuse(ErrorCode),
    /// The batch is stored, and the connection closed.
    HangUp,
    /// The batch is stored, its broker never answers again, and the next one takes over.
    Freeze,
    Lose,
    Duplicate,
    /// The batch is stored after its successor.
    Delay,
    /// A value changes, and the checksum is made right.
    Corrupt,
    /// The partition's first batch vanishes, and the connection is closed.
    ForgetFirst,
}

#[derive(Debug, Default)]
struct Partition {
    leader: i32,
    epoch: i32,
    batches: Vec<Bytes>,
    end: Offset,
    next_sequences: BTreeMap<i64, i32>,
    delayed: Option<Bytes>,
}

#[derive(Debug, Default)]
pub(super) struct State {
    /// By the count of batches received before.
    pub faults: BTreeMap<usize, Fault>,
    pub offers_sessions: bool,
    pub incremental_fetches: usize,
    pub topic_exists: bool,
    ports: Vec<u16>,
    partitions: Vec<Partition>,
    frozen: Option<i32>,
    received: usize,
    producers: i64,
    closed: bool,
}

#[derive(Debug)]
pub(super) struct Mock(Arc<Mutex<State>>);

impl Mock {
    pub(super) fn start(brokers: i32) -> Self {
        let mock = Self(Arc::new(Mutex::new(State { offers_sessions: true, ..State::default() })));
        for id in 0..brokers {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            mock.state().ports.push(listener.local_addr().unwrap().port());
            let state = mock.0.clone();
            thread::spawn(move || {
                for stream in listener.incoming().take_while(|_| !state.lock().unwrap().closed) {
                    let state = state.clone();
                    thread::spawn(move || serve(id, stream?, &state));
                }
            });
        }
        mock
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub(super) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.state().ports[0])
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let Ok(mut state) = self.0.lock() else { return };
        state.closed = true;
        // Each listener notices at its next connection.
        state.ports.iter().for_each(|&port| drop(TcpStream::connect(("127.0.0.1", port))));
    }
}

fn serve(id: i32, mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut session = BTreeMap::new();
    loop {
        let mut size = [0; 4];
        stream.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut frame)?;
        let key = RequestHeader::peek(&frame).unwrap().api_key;
        if key == FetchRequest::KEY {
            // In place of a long poll.
            thread::sleep(Duration::from_millis(1));
        }
        let mut state = state.lock().unwrap();
        let mut hang_up = false;
        let mut output = match key {
            _ if state.frozen == Some(id) => continue,
            ApiVersionsRequest::KEY => answer(frame, |_: ApiVersionsRequest| Some(versions())),
            MetadataRequest::KEY => answer(frame, |_: MetadataRequest| Some(state.metadata())),
            CreateTopicsRequest::KEY => answer(frame, |request| Some(state.create(&request))),
            ListOffsetsRequest::KEY => answer(frame, |request| Some(state.offsets(&request))),
            ProduceRequest::KEY => {
                answer(frame, |request| state.produce(id, request, &mut hang_up))
            }
            FetchRequest::KEY => {
                answer(frame, |request| Some(state.fetch(id, &request, &mut session)))
            }
            InitProducerIdRequest::KEY => answer(frame, |_: InitProducerIdRequest| {
                state.producers += 1;
                Some(InitProducerIdResponse { producer_id: state.producers, ..Default::default() })
            }),
            _ => answer(frame, |_: DeleteTopicsRequest| {
                state.topic_exists = false;
                Some(DeleteTopicsResponse::default())
            }),
        };
        let silent = state.frozen == Some(id);
        drop(state);
        if hang_up {
            return Ok(());
        } else if !silent {
            stream.write_all(&output.copy_to_bytes(output.len()))?;
        }
    }
}

fn answer<R: Request>(frame: Vec<u8>, handle: impl FnOnce(R) -> Option<R::Response>) -> Output {
    let request = decode_request::<R>(frame.into(), usize::MAX).unwrap();
    let (header, mut output) = (request.header, Output::new());
    if let Some(response) = handle(request.body) {
        encode_response::<R>(&mut output, header.api_version, header.correlation_id, &response);
    }
    output
}

/// Older than the client in some APIs and newer in others.
fn versions() -> ApiVersionsResponse {
    let api = |(api_key, max_version)| ApiVersion { api_key, min_version: 0, max_version };
    let api_keys = [(0, 7), (1, 99), (2, 5), (3, 12), (19, 3), (20, 99), (22, 1)].map(api).into();
    ApiVersionsResponse { api_keys, ..Default::default() }
}

impl State {
    fn metadata(&self) -> MetadataResponse {
        let brokers = (0..).zip(&self.ports).map(|(node_id, &port)| MetadataResponseBroker {
            node_id,
            host: "127.0.0.1".into(),
            port: port.into(),
            rack: None,
        });
        let partitions = (0..).zip(&self.partitions).map(|(partition_index, partition)| {
            MetadataResponsePartition {
                partition_index,
                leader_id: partition.leader,
                leader_epoch: partition.epoch,
                ..Default::default()
            }
        });
        let error_code =
            if self.topic_exists { ErrorCode::NONE } else { ErrorCode::UNKNOWN_TOPIC_OR_PARTITION };
        let topic = MetadataResponseTopic {
            error_code,
            partitions: partitions.collect(),
            ..Default::default()
        };
        MetadataResponse { brokers: brokers.collect(), topics: vec![topic], ..Default::default() }
    }

    fn create(&mut self, request: &CreateTopicsRequest) -> CreateTopicsResponse {
        let partition =
            |index| Partition { leader: index % self.ports.len() as i32, ..Default::default() };
        self.partitions = (0..request.topics[0].num_partitions).map(partition).collect();
        self.topic_exists = true;
        CreateTopicsResponse::default()
    }

    fn offsets(&self, request: &ListOffsetsRequest) -> ListOffsetsResponse {
        let partitions = request.topics[0].partitions.iter().map(|wanted| {
            let end = self.partitions[wanted.partition_index as usize].end.0;
            let offset = if wanted.timestamp == ListOffsetsPartition::LATEST { end } else { 0 };
            ListOffsetsPartitionResponse {
                partition_index: wanted.partition_index,
                offset,
                ..Default::default()
            }
        });
        let topic =
            ListOffsetsTopicResponse { partitions: partitions.collect(), ..Default::default() };
        ListOffsetsResponse { topics: vec![topic], ..Default::default() }
    }

    fn produce(
        &mut self,
        id: i32,
        mut request: ProduceRequest,
        hang_up: &mut bool,
    ) -> Option<ProduceResponse> {
        let mut partition_responses = Vec::new();
        for data in request.topic_data.remove(0).partition_data.into_iter().rev() {
            let fault = self.faults.remove(&self.received);
            self.received += 1;
            let partition = &mut self.partitions[data.index as usize];
            let error_code = match fault {
                _ if partition.leader != id => ErrorCode::NOT_LEADER_OR_FOLLOWER,
                Some(Fault::Refuse(code)) => code,
                _ => partition.append(data.records.unwrap(), fault),
            };
            *hang_up |= matches!(fault, Some(Fault::HangUp | Fault::ForgetFirst));
            if let Some(Fault::Freeze) = fault {
                self.frozen = Some(id);
                for partition in
                    self.partitions.iter_mut().filter(|partition| partition.leader == id)
                {
                    partition.leader = (id + 1) % self.ports.len() as i32;
                    partition.epoch += 1;
                }
            }
            partition_responses.push(PartitionProduceResponse {
                index: data.index,
                error_code,
                ..Default::default()
            });
        }
        let topic = TopicProduceResponse { partition_responses, ..Default::default() };
        (request.acks != 0)
            .then(|| ProduceResponse { responses: vec![topic], ..Default::default() })
    }

    fn fetch(
        &mut self,
        id: i32,
        request: &FetchRequest,
        session: &mut BTreeMap<i32, i64>,
    ) -> FetchResponse {
        match request.session_epoch {
            0 => session.clear(),
            _ => self.incremental_fetches += 1,
        }
        let named = request.topics.iter().flat_map(|topic| &topic.partitions);
        session.extend(named.map(|wanted| (wanted.partition, wanted.fetch_offset)));
        let partitions = session.iter().map(|(&partition_index, &offset)| {
            let partition = &self.partitions[partition_index as usize];
            let data = PartitionData {
                partition_index,
                high_watermark: partition.end.0,
                ..Default::default()
            };
            if partition.leader != id {
                return PartitionData { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..data };
            }
            let first =
                partition.batches.partition_point(|batch| header(batch).next_offset().0 <= offset);
            PartitionData { records: partition.batches[first..].to_vec(), ..data }
        });
        let topic =
            FetchableTopicResponse { partitions: partitions.collect(), ..Default::default() };
        FetchResponse {
            session_id: self.offers_sessions.into(),
            responses: vec![topic],
            ..Default::default()
        }
    }
}

fn header(batch: &[u8]) -> &BatchHeader {
    BatchHeader::view(batch).unwrap()
}

impl Partition {
    fn append(&mut self, batch: Bytes, fault: Option<Fault>) -> ErrorCode {
        let sent = *header(&batch);
        if sent.producer_id() >= 0 {
            let next =
                self.next_sequences.entry(sent.producer_id()).or_insert(sent.base_sequence());
            if sent.base_sequence() < *next {
                return ErrorCode::NONE;
            } else if sent.base_sequence() > *next {
                return ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
            }
            *next = sent.last_sequence() + 1;
        }
        match fault {
            Some(Fault::Lose) => {}
            Some(Fault::Delay) => self.delayed = Some(batch),
            Some(Fault::Duplicate) => (0..2).for_each(|_| self.store(batch.to_vec())),
            Some(Fault::Corrupt) => {
                let mut changed = batch.to_vec();
                changed[batch.len() - 2] ^= 1;
                self.store(changed);
            }
            _ => [Some(batch), self.delayed.take()]
                .into_iter()
                .flatten()
                .for_each(|batch| self.store(batch.into())),
        }
        match fault {
            Some(Fault::StoreAndRefuse(code)) => return code,
            Some(Fault::ForgetFirst) => drop(self.batches.remove(0)),
            _ => {}
        }
        ErrorCode::NONE
    }

    fn store(&mut self, mut batch: Vec<u8>) {
        // Setting the time has the checksum computed anew.
        let stamp = Stamp {
            base_offset: self.end,
            leader_epoch: LeaderEpoch(self.epoch),
            max_timestamp: 1,
            log_append_time: true,
        };
        stamp.apply(&mut batch);
        self.end = header(&batch).next_offset();
        self.batches.push(batch.into());
    }
}
