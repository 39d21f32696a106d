//! One file for each request, in families that each have a table of what they serve.

mod access;
mod admin;
mod api_versions;
mod call;
mod directions;
mod fetch;
mod groups;
mod init_producer_id;
pub(crate) mod login;
mod logs;
mod metadata;
mod produce;
mod rights;
mod route;
mod rule;
mod table;
mod validation;

use std::rc::Rc;

use millrace_protocol::RequestHeader;
use millrace_protocol::messages::{
    ApiVersionsRequest, FetchRequest, InitProducerIdRequest, MetadataRequest, ProduceRequest,
};

pub(crate) use self::call::Client;
use self::call::{Call, Handler, Reply};
use self::rights::{Rights, Target};
use self::rule::Rule;
use self::table::{Served, has};
use crate::connection::{Close, Frame, Pending, Pipeline};

table::declare! {
    ProduceRequest,
    FetchRequest,
    MetadataRequest,
    ApiVersionsRequest,
    InitProducerIdRequest,
}

/// In order of key.
fn served() -> Vec<&'static Served> {
    let tables =
        [SERVED, access::SERVED, admin::SERVED, groups::SERVED, login::SERVED, logs::SERVED];
    let mut all: Vec<_> = tables.into_iter().flatten().collect();
    all.sort_by_key(|(key, _)| *key);
    all
}

/// Does what must happen before the connection's next request is read.
pub(crate) async fn dispatch(
    client: &Rc<Client>,
    pipeline: &Pipeline,
    frame: Frame,
) -> Result<Pending, Close> {
    let header = RequestHeader::peek(&frame.bytes)?;
    if let Some(pending) = api_versions::answer_if_too_new(client, header) {
        return Ok(pending);
    }
    // The other families are boxed, so that their size is not paid for by every produce.
    match header.api_key {
        key if has(SERVED, key) => begin(key, client, pipeline, frame).await,
        key if has(groups::SERVED, key) => {
            Box::pin(groups::begin(key, client, pipeline, frame)).await
        }
        key if has(logs::SERVED, key) => Box::pin(logs::begin(key, client, pipeline, frame)).await,
        key if has(login::SERVED, key) => {
            Box::pin(login::begin(key, client, pipeline, frame)).await
        }
        key if has(access::SERVED, key) => {
            Box::pin(access::begin(key, client, pipeline, frame)).await
        }
        key => Box::pin(admin::begin(key, client, pipeline, frame)).await,
    }
}
