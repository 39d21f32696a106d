//! Framing, limits, and the promises about copying.

use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};

use super::heap::allocated_by;
use super::messages::sole_frame;
use crate::messages::fetch::{FetchableTopicResponse, PartitionData};
use crate::messages::produce::{PartitionProduceData, TopicProduceData};
use crate::messages::*;
use crate::*;

fn request_frame<R: Request>(version: i16, request: &R) -> Bytes {
    let mut output = Output::new();
    encode_request(&mut output, version, 1, None, request);
    sole_frame(output)
}

fn metadata_request(version: u8, rest: &[u8]) -> Result<MetadataRequest, DecodeError> {
    let frame = [&[0, 3, 0, version, 0, 0, 0, 1, 0xff, 0xff], rest].concat();
    decode_request(frame.into(), 1 << 20).map(|decoded| decoded.body)
}

fn fetch_response(partitions: Vec<Vec<Bytes>>) -> FetchResponse {
    let partition = |records| PartitionData { records, ..Default::default() };
    let partitions = partitions.into_iter().map(partition).collect();
    let topic = FetchableTopicResponse { partitions, ..Default::default() };
    FetchResponse { responses: vec![topic], ..Default::default() }
}

#[test]
fn produced_records_can_be_changed_in_the_receive_buffer() {
    let partition = PartitionProduceData { index: 0, records: Some(vec![7; 1000].into()) };
    let topic = TopicProduceData { partition_data: vec![partition], ..Default::default() };
    let request = ProduceRequest { topic_data: vec![topic], ..Default::default() };
    for version in ProduceRequest::VERSIONS {
        let frame = Bytes::from(request_frame(version, &request).to_vec());
        let buffer = frame.as_ptr_range();
        let mut decoded = decode_request::<ProduceRequest>(frame, 1000).unwrap();
        let records = decoded.body.topic_data[0].partition_data[0].records.take().unwrap();
        let records = records.try_into_mut().unwrap();
        assert!(buffer.contains(&records.as_ptr()));
        assert_eq!(records, [7; 1000][..]);
    }
}

#[test]
fn fetched_chunks_are_sent_in_place_and_read_as_one() {
    let chunks = vec![Bytes::from("one"), Bytes::new(), Bytes::from("two")];
    let mut output = Output::new();
    encode_response::<FetchRequest>(&mut output, 18, 1, &fetch_response(vec![chunks.clone()]));
    let addresses: Vec<_> = output.slices().map(<[u8]>::as_ptr).collect();
    assert_eq!(addresses[1..3], [chunks[0].as_ptr(), chunks[2].as_ptr()]);
    let decoded = decode_response::<FetchRequest>(sole_frame(output), 18, 1000).unwrap();
    assert_eq!(decoded.body, fetch_response(vec![vec!["onetwo".into()]]));
}

#[test]
fn a_reused_output_allocates_nothing() {
    let response = fetch_response(vec![vec!["records".into()]; 64]);
    let mut output = Output::new();
    let mut send = || {
        encode_response::<FetchRequest>(&mut output, 12, 1, &response);
        output.advance(output.len());
    };
    send();
    assert_eq!(allocated_by(send).1, 0);
}

#[test]
fn partial_sends_between_new_frames_keep_the_stream_intact() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut output, mut expected, mut sent) = (Output::new(), Vec::new(), Vec::new());
    for round in 0.. {
        if round < 600 {
            let mut chunk = || Bytes::from(vec![random.u8(..); random.usize(..20)]);
            let response = fetch_response((0..round % 30).map(|n| vec![chunk(); n % 3]).collect());
            let (version, mut alone) = (random.i16(4..=18), Output::new());
            encode_response::<FetchRequest>(&mut alone, version, 1, &response);
            encode_response::<FetchRequest>(&mut output, version, 1, &response);
            expected.extend(alone.slices().flatten());
        } else if output.is_empty() {
            break;
        }
        let mut slots = [IoSlice::new(&[]); 32];
        let filled = output.chunks_vectored(&mut slots);
        let offered: Vec<u8> = slots[..filled].iter().flat_map(|slot| slot.to_vec()).collect();
        let taken = random.usize(..=offered.len());
        sent.extend_from_slice(&offered[..taken]);
        output.advance(taken);
        assert_eq!(output.len(), expected.len() - sent.len());
    }
    assert!(sent == expected);
}

#[test]
fn a_huge_array_length_allocates_nothing() {
    let (result, allocated) = allocated_by(|| metadata_request(1, &i32::MAX.to_be_bytes()));
    assert_eq!(result, Err(DecodeError::Truncated));
    assert!(allocated < 100);
}

#[test]
fn tiny_elements_cannot_outgrow_the_heap_limit() {
    let coordinator_keys = vec![String::new(); 10_000];
    let frame =
        request_frame(4, &FindCoordinatorRequest { coordinator_keys, ..Default::default() });
    let decode = |limit| decode_request::<FindCoordinatorRequest>(frame.clone(), limit);
    let needed = 10_000 * size_of::<String>();
    assert_eq!(decode(needed).unwrap().heap_bytes, needed);
    let refusal = Err(DecodeError::HeapLimit { limit_bytes: needed - 1 });
    assert_eq!(allocated_by(|| decode(needed - 1)), (refusal, 0));
}

#[test]
fn an_over_long_string_is_cut_between_characters() {
    for version in [1, 3] {
        let request = FindCoordinatorRequest { key: "é".repeat(40_000), ..Default::default() };
        let frame = request_frame(version, &request);
        let decoded = decode_request::<FindCoordinatorRequest>(frame, 1 << 20).unwrap();
        assert!(decoded.body.key == "é".repeat(16_383));
    }
}

#[test]
fn null_is_used_only_in_the_versions_that_allow_it() {
    assert_eq!(metadata_request(0, &[0xff; 4]), Err(DecodeError::UnexpectedNull));
    assert_eq!(metadata_request(1, &[0xff; 4]).unwrap().topics, None);
    assert_eq!(metadata_request(1, &[0, 0, 0, 1, 0xff, 0xff]), Err(DecodeError::UnexpectedNull));
    let all_topics = MetadataRequest { topics: None, ..Default::default() };
    assert!(request_frame(0, &all_topics).ends_with(&[0xff, 0, 0, 0, 0]));
}

#[test]
fn what_kafka_tolerates_is_tolerated() {
    let unknown_tag = [1, 99, 2, 0xab, 0xcd];
    let rest = [&unknown_tag[..], &[0, 0, 1, 1], &unknown_tag, b"trailing"].concat();
    assert!(metadata_request(9, &rest).unwrap().include_topic_authorized_operations);

    let not_utf8 = metadata_request(1, &[0, 0, 0, 1, 0, 2, b'a', 0xff]).unwrap();
    assert_eq!(not_utf8.topics.unwrap()[0].name.as_deref(), Some("a\u{fffd}"));
}

#[test]
fn bad_headers_are_refused() {
    let unsupported = DecodeError::UnsupportedVersion { key: 3, version: 14 };
    assert_eq!(metadata_request(14, &[0; 20]), Err(unsupported));
    assert_eq!(metadata_request(9, &[0xff; 5]), Err(DecodeError::VarintOverflow));
    let frame = request_frame(4, &MetadataRequest::default());
    let wrong_key = DecodeError::WrongKey { found: 3, expected: 1 };
    assert_eq!(decode_request::<FetchRequest>(frame, 1000), Err(wrong_key));
}

#[test]
fn a_refusal_of_api_versions_is_read_at_version_0() {
    let error_code = ErrorCode::UNSUPPORTED_VERSION;
    let response = ApiVersionsResponse { error_code, ..Default::default() };
    let mut output = Output::new();
    encode_response::<ApiVersionsRequest>(&mut output, 0, 1, &response);
    let decoded = decode_response::<ApiVersionsRequest>(sole_frame(output), 4, 1000).unwrap();
    assert_eq!(decoded.body, response);
}

#[test]
fn frames_are_split_when_whole_and_refused_by_their_size() {
    let mut received = BytesMut::from(&[0, 0, 0, 2, 8, 9, 0, 0, 0, 2, 8][..]);
    assert_eq!(split_frame(&mut received, 2), Ok(Some(Bytes::from_static(&[8, 9]))));
    assert_eq!(split_frame(&mut received, 2), Ok(None));
    let too_large = DecodeError::FrameSize { size: 2, limit_bytes: 1 };
    assert_eq!(split_frame(&mut received, 1), Err(too_large));
    assert!(frame_size([0xff; 4], usize::MAX).is_err());
}

#[test]
fn error_codes_print_their_names() {
    assert_eq!(ErrorCode(10).to_string(), "MESSAGE_TOO_LARGE");
    assert_eq!(ErrorCode(999).to_string(), "error code 999");
}

#[test]
fn a_weighed_request_counts_each_entry_and_the_name_before_it() {
    let weight = |name_bytes, partitions| {
        let topic = elect_leaders::TopicPartitions {
            topic: "t".repeat(name_bytes),
            partitions: vec![0; partitions],
        };
        let request =
            ElectLeadersRequest { topic_partitions: Some(vec![topic]), ..Default::default() };
        let weighed =
            weigh_request::<ElectLeadersRequest>(&request_frame(1, &request), 1 << 20, 124);
        weighed.map(|request| request.heap_bytes)
    };
    assert_eq!(weight(1, 2000).unwrap() - weight(1, 1000).unwrap(), 1000 * 128);
    assert_eq!(weight(400, 2000).unwrap() - weight(400, 1000).unwrap(), 1000 * 228);
    assert_eq!(weight(1, 10_000), Err(DecodeError::HeapLimit { limit_bytes: 1 << 20 }));
}
