//! A blocking connection, for the calls before and after the load.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Buf, Bytes};
use millrace_protocol::{Output, Request, SIZE_BYTES, encode_request, frame_size};

use crate::cluster::Broker;
use crate::error::Failure;
use crate::versions::{CLIENT_ID, MAX_RESPONSE_BYTES, Versions};

/// A broker that takes longer to say hello is passed over for the next.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct Connection {
    stream: TcpStream,
    pub versions: Versions,
}

impl Connection {
    pub(super) fn open(broker: &Broker, timeout: Duration) -> Result<Self, Failure> {
        let mut stream = Err(io::Error::other("the host name does not resolve"));
        for socket in &broker.sockets {
            stream = stream.or_else(|_| TcpStream::connect_timeout(socket, HANDSHAKE_TIMEOUT));
        }
        let mut stream = stream?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let mut output = Output::new();
        Versions::ask(&mut output);
        let versions = Versions::decode(exchange(&mut stream, output)?)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self { stream, versions })
    }

    pub(super) fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Failure> {
        let mut output = Output::new();
        encode_request(&mut output, self.versions.of::<R>()?, 0, CLIENT_ID, request);
        self.versions.decode_response::<R>(exchange(&mut self.stream, output)?)
    }
}

fn exchange(stream: &mut TcpStream, mut output: Output) -> Result<Bytes, Failure> {
    stream.write_all(&output.copy_to_bytes(output.len()))?;
    let mut prefix = [0; SIZE_BYTES];
    stream.read_exact(&mut prefix).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::other("the broker does not answer"),
        io::ErrorKind::UnexpectedEof => io::Error::other("the broker closed the connection"),
        _ => error,
    })?;
    let mut frame = vec![0; frame_size(prefix, MAX_RESPONSE_BYTES)?];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}
