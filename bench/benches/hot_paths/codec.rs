//! Decoding requests and encoding responses, as a broker does. An element is one partition.

use std::hint::black_box;

use bytes::{Buf, Bytes};
use criterion::{BenchmarkId, Criterion, Throughput};
use millrace_protocol::batch::Compression;
use millrace_protocol::messages::fetch::{
    FetchPartition, FetchTopic, FetchableTopicResponse, PartitionData,
};
use millrace_protocol::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, TopicProduceData, TopicProduceResponse,
};
use millrace_protocol::messages::{FetchRequest, FetchResponse, ProduceRequest, ProduceResponse};
use millrace_protocol::{
    Output, Request, SIZE_BYTES, decode_request, encode_request, encode_response,
};

use crate::sample;

const PARTITIONS: [i32; 2] = [1, 64];

pub(crate) fn produce(criterion: &mut Criterion) {
    let batch = sample::batch(1, 1024, Compression::None);
    for partitions in PARTITIONS {
        let data = (0..partitions)
            .map(|index| PartitionProduceData { index, records: Some(batch.clone()) });
        let topic = TopicProduceData { partition_data: data.collect(), ..Default::default() };
        let request = ProduceRequest { topic_data: vec![topic], ..Default::default() };

        let answers =
            (0..partitions).map(|index| PartitionProduceResponse { index, ..Default::default() });
        let topic =
            TopicProduceResponse { partition_responses: answers.collect(), ..Default::default() };
        let response = ProduceResponse { responses: vec![topic], ..Default::default() };
        measure(criterion, partitions, &request, &response);
    }
}

pub(crate) fn fetch(criterion: &mut Criterion) {
    let batch = sample::batch(1, 1024, Compression::None);
    for partitions in PARTITIONS {
        let wanted =
            (0..partitions).map(|partition| FetchPartition { partition, ..Default::default() });
        let topic = FetchTopic { partitions: wanted.collect(), ..Default::default() };
        let request = FetchRequest { topics: vec![topic], ..Default::default() };

        let data = (0..partitions).map(|partition_index| PartitionData {
            partition_index,
            records: vec![batch.clone()],
            ..Default::default()
        });
        let topic = FetchableTopicResponse { partitions: data.collect(), ..Default::default() };
        let response = FetchResponse { responses: vec![topic], ..Default::default() };
        measure(criterion, partitions, &request, &response);
    }
}

fn measure<R: Request>(
    criterion: &mut Criterion,
    partitions: i32,
    request: &R,
    response: &R::Response,
) {
    let (version, mut output) = (*R::VERSIONS.end(), Output::new());
    encode_request(&mut output, version, 0, Some("bench"), request);
    let frame: Bytes = output.copy_to_bytes(output.len()).slice(SIZE_BYTES..);

    let mut group = criterion.benchmark_group(format!("codec/{}", R::NAME));
    group.throughput(Throughput::Elements(partitions as u64));
    group.bench_function(BenchmarkId::new("decode request", partitions), |bencher| {
        bencher.iter(|| decode_request::<R>(black_box(frame.clone()), usize::MAX).unwrap());
    });
    group.bench_function(BenchmarkId::new("encode response", partitions), |bencher| {
        bencher.iter(|| {
            encode_response::<R>(&mut output, version, 0, black_box(response));
            let bytes = black_box(&output).len();
            output.advance(bytes);
        });
    });
}
