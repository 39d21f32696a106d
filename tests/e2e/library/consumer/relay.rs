//! A relay in front of a broker, which shows a test each fetch and lets it change the answer.

use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use millrace_client::Client;
use millrace_protocol::messages::{FetchRequest, FetchResponse};
use millrace_protocol::{
    Output, Request, RequestHeader, decode_request, decode_response, encode_request,
    encode_response,
};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::library::Server;

type Edit<T> = Box<dyn FnMut(&mut T) + Send>;

#[derive(Default)]
pub(super) struct Tap {
    pub edit_request: Option<Edit<FetchRequest>>,
    pub edit_response: Option<Edit<FetchResponse>>,
    /// As the client sent them.
    pub requests: Vec<FetchRequest>,
    pub response_bytes: usize,
}

pub(super) struct Relay {
    pub client: Client,
    pub tap: Arc<Mutex<Tap>>,
    _server: Server,
}

impl Relay {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = Server::own(&["--advertise", &address]);
        let (broker, tap) = (server.address().to_owned(), Arc::<Mutex<Tap>>::default());
        let shared = tap.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let far = TcpStream::connect(&broker).await.unwrap();
                tokio::spawn(pass(near, far, shared.clone()));
            }
        });
        Self { client: Client::connect(address).await.unwrap(), tap, _server: server }
    }
}

async fn pass(mut near: TcpStream, mut far: TcpStream, tap: Arc<Mutex<Tap>>) -> io::Result<()> {
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    loop {
        let frame = receive(&mut near).await?;
        let RequestHeader { api_key, api_version, correlation_id } =
            RequestHeader::peek(&frame).unwrap();
        if api_key != FetchRequest::KEY {
            forward(&mut far, frame).await?;
            forward(&mut near, receive(&mut far).await?).await?;
            continue;
        }
        let mut request = decode_request::<FetchRequest>(frame, usize::MAX).unwrap().body;
        tap.lock().unwrap().requests.push(request.clone());
        tap.lock().unwrap().edit_request.iter_mut().for_each(|edit| edit(&mut request));
        let mut output = Output::new();
        encode_request(&mut output, api_version, correlation_id, None, &request);
        far.write_all_buf(&mut output).await?;

        let frame = receive(&mut far).await?;
        tap.lock().unwrap().response_bytes += frame.len();
        let mut response =
            decode_response::<FetchRequest>(frame, api_version, usize::MAX).unwrap().body;
        tap.lock().unwrap().edit_response.iter_mut().for_each(|edit| edit(&mut response));
        encode_response::<FetchRequest>(&mut output, api_version, correlation_id, &response);
        near.write_all_buf(&mut output).await?;
    }
}

pub(in crate::library) async fn receive(stream: &mut TcpStream) -> io::Result<Bytes> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame.into())
}

pub(in crate::library) async fn forward(stream: &mut TcpStream, frame: Bytes) -> io::Result<()> {
    let size = (frame.len() as u32).to_be_bytes();
    stream.write_all_buf(&mut Buf::chain(&size[..], frame)).await
}
