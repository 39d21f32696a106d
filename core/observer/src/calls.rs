//! Calls to a broker: one question and its answer on each connection.

use millrace_metadata::Address;
use millrace_metadata::message::{FromBroker, Service, ToBroker};

use crate::wire::{self, GREETING_DEADLINE, WireError, within};
use crate::{Proved, Trust};

/// The broker's side, on a connection whose hello is unread. `None` hangs up.
pub async fn answer_observer<F>(
    caller: Proved,
    answer: impl FnOnce(ToBroker) -> F,
) -> Result<(), WireError>
where
    F: Future<Output = Option<FromBroker>>,
{
    let (mut reader, mut writer) = wire::answer(caller, Service::Broker).await?;
    let question = within(GREETING_DEADLINE, reader.receive()).await?;
    writer.send(answer(question).await.ok_or(WireError::OutOfTurn)?).await
}

/// It logs a refusal.
pub async fn ask_broker(
    trust: &Trust,
    address: &Address,
    question: ToBroker,
) -> Result<FromBroker, WireError> {
    let line = wire::dial(trust, address, Service::Broker).await;
    let (mut reader, mut writer) = line.inspect_err(|error| error.report(address))?;
    writer.send(question).await?;
    within(GREETING_DEADLINE, reader.receive()).await
}
