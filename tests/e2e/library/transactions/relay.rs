//! A relay in front of one broker, which can hide the second protocol and lose messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::{Buf, Bytes};
use millrace_protocol::messages::{ApiVersionsRequest, FindCoordinatorRequest, MetadataRequest};
use millrace_protocol::{
    Output, Request, RequestHeader, SIZE_BYTES, decode_response, encode_response,
};
use tokio::io;
use tokio::net::{TcpListener, TcpStream};

use crate::library::consumer::relay::{forward, receive};

/// Either closes the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    Request,
    Answer,
}

#[derive(Default)]
pub(super) struct Tap {
    /// The keys and versions of the requests that have come.
    pub seen: BTreeSet<(i16, i16)>,
    /// By key: what is lost, and how many more times.
    losses: BTreeMap<i16, (Loss, usize)>,
    pub lost_requests: Vec<Bytes>,
}

#[derive(Clone)]
pub(super) struct Relay {
    pub address: String,
    port: i32,
    broker: String,
    hides_features: bool,
    tap: Arc<Mutex<Tap>>,
}

impl Relay {
    pub(super) async fn start(broker: &str, hides_features: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own = listener.local_addr().unwrap();
        let (address, port, broker) = (own.to_string(), own.port().into(), broker.to_owned());
        let relay = Self { address, port, broker, hides_features, tap: Arc::default() };
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(shared.clone().pass(near));
            }
        });
        relay
    }

    pub(super) fn tap(&self) -> MutexGuard<'_, Tap> {
        self.tap.lock().unwrap()
    }

    pub(super) fn lose<R: Request>(&self, loss: Loss, times: usize) {
        self.tap().losses.insert(R::KEY, (loss, times));
    }

    pub(super) fn mend(&self) {
        self.tap().losses.clear();
    }

    /// Gives the broker the requests that were lost, as a slow network might.
    pub(super) async fn deliver_late(&self) {
        let frames = std::mem::take(&mut self.tap().lost_requests);
        assert!(!frames.is_empty());
        let mut far = TcpStream::connect(&self.broker).await.unwrap();
        for frame in frames {
            forward(&mut far, frame).await.unwrap();
            receive(&mut far).await.unwrap();
        }
    }

    async fn pass(self, mut near: TcpStream) -> io::Result<()> {
        let mut far = TcpStream::connect(&self.broker).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        loop {
            let request = receive(&mut near).await?;
            let header = RequestHeader::peek(&request).unwrap();
            let loss = self.fate(&header);
            if loss == Some(Loss::Request) {
                self.tap().lost_requests.push(request);
                return Ok(());
            }
            forward(&mut far, request).await?;
            let answer = receive(&mut far).await?;
            if loss == Some(Loss::Answer) {
                return Ok(());
            }
            forward(&mut near, self.edit(&header, answer)).await?;
        }
    }

    fn fate(&self, header: &RequestHeader) -> Option<Loss> {
        let mut tap = self.tap();
        tap.seen.insert((header.api_key, header.api_version));
        let (loss, times) = tap.losses.get_mut(&header.api_key)?;
        *times = times.checked_sub(1)?;
        Some(*loss)
    }

    /// The broker's address becomes the relay's, so any lone broker will do.
    fn edit(&self, header: &RequestHeader, answer: Bytes) -> Bytes {
        match header.api_key {
            MetadataRequest::KEY => edited::<MetadataRequest>(header, answer, |it| {
                for broker in &mut it.brokers {
                    (broker.host, broker.port) = ("127.0.0.1".into(), self.port);
                }
            }),
            FindCoordinatorRequest::KEY => edited::<FindCoordinatorRequest>(header, answer, |it| {
                (it.host, it.port) = ("127.0.0.1".into(), self.port);
            }),
            ApiVersionsRequest::KEY if self.hides_features => {
                edited::<ApiVersionsRequest>(header, answer, |it| it.finalized_features.clear())
            }
            _ => answer,
        }
    }
}

fn edited<R: Request>(
    header: &RequestHeader,
    answer: Bytes,
    edit: impl FnOnce(&mut R::Response),
) -> Bytes {
    let mut body = decode_response::<R>(answer, header.api_version, usize::MAX).unwrap().body;
    edit(&mut body);
    let mut output = Output::new();
    encode_response::<R>(&mut output, header.api_version, header.correlation_id, &body);
    output.advance(SIZE_BYTES);
    output.copy_to_bytes(output.remaining())
}
