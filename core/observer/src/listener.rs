//! Accepting connections, each in a task of its own.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::trust::complain;
use crate::{Lobby, Pass, WireError};

/// Beyond this, callers wait in the kernel's backlog.
const CONNECTIONS: usize = 512;

pub(crate) fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// An error ends only its own connection. Dropping the future ends them all.
pub(crate) async fn serve<F>(
    listener: TcpListener,
    converse: impl Fn(TcpStream, Pass) -> F,
) -> Infallible
where
    F: Future<Output = Result<(), WireError>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    let mut lobby = Lobby::default();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        match accepted {
            Ok((stream, peer)) => {
                if !lobby.admits(peer.ip()).await {
                    continue;
                }
                let conversation = lobby.enter(peer.ip(), stream, &converse);
                connections.spawn(async move {
                    match conversation.await.unwrap_or(Ok(())) {
                        Ok(()) | Err(WireError::Closed | WireError::Io(_)) => {}
                        // The handshake has logged it.
                        Err(WireError::Refused(_)) => {}
                        Err(error) => complain(format_args!(
                            "closed an internal connection from {}: {error}",
                            peer.ip()
                        )),
                    }
                });
            }
            Err(error) => {
                // Usually no file descriptors are left, and trying again at once would spin.
                tracing::warn!("cannot accept an internal connection: {error}");
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}
