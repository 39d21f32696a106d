//! Hellos and frames over TCP.

use std::io;
use std::time::Duration;

use millrace_metadata::Address;
use millrace_metadata::message::{Hello, Message, MessageError, Service};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// For a hello, and for a first message that needs no disk.
pub(crate) const GREETING_DEADLINE: Duration = Duration::from_secs(5);

/// For a peer to take a message or answer a request. Long enough for a very busy disk.
pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

/// A connection ends once the peer's kernel has acknowledged nothing for this long. Otherwise a
/// cut network leaves an idle one half open for ever, and a busy one waiting out a back-off of up
/// to two minutes, when a new connection would get through at once.
const UNACKNOWLEDGED: Duration = Duration::from_secs(5);
/// How often the kernel probes an idle connection, which wakes neither process.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Why a connection between two of the cluster's processes ended.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Message(#[from] MessageError),
    #[error("the connection was closed")]
    Closed,
    #[error("the peer did not respond in time")]
    TimedOut,
    #[error("the peer sent a message out of turn")]
    OutOfTurn,
    #[error("the broker fell too far behind the cluster's changes")]
    Behind,
    #[error("it no longer leads the quorum")]
    Deposed,
}

impl From<io::Error> for WireError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Closed } else { Self::Io(error) }
    }
}

impl WireError {
    /// For a connection that may well fall silent, whose timeout is not worth a warning.
    pub(crate) fn quietly(self) -> Self {
        if let Self::TimedOut = self { Self::Closed } else { self }
    }
}

pub(crate) async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, WireError>>,
) -> Result<T, WireError> {
    tokio::time::timeout(deadline, work).await.map_err(|_| WireError::TimedOut)?
}

#[derive(Debug)]
pub(crate) struct Reader(BufReader<OwnedReadHalf>);

#[derive(Debug)]
pub(crate) struct Writer(OwnedWriteHalf);

/// The caller's side of the hellos.
pub(crate) async fn dial(
    address: &Address,
    service: Service,
) -> Result<(Reader, Writer), WireError> {
    within(GREETING_DEADLINE, async {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        let (mut reader, mut writer) = split(stream)?;
        writer.send_bytes(&Hello::new(service).encode()).await?;
        reader.hello().await?.check(service)?;
        Ok((reader, writer))
    })
    .await
}

/// The listener's side of the hellos.
pub(crate) async fn answer(
    stream: TcpStream,
    service: Service,
) -> Result<(Reader, Writer), WireError> {
    let (mut reader, mut writer) = split(stream)?;
    let hello = within(GREETING_DEADLINE, reader.hello()).await?;
    // Sent even on a mismatch, so that the caller can say what is wrong.
    writer.send_bytes(&Hello::new(service).encode()).await?;
    hello.check(service)?;
    Ok((reader, writer))
}

fn split(stream: TcpStream) -> io::Result<(Reader, Writer)> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    let probes = TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL);
    socket.set_tcp_keepalive(&probes)?;
    socket.set_tcp_user_timeout(Some(UNACKNOWLEDGED))?;
    let (reader, writer) = stream.into_split();
    Ok((Reader(BufReader::new(reader)), Writer(writer)))
}

impl Reader {
    async fn hello(&mut self) -> Result<Hello, WireError> {
        let mut received = Vec::with_capacity(Hello::SIZE);
        loop {
            received.push(self.0.read_u8().await?);
            if let Some(hello) = Hello::decode(&received)? {
                return Ok(hello);
            }
        }
    }

    /// If this is cancelled, the connection must be dropped.
    pub(crate) async fn receive<M: Message>(&mut self) -> Result<M, WireError> {
        self.receive_at_most(M::LIMIT).await
    }

    pub(crate) async fn receive_at_most<M: Message>(
        &mut self,
        limit: usize,
    ) -> Result<M, WireError> {
        let size = self.0.read_u32().await? as usize;
        if size > limit {
            return Err(MessageError::TooLarge { size, limit }.into());
        }
        // Grows as bytes arrive, so that a stated length alone costs no memory.
        let mut body = Vec::new();
        if (&mut self.0).take(size as u64).read_to_end(&mut body).await? < size {
            return Err(WireError::Closed);
        }
        Ok(M::decode(&body)?)
    }
}

impl Writer {
    pub(crate) async fn send(&mut self, message: impl Message) -> Result<(), WireError> {
        let frame = message.encode()?;
        drop(message);
        self.send_bytes(&frame).await
    }

    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) -> Result<(), WireError> {
        within(DEADLINE, async { Ok(self.0.write_all(bytes).await?) }).await
    }
}
