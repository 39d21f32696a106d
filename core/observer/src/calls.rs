//! An observer's calls to a broker: one question and its answer on each connection.

use millrace_metadata::Address;
use millrace_metadata::message::{FromBroker, Service, ToBroker};
use tokio::net::TcpStream;

use crate::wire::{self, GREETING_DEADLINE, WireError, within};

/// The broker's side, on a connection whose hello is unread. `None` hangs up.
pub async fn answer_observer<F>(
    stream: TcpStream,
    answer: impl FnOnce(ToBroker) -> F,
) -> Result<(), WireError>
where
    F: Future<Output = Option<FromBroker>>,
{
    let (mut reader, mut writer) = wire::answer(stream, Service::Broker).await?;
    let question = within(GREETING_DEADLINE, reader.receive()).await?;
    writer.send(answer(question).await.ok_or(WireError::OutOfTurn)?).await
}

pub(crate) async fn ask(address: &Address, question: ToBroker) -> Result<FromBroker, WireError> {
    let (mut reader, mut writer) = wire::dial(address, Service::Broker).await?;
    writer.send(question).await?;
    within(GREETING_DEADLINE, reader.receive()).await
}
