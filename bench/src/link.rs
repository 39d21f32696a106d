//! A blocking connection to a broker.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use bytes::Buf;
use millrace_protocol::{Output, Request, decode_response, encode_request};

#[derive(Debug)]
pub struct Link(TcpStream);

impl Link {
    pub fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self(stream))
    }

    pub fn call<R: Request>(&mut self, request: &R) -> io::Result<R::Response> {
        let (mut output, version) = (Output::new(), *R::VERSIONS.end());
        encode_request(&mut output, version, 0, Some("bench"), request);
        self.0.write_all(&output.copy_to_bytes(output.len()))?;
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame)?;
        let response = decode_response::<R>(frame.into(), version, usize::MAX);
        Ok(response.map_err(io::Error::other)?.body)
    }
}
