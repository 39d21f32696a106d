//! Kafka's frames. An input is a request without its size; what follows its key and version is
//! also read as the response.

use bytes::{Buf, Bytes};
use millrace_protocol::{
    DecodeError, Output, Request, RequestHeader, SIZE_BYTES, decode_request, decode_response,
    encode_request, encode_response, messages,
};

use crate::heap;

/// Small enough for a short input to reach.
const HEAP_BYTES: usize = 16 << 10;

pub(crate) struct Api {
    key: i16,
    check: fn(&Bytes, RequestHeader) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! apis {
    ($($name:ident),*) => {
        &[$(Api {
            key: messages::$name::KEY,
            check: check_as::<messages::$name>,
            seeds: seeds_of::<messages::$name>,
        }),*]
    };
}

#[rustfmt::skip]
pub(crate) const APIS: &[Api] = apis![
    AlterConfigsRequest, AlterPartitionReassignmentsRequest, ApiVersionsRequest,
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, CreatePartitionsRequest,
    CreateTopicsRequest, DeleteGroupsRequest, DeleteRecordsRequest, DeleteTopicsRequest,
    DescribeClusterRequest, DescribeConfigsRequest, DescribeGroupsRequest, DescribeLogDirsRequest,
    DescribeProducersRequest, DescribeTopicPartitionsRequest, ElectLeadersRequest, FetchRequest,
    FindCoordinatorRequest, HeartbeatRequest, IncrementalAlterConfigsRequest,
    InitProducerIdRequest, JoinGroupRequest, LeaveGroupRequest, ListConfigResourcesRequest,
    ListGroupsRequest, ListOffsetsRequest, ListPartitionReassignmentsRequest, MetadataRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, OffsetForLeaderEpochRequest,
    ProduceRequest, SyncGroupRequest,
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest,
    DeleteAclsRequest, DescribeAclsRequest, DescribeClientQuotasRequest,
    DescribeUserScramCredentialsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    ListTransactionsRequest, TxnOffsetCommitRequest, WriteTxnMarkersRequest
];

pub fn check(input: &[u8]) -> bool {
    let Ok(header) = RequestHeader::peek(input) else { return false };
    let api = APIS.iter().find(|api| api.key == header.api_key);
    api.is_some_and(|api| (api.check)(&Bytes::copy_from_slice(input), header))
}

fn frame_of(encode: impl FnOnce(&mut Output)) -> Bytes {
    let mut output = Output::new();
    encode(&mut output);
    let size = output.get_u32() as usize;
    assert_eq!(size, output.len());
    output.copy_to_bytes(size)
}

fn check_as<R>(frame: &Bytes, header: RequestHeader) -> bool
where
    R: Request<Response: PartialEq> + PartialEq,
{
    let RequestHeader { api_version: version, correlation_id: id, .. } = header;
    // A string that is not UTF-8 is replaced before it is charged for, in a buffer that doubles.
    let limit = HEAP_BYTES + 9 * frame.len() + 1024;
    // Replacing can also make a string too long to send.
    let can_return = 3 * frame.len() <= i16::MAX as usize;

    let answer = frame.slice(SIZE_BYTES..);
    if let Ok(first) = heap::within(limit, || decode_response::<R>(answer, version, HEAP_BYTES)) {
        let sent = frame_of(|out| encode_response::<R>(out, version, id, &first.body));
        // An error in ApiVersions is read at version 0, whatever was asked for.
        if can_return && R::KEY != messages::ApiVersionsRequest::KEY {
            assert_eq!(decode_response::<R>(sent, version, usize::MAX).unwrap().body, first.body);
        }
    }

    let Ok(first) = heap::within(limit, || decode_request::<R>(frame.clone(), HEAP_BYTES)) else {
        return false;
    };
    assert!(first.header == header && first.heap_bytes <= HEAP_BYTES);
    if let Some(limit_bytes) = first.heap_bytes.checked_sub(1) {
        let refused = decode_request::<R>(frame.clone(), limit_bytes);
        assert_eq!(refused, Err(DecodeError::HeapLimit { limit_bytes }));
    }
    let client = first.client_id.as_deref();
    let sent = frame_of(|out| encode_request(out, version, id, client, &first.body));
    if can_return {
        let second = decode_request::<R>(sent.clone(), usize::MAX).unwrap();
        assert_eq!((second.client_id, second.body), (first.client_id, first.body));
        assert!(decode_request::<R>(sent.slice(..sent.len() - 1), usize::MAX).is_err());
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    APIS.iter().flat_map(|api| (api.seeds)()).collect()
}

/// For each version the default request, and one with as much nested in it as a short search finds.
fn seeds_of<R: Request>() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(R::KEY as u64);
    let encode = |version, request: &R| {
        frame_of(|out| encode_request(out, version, 7, Some("c"), request)).to_vec()
    };
    let mut seeds = Vec::new();
    for version in R::VERSIONS {
        let plain = encode(version, &R::default());
        let mut richest = (0, plain.clone());
        for _ in 0..30 {
            // What follows a message is ignored, and gives a raised length something to read.
            let mut frame = richest.1.clone();
            let (at, is_flexible) =
                (random.usize(11..=frame.len()), version >= R::FIRST_FLEXIBLE_VERSION);
            frame.truncate(at);
            frame.push(1 + u8::from(is_flexible));
            frame.extend([2 * u8::from(is_flexible); 400]);
            if let Ok(found) = decode_request::<R>(frame.into(), HEAP_BYTES)
                && found.heap_bytes > richest.0
            {
                richest = (found.heap_bytes, encode(version, &found.body));
            }
        }
        seeds.extend([plain, richest.1]);
    }
    seeds
}
