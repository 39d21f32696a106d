//! A blocking connection, for the calls before and after the load.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Buf, Bytes};
use millrace_protocol::{Output, Request, SIZE_BYTES, encode_request, frame_size};
use millrace_security::tls::is_alert;
use rustls::StreamOwned;

use crate::Error;
use crate::cluster::{BrokerIndex, Cluster};
use crate::error::Failure;
use crate::login::{LoggingIn, Step};
use crate::versions::{CLIENT_ID, MAX_RESPONSE_BYTES, Versions};

/// A broker that takes longer to say hello is passed over for the next.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);

trait Stream: Read + Write + Debug {}

impl<T: Read + Write + Debug> Stream for T {}

/// It never logs in again: if its session ends, the step that it served is repeated on a new one.
#[derive(Debug)]
pub(super) struct Connection {
    stream: Box<dyn Stream>,
    pub versions: Versions,
}

impl Connection {
    pub(super) fn open(
        cluster: &Cluster,
        broker: BrokerIndex,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let broker = &cluster.brokers[broker];
        let mut socket = Err(io::Error::other("the host name does not resolve"));
        for address in &broker.sockets {
            socket = socket.or_else(|_| TcpStream::connect_timeout(address, HANDSHAKE_TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let mut stream: Box<dyn Stream> = match cluster.security.tls_to(&broker.address)? {
            None => Box::new(socket.try_clone()?),
            Some(mut tls) => {
                tls.complete_io(&mut &socket).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                        io::Error::other(
                            "it hung up in the TLS handshake, as a port without TLS does",
                        )
                    }
                    _ => explained(error),
                })?;
                Box::new(StreamOwned::new(tls, socket.try_clone()?))
            }
        };
        let mut output = Output::new();
        Versions::ask(&mut output);
        let versions = Versions::decode(exchange(&mut *stream, &mut output)?)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        if let Some(login) = &cluster.security.login {
            let mut logging_in = LoggingIn::begin(login, &versions, &mut output)?;
            loop {
                let frame = exchange(&mut *stream, &mut output)?;
                if let Step::Done(_) = logging_in.handle_frame(frame, &versions, &mut output)? {
                    break;
                }
            }
        }
        Ok(Self { stream, versions })
    }

    pub(super) fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Failure> {
        let mut output = Output::new();
        encode_request(&mut output, self.versions.of::<R>()?, 0, CLIENT_ID, request);
        self.versions.decode_response::<R>(exchange(&mut *self.stream, &mut output)?)
    }
}

fn exchange(stream: &mut dyn Stream, output: &mut Output) -> Result<Bytes, Failure> {
    // TLS sends what is left before it reads.
    stream.write_all(&output.copy_to_bytes(output.len()))?;
    let mut prefix = [0; SIZE_BYTES];
    stream.read_exact(&mut prefix).map_err(explained)?;
    if is_alert(&prefix) {
        return Err(Error::Tls("it requires TLS; give --tls or --tls-ca".into()).into());
    }
    let mut frame = vec![0; frame_size(prefix, MAX_RESPONSE_BYTES)?];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}

fn explained(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::other("the broker does not answer"),
        io::ErrorKind::UnexpectedEof => io::Error::other("the broker closed the connection"),
        _ => error,
    }
}
