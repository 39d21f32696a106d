//! Every message at every version: against `kafka-protocol`, cut short, and damaged.

use std::fmt::Debug;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};

use super::damage::mutated;
use super::heap::allocated_by;
use super::sample::{Sample, Sampler};
use crate::wire::{Encoding, decode_versioned, encode_versioned, peek_version, structs};
use crate::{
    DecodeError, ErrorCode, Output, Request, TopicId, decode_request, decode_response,
    encode_request, encode_response, messages, split_frame,
};

const HEAP_BYTES: usize = 16 << 10;

/// The only frame in `output`, without its size.
pub(super) fn sole_frame(mut output: Output) -> Bytes {
    let mut sent = BytesMut::from(output.copy_to_bytes(output.len()));
    let frame = split_frame(&mut sent, usize::MAX).unwrap().unwrap();
    assert!(sent.is_empty());
    frame
}

fn samples<T: Sample + Default>(version: i16) -> Vec<T> {
    let sample =
        |(nulls, flags)| T::sample(&mut Sampler { version, nulls, flags, counter: 0 }, false);
    let kinds = [(false, 0xff), (true, 0), (false, 0b0101_0101), (false, 0b0011_0011)];
    kinds.into_iter().map(sample).collect()
}

/// `kafka-protocol` must read the same value under each name, and write the same bytes back.
fn check_with_reference<H, M>(frame: &Bytes, version: i16, ours: &impl Sample) -> H
where
    H: Decodable + Encodable,
    M: Decodable + Encodable + HeaderVersion + Debug,
{
    let mut rest = frame.clone();
    let header = H::decode(&mut rest, M::header_version(version)).unwrap();
    let message = M::decode(&mut rest, version).unwrap();
    assert!(rest.is_empty(), "version {version}");
    assert_eq!(describe_reference(&message), ours.describe(), "version {version}");

    let mut again = BytesMut::new();
    header.encode(&mut again, M::header_version(version)).unwrap();
    message.encode(&mut again, version).unwrap();
    assert_eq!(&again, frame, "version {version}");
    header
}

fn describe_reference(message: &impl Debug) -> String {
    let mut text = format!("{message:?}").replace(", unknown_tagged_fields: {}", "");
    // It has the topic ids of their version 10, which Kafka 4.1 does not serve.
    if text.starts_with("OffsetCommit") || text.starts_with("OffsetFetch") {
        text = text.replace(&format!(", topic_id: {}", TopicId::default().describe()), "");
    }
    // It has the fields of the versions that pass between Kafka's brokers.
    if text.starts_with("AddPartitionsToTxn") {
        text = text.replace(" transactions: [],", "");
        text = text.replace(" error_code: 0, results_by_transaction: [],", "");
    }
    let text = text.split_inclusive(" {").map(|part| match part.strip_suffix(" {") {
        Some(before) => before.trim_end_matches(char::is_alphabetic).to_owned() + "{",
        None => part.to_owned(),
    });
    text.collect::<String>()
        // Its nullable strings default to empty.
        .replace("Some(\"\")", "None")
        // It has the fields of InitProducerId 6, which Kafka 4.1 does not serve.
        .replace(", enable_2_pc: false, keep_prepared_txn: false", "")
        .replace(", ongoing_txn_producer_id: -1, ongoing_txn_producer_epoch: -1", "")
}

fn check_bad_input(frame: &Bytes, decode: impl Fn(Bytes) -> Result<usize, DecodeError>) {
    for end in 0..frame.len() {
        assert_eq!(decode(frame.slice(..end)), Err(DecodeError::Truncated), "cut at {end}");
    }
    let mut random = fastrand::Rng::with_seed(frame.len() as u64);
    for _ in 0..300 {
        let damaged = Bytes::from(mutated(frame, &mut random));
        let (_, allocated) = allocated_by(|| decode(damaged));
        assert!(allocated <= 2 * HEAP_BYTES);
    }
}

fn check<R, Theirs>()
where
    R: Request + Sample + PartialEq,
    R::Response: Sample + PartialEq,
    Theirs: kafka_protocol::protocol::Request + Debug,
    Theirs::Response: Debug,
{
    assert_eq!(R::KEY, Theirs::KEY);
    let known = <Theirs as Message>::VERSIONS;
    // The versions of AddPartitionsToTxn after 3 pass only between Kafka's own brokers.
    let newest = if R::KEY == messages::AddPartitionsToTxnRequest::KEY { 3 } else { known.max };
    assert_eq!(R::VERSIONS, known.min..=newest);
    for version in R::VERSIONS {
        for (index, request) in samples::<R>(version).into_iter().enumerate() {
            let mut output = Output::new();
            encode_request(&mut output, version, 77, Some("client"), &request);
            let frame = sole_frame(output);
            let header: theirs::RequestHeader =
                check_with_reference::<_, Theirs>(&frame, version, &request);
            assert_eq!((header.request_api_key, header.request_api_version), (R::KEY, version));
            assert_eq!((header.correlation_id, header.client_id.as_deref()), (77, Some("client")));

            let decode = |frame| decode_request::<R>(frame, HEAP_BYTES);
            let input = frame.clone();
            let (decoded, allocated) = allocated_by(|| decode(input).unwrap());
            assert!(allocated <= decoded.heap_bytes);
            assert_eq!(decoded.body, request);
            assert_eq!(decoded.client_id.as_deref(), Some("client"));
            assert_eq!(Ok(decoded.header), crate::RequestHeader::peek(&frame));
            if index == 0 {
                check_bad_input(&frame, |frame| decode(frame).map(|decoded| decoded.heap_bytes));
            }
        }
        for (index, response) in samples::<R::Response>(version).into_iter().enumerate() {
            let mut output = Output::new();
            encode_response::<R>(&mut output, version, 77, &response);
            let frame = sole_frame(output);
            let header: theirs::ResponseHeader =
                check_with_reference::<_, Theirs::Response>(&frame, version, &response);
            assert_eq!(header.correlation_id, 77);

            let decode = |frame| decode_response::<R>(frame, version, HEAP_BYTES);
            let decoded = decode(frame.clone()).unwrap();
            assert_eq!(decoded.body, response);
            assert_eq!(Ok(decoded.header), crate::ResponseHeader::peek(&frame));
            if index == 0 {
                check_bad_input(&frame, |frame| decode(frame).map(|decoded| decoded.heap_bytes));
            }
        }
    }
}

macro_rules! check_apis {
    ($($test:ident: $request:ident,)*) => {$(
        #[test]
        fn $test() {
            check::<messages::$request, theirs::$request>();
        }
    )*};
}

check_apis! {
    add_offsets_to_txn: AddOffsetsToTxnRequest,
    add_partitions_to_txn: AddPartitionsToTxnRequest,
    alter_client_quotas: AlterClientQuotasRequest,
    alter_configs: AlterConfigsRequest,
    alter_partition_reassignments: AlterPartitionReassignmentsRequest,
    alter_user_scram_credentials: AlterUserScramCredentialsRequest,
    api_versions: ApiVersionsRequest,
    consumer_group_describe: ConsumerGroupDescribeRequest,
    consumer_group_heartbeat: ConsumerGroupHeartbeatRequest,
    create_acls: CreateAclsRequest,
    create_partitions: CreatePartitionsRequest,
    create_topics: CreateTopicsRequest,
    delete_acls: DeleteAclsRequest,
    delete_groups: DeleteGroupsRequest,
    delete_records: DeleteRecordsRequest,
    delete_topics: DeleteTopicsRequest,
    describe_acls: DescribeAclsRequest,
    describe_client_quotas: DescribeClientQuotasRequest,
    describe_cluster: DescribeClusterRequest,
    describe_configs: DescribeConfigsRequest,
    describe_groups: DescribeGroupsRequest,
    describe_log_dirs: DescribeLogDirsRequest,
    describe_producers: DescribeProducersRequest,
    describe_topic_partitions: DescribeTopicPartitionsRequest,
    describe_transactions: DescribeTransactionsRequest,
    describe_user_scram_credentials: DescribeUserScramCredentialsRequest,
    elect_leaders: ElectLeadersRequest,
    end_txn: EndTxnRequest,
    fetch: FetchRequest,
    find_coordinator: FindCoordinatorRequest,
    heartbeat: HeartbeatRequest,
    incremental_alter_configs: IncrementalAlterConfigsRequest,
    init_producer_id: InitProducerIdRequest,
    join_group: JoinGroupRequest,
    leave_group: LeaveGroupRequest,
    list_config_resources: ListConfigResourcesRequest,
    list_groups: ListGroupsRequest,
    list_offsets: ListOffsetsRequest,
    list_partition_reassignments: ListPartitionReassignmentsRequest,
    list_transactions: ListTransactionsRequest,
    metadata: MetadataRequest,
    offset_commit: OffsetCommitRequest,
    offset_delete: OffsetDeleteRequest,
    offset_fetch: OffsetFetchRequest,
    offset_for_leader_epoch: OffsetForLeaderEpochRequest,
    produce: ProduceRequest,
    sasl_authenticate: SaslAuthenticateRequest,
    sasl_handshake: SaslHandshakeRequest,
    sync_group: SyncGroupRequest,
    txn_offset_commit: TxnOffsetCommitRequest,
    write_txn_markers: WriteTxnMarkersRequest,
}

#[test]
fn the_first_error_written_is_noted_and_a_bare_frame_has_only_its_size() {
    let row =
        |error_code| messages::create_acls::AclCreationResult { error_code, error_message: None };
    let codes = [ErrorCode::NONE, ErrorCode::INVALID_REQUEST, ErrorCode::POLICY_VIOLATION];
    let response =
        messages::CreateAclsResponse { results: codes.map(row).into(), throttle_time_ms: 0 };
    let mut output = Output::new();
    encode_response::<messages::CreateAclsRequest>(&mut output, 3, 0, &response);
    assert_eq!((output.take_error(), output.take_error()), (Some(codes[1]), None));

    let mut output = Output::new();
    output.push_frame(b"token");
    assert_eq!(sole_frame(output)[..], *b"token");
}

#[test]
fn password_material_is_not_printed() {
    let login = &samples::<messages::SaslAuthenticateRequest>(2)[0];
    let answer = &samples::<messages::SaslAuthenticateResponse>(2)[0];
    let change = &samples::<messages::AlterUserScramCredentialsRequest>(0)[0];
    for (held, printed) in [
        (login.describe(), format!("{login:?}")),
        (answer.describe(), format!("{answer:?}")),
        (change.describe(), format!("{change:?}")),
    ] {
        assert!(held.contains("records") && !printed.contains("records"), "{printed}");
    }
}

#[test]
fn versioned_struct_has_the_bytes_of_the_reference() {
    let subscription = Subscription {
        topics: vec!["orders".into()],
        user_data: Some(Bytes::from_static(b"data")),
        generation_id: 9,
    };
    let bytes = encode_versioned(&subscription, 0, Encoding::Classic);
    assert_eq!(peek_version(&bytes), Ok(0));
    let read = theirs::ConsumerProtocolSubscription::decode(&mut bytes.slice(2..), 0).unwrap();
    assert_eq!((read.topics[0].as_str(), &read.user_data), ("orders", &subscription.user_data));

    let decode = |bytes| decode_versioned::<Subscription>(&bytes, Encoding::Classic, HEAP_BYTES);
    assert_eq!(decode(bytes.clone()), Ok(Subscription { generation_id: -1, ..subscription }));
    assert_eq!(decode(vec![0xff; 12].into()), Err(DecodeError::NegativeVersion { version: -1 }));
    check_bad_input(&bytes, |bytes| decode(bytes).map(|_| 0));
}

#[test]
fn versioned_struct_keeps_its_tagged_fields() {
    let subscription = Subscription { generation_id: 9, ..Subscription::default() };
    let bytes = encode_versioned(&subscription, 1, Encoding::Flexible);
    assert_eq!(bytes[..], [0, 1, 1, 0, 1, 3, 4, 0, 0, 0, 9]);
    assert_eq!(decode_versioned(&bytes, Encoding::Flexible, HEAP_BYTES), Ok(subscription));
}

structs! {
    struct Subscription {
        topics: Vec<String> [0..],
        user_data: Option<Bytes> [0..],
        generation_id: i32 [1.., tag 3] = -1,
    }
}
