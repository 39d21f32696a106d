//! Hellos and frames over TCP.

use std::io;
use std::time::Duration;

use millrace_metadata::Address;
use millrace_metadata::message::{Hello, Message, MessageError, Service};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::trust::{Offer, Purpose, Seal, Stream, complain, report_refusal_of};
use crate::{Means, Proved, Refusal, Trust};

/// For a handshake, a hello, and for a first message that needs no disk.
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
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("a message was altered on its way")]
    Altered,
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

    /// Logs a refusal, for a caller that will go on trying.
    pub(crate) fn report(&self, called: &Address) {
        if let Self::Refused(refusal) = self {
            complain(format_args!("cannot talk to {called}: {refusal}"));
        }
    }
}

pub(crate) async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, WireError>>,
) -> Result<T, WireError> {
    tokio::time::timeout(deadline, work).await.map_err(|_| WireError::TimedOut)?
}

type ReadHalf = Box<dyn AsyncRead + Send + Sync + Unpin>;
type WriteHalf = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub(crate) struct Reader {
    stream: BufReader<ReadHalf>,
    seal: Seal,
    /// The newest that the peer's hello named.
    peer_version: u16,
}

pub(crate) struct Writer(WriteHalf, Seal);

/// The caller's side of the handshake and the hellos.
pub(crate) async fn dial(
    trust: &Trust,
    address: &Address,
    service: Service,
) -> Result<(Reader, Writer), WireError> {
    within(GREETING_DEADLINE, async {
        // Boxed, or its TLS state would make every future that dials large.
        let proved = Box::pin(trust.dial(address, Purpose::Messages)).await?;
        let (mut reader, mut writer) = split(proved)?;
        writer.send_bytes(&Hello::new(service).encode()).await?;
        reader.hello().await?.check(service)?;
        Ok((reader, writer))
    })
    .await
}

/// The listener's side of the hellos.
pub(crate) async fn answer(
    caller: Proved,
    service: Service,
) -> Result<(Reader, Writer), WireError> {
    let address = caller.stream.tcp().peer_addr().ok();
    let (mut reader, mut writer) = split(caller)?;
    let hello = within(GREETING_DEADLINE, reader.hello()).await;
    let hello = hello.inspect_err(|error| report_refusal_of(address, error));
    // Sent even on a mismatch, so that the caller can say what is wrong.
    if let Ok(_) | Err(WireError::Refused(_)) = hello {
        writer.send_bytes(&Hello::new(service).encode()).await?;
    }
    hello?.check(service)?;
    Ok((reader, writer))
}

fn split(Proved { stream, sending, receiving, .. }: Proved) -> io::Result<(Reader, Writer)> {
    fn halves<S>(stream: S) -> (ReadHalf, WriteHalf)
    where
        S: AsyncRead + AsyncWrite + Send + Sync + 'static,
    {
        let (reader, writer) = tokio::io::split(stream);
        (Box::new(reader), Box::new(writer))
    }

    let socket = SockRef::from(stream.tcp());
    let probes = TcpKeepalive::new().with_time(PROBE_INTERVAL).with_interval(PROBE_INTERVAL);
    socket.set_tcp_keepalive(&probes)?;
    socket.set_tcp_user_timeout(Some(UNACKNOWLEDGED))?;
    let (reader, writer) = match stream {
        Stream::Plain(stream) => halves(stream),
        Stream::Calling(stream) => halves(stream),
        Stream::Listening(stream) => halves(stream),
    };
    let reader = Reader { stream: BufReader::new(reader), seal: receiving, peer_version: 0 };
    Ok((reader, Writer(writer, sending)))
}

impl Reader {
    async fn hello(&mut self) -> Result<Hello, WireError> {
        let mut received = Vec::with_capacity(Hello::SIZE);
        loop {
            received.push(self.stream.read_u8().await?);
            match Hello::decode(&received) {
                Ok(None) => {}
                Ok(Some(hello)) => {
                    self.seal.check(&[&received], &mut self.stream).await?;
                    self.peer_version = hello.newest_version();
                    return Ok(hello);
                }
                Err(error) => {
                    // The peer may want a proof, where this process has none.
                    Offer::accept(
                        Offer::read(&received, &mut self.stream).await?,
                        Means::default(),
                    )?;
                    return Err(error.into());
                }
            }
        }
    }

    pub(crate) fn peer_version(&self) -> u16 {
        self.peer_version
    }

    /// If this is cancelled, the connection must be dropped.
    pub(crate) async fn receive<M: Message>(&mut self) -> Result<M, WireError> {
        self.receive_at_most(M::LIMIT).await
    }

    pub(crate) async fn receive_at_most<M: Message>(
        &mut self,
        limit: usize,
    ) -> Result<M, WireError> {
        let stated = self.stream.read_u32().await?;
        let size = stated as usize;
        if size > limit {
            return Err(MessageError::TooLarge { size, limit }.into());
        }
        // Grows as bytes arrive, so that a stated length alone costs no memory.
        let mut body = Vec::new();
        if (&mut self.stream).take(size as u64).read_to_end(&mut body).await? < size {
            return Err(WireError::Closed);
        }
        self.seal.check(&[&stated.to_be_bytes(), &body], &mut self.stream).await?;
        Ok(M::decode(&body)?)
    }
}

impl Writer {
    pub(crate) async fn send(&mut self, message: impl Message) -> Result<(), WireError> {
        let frame = message.encode()?;
        drop(message);
        self.send_bytes(&frame).await
    }

    /// Takes one whole hello or frame.
    pub(crate) async fn send_bytes(&mut self, bytes: &[u8]) -> Result<(), WireError> {
        within(DEADLINE, async {
            self.0.write_all(&self.1.apply(bytes)).await?;
            Ok(self.0.flush().await?)
        })
        .await
    }
}
