//! One file for each request, in families that each have a table of what they serve.

mod access;
mod admin;
mod api_versions;
mod call;
mod consult;
mod directions;
mod fetch;
mod groups;
pub(crate) mod login;
mod logs;
mod metadata;
mod produce;
mod rights;
mod route;
mod rule;
mod table;
mod transactions;
mod validation;

use std::rc::Rc;

use millrace_protocol::RequestHeader;
use millrace_protocol::messages::{
    ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest,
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
}

/// One list drives both functions, so that no family is served without being advertised and tested.
macro_rules! families {
    ($($family:ident),*) => {
        /// In order of key.
        fn served() -> Vec<&'static Served> {
            let mut all: Vec<_> = [SERVED, $($family::SERVED),*].into_iter().flatten().collect();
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
                $(key if has($family::SERVED, key) => {
                    Box::pin($family::begin(key, client, pipeline, frame)).await
                })*
                unknown => Err(Close::UnknownApi(unknown)),
            }
        }
    };
}

families!(groups, transactions, logs, login, access, admin);
