//! One file for each request. The table here drives both dispatch and ApiVersions.

mod api_versions;
mod call;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod directions;
mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod route;

use std::ops::RangeInclusive;
use std::rc::Rc;

use millrace_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeClusterRequest,
    FetchRequest, FindCoordinatorRequest, InitProducerIdRequest, ListOffsetsRequest,
    MetadataRequest, OffsetForLeaderEpochRequest, ProduceRequest,
};
use millrace_protocol::{Request, RequestHeader};

pub(crate) use self::call::Client;
use self::call::{Call, Handler, Reply, begin};
use crate::connection::{Close, Frame, Pending};

macro_rules! served {
    ($($request:ty),* $(,)?) => {
        /// The keys and versions to advertise.
        const SERVED: &[(i16, RangeInclusive<i16>)] =
            &[$((<$request>::KEY, <$request>::ADVERTISED)),*];

        /// Does what must happen before the connection's next request is read.
        pub(crate) async fn dispatch(client: &Rc<Client>, frame: Frame) -> Result<Pending, Close> {
            let header = RequestHeader::peek(&frame.bytes)?;
            if let Some(pending) = api_versions::answer_if_too_new(header) {
                return Ok(pending);
            }
            match header.api_key {
                $(<$request>::KEY => begin::<$request>(client, frame).await,)*
                unknown => Err(Close::UnknownApi(unknown)),
            }
        }
    };
}

served! {
    ProduceRequest,
    FetchRequest,
    ListOffsetsRequest,
    MetadataRequest,
    FindCoordinatorRequest,
    ApiVersionsRequest,
    CreateTopicsRequest,
    DeleteTopicsRequest,
    InitProducerIdRequest,
    OffsetForLeaderEpochRequest,
    DescribeClusterRequest,
}
