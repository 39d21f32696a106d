//! A broker's internal listener, which says who the broker is.

use std::convert::Infallible;
use std::io;

use millrace_metadata::Address;
use millrace_metadata::message::{FromBroker, Identity, Service, ToBroker};
use tokio::net::TcpStream;

use crate::listener;
use crate::wire::{self, GREETING_DEADLINE, WireError, within};

/// Serves until the future is dropped. Fails only at once, if the listener cannot be used.
pub async fn serve_identity(
    listener: std::net::TcpListener,
    identity: Identity,
) -> io::Result<Infallible> {
    let listener = listener::adopt(listener)?;
    Ok(listener::serve(listener, move |stream| converse(stream, identity.clone())).await)
}

async fn converse(stream: TcpStream, identity: Identity) -> Result<(), WireError> {
    let (mut reader, mut writer) = wire::answer(stream, Service::Broker).await?;
    let ToBroker::Identify = within(GREETING_DEADLINE, reader.receive()).await?;
    writer.send(FromBroker::Identity(identity)).await
}

/// Asks the broker whose internal listener is at `address`.
pub async fn identify(address: &Address) -> Result<Identity, WireError> {
    let (mut reader, mut writer) = wire::dial(address, Service::Broker).await?;
    writer.send(ToBroker::Identify).await?;
    let FromBroker::Identity(identity) = within(GREETING_DEADLINE, reader.receive()).await?;
    Ok(identity)
}
