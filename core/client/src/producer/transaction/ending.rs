//! The steps from a transaction's last record to a producer that can begin the next.
//!
//! Once a commit has been sent, only the coordinator's word that it did not happen leads to an
//! abort. And whatever may still be on its way must not join the next transaction, so that gets a
//! new epoch: from the end itself under the second protocol, and by asking under the first.

use std::pin::pin;
use std::sync::Arc;

use millrace_protocol::ErrorCode;

use super::session::{Session, leaves_doubt};
use crate::producer::{Producer, Shared};
use crate::{Error, ErrorKind, Remedy, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    /// Wait for every record's result, which decides between the next two.
    Drain,
    Commit,
    Abort,
    RaiseEpoch,
    Done,
}

#[derive(Clone, Debug)]
pub(super) struct Ending {
    step: Step,
    /// Whether it committed, once that is known.
    verdict: Option<Result<()>>,
    /// Why `step` could not be taken.
    obstacle: Option<Error>,
    /// A request from before the commit may yet arrive.
    has_strays: bool,
    /// An attempt to commit may have taken effect.
    is_in_doubt: bool,
}

impl Ending {
    /// Commits, unless the transaction has failed or does so now.
    pub(super) fn new() -> Self {
        let (verdict, obstacle, has_strays, is_in_doubt) = Default::default();
        Self { step: Step::Drain, verdict, obstacle, has_strays, is_in_doubt }
    }

    /// Before the first transaction.
    pub(super) fn none() -> Self {
        let error = Error::new(ErrorKind::InvalidArgument, "no transaction has been begun");
        Self { step: Step::Done, verdict: Some(Err(error)), ..Self::new() }
    }

    /// In place of one that was lost with its task.
    pub(super) fn interrupted() -> Self {
        let error = Error::new(ErrorKind::Closed, "the client's runtime has shut down");
        Self { obstacle: Some(error.with_remedy(Remedy::Close)), is_in_doubt: true, ..Self::new() }
    }

    /// What keeps the next transaction from beginning.
    pub(super) fn obstacle(&self) -> Result<()> {
        self.obstacle.clone().map_or(Ok(()), Err)
    }

    pub(super) fn can_resume(&self) -> bool {
        self.obstacle.as_ref().is_some_and(|error| error.remedy() == Some(Remedy::Retry))
    }

    /// What the caller of a commit hears.
    pub(super) fn outcome(&self) -> Result<()> {
        match (&self.verdict, &self.obstacle) {
            (Some(Err(_)), Some(fatal)) if !self.can_resume() => Err(fatal.clone()),
            (Some(verdict), _) => verdict.clone(),
            (None, Some(error)) if self.is_in_doubt => {
                Err(error.reworded(error.kind(), format!("{error}; it may have been committed")))
            }
            (None, error) => Err(error.clone().expect("only an obstacle leaves no verdict")),
        }
    }

    /// Goes on until it is done or meets an obstacle. `producer` keeps the sender alive meanwhile.
    pub(super) async fn run(mut self, producer: Producer, session: Arc<Session>) -> Self {
        self.obstacle = None;
        while self.step != Step::Done {
            match self.advance(&producer.0.0, &session).await {
                Ok(next) => self.step = next,
                Err(error) => {
                    tracing::debug!(%error, "a transaction is not ended");
                    self.obstacle = Some(judge(error, &session));
                    break;
                }
            }
        }
        self
    }

    async fn advance(&mut self, shared: &Shared, session: &Session) -> Result<Step> {
        let own = shared.with_scope(|scope| scope.identity);
        let is_first_protocol = !session.is_second_protocol;
        let (identity, next) = match self.step {
            Step::Drain => {
                drain(shared).await;
                self.has_strays = session.take_doubt();
                let (has_begun, health) = shared.with_scope(|it| (it.has_begun, it.check()));
                if has_begun && health.is_ok() {
                    return Ok(Step::Commit);
                }
                self.verdict = Some(health);
                return Ok(if has_begun { Step::Abort } else { Step::Done });
            }
            Step::Commit => {
                let answer = session.end(own, true).await;
                self.is_in_doubt |= session.take_doubt();
                if let Err(error) = &answer
                    && self.rules_out_commit(error)
                {
                    let message = format!("the broker has aborted it, as after a timeout: {error}");
                    let error = error.reworded(ErrorKind::Aborted, message);
                    self.verdict = Some(Err(error.with_remedy(Remedy::Abort)));
                    return Ok(Step::Abort);
                }
                let identity = answer?;
                self.verdict = Some(Ok(()));
                let is_exposed = is_first_protocol && (self.has_strays || self.is_in_doubt);
                (identity, if is_exposed { Step::RaiseEpoch } else { Step::Done })
            }
            Step::Abort => match session.end(own, false).await {
                // The coordinator never heard of the transaction.
                Err(error)
                    if is_first_protocol && has_code(&error, ErrorCode::INVALID_TXN_STATE) =>
                {
                    (own, Step::RaiseEpoch)
                }
                answer => (answer?, if is_first_protocol { Step::RaiseEpoch } else { Step::Done }),
            },
            Step::RaiseEpoch => (session.init(Some(own)).await?, Step::Done),
            Step::Done => (own, Step::Done),
        };
        shared.with_scope(|scope| scope.identity = identity);
        Ok(next)
    }

    /// A coordinator answers the repeat of a commit that happened with success, so a wrong state
    /// speaks for earlier attempts too.
    fn rules_out_commit(&self, error: &Error) -> bool {
        has_code(error, ErrorCode::INVALID_TXN_STATE)
            || (has_code(error, ErrorCode::TRANSACTION_ABORTABLE) && !self.is_in_doubt)
    }
}

/// Waits until the sender has nothing left to do for the transaction.
async fn drain(shared: &Shared) {
    let unsettled = shared.buffer.lock().begin_flush();
    if !unsettled.is_empty() {
        shared.work.notify_one();
    }
    for outcome in unsettled {
        outcome.completion().await;
    }
    loop {
        let answer = pin!(shared.room.notified());
        if !shared.with_scope(|scope| scope.is_enlisting) {
            return;
        }
        answer.await;
    }
}

fn has_code(error: &Error, code: ErrorCode) -> bool {
    error.kafka_code() == Some(code.0)
}

/// Whether a step that failed is worth taking again.
fn judge(error: Error, session: &Session) -> Error {
    if error.kind() == ErrorKind::Fenced {
        let why = match session.is_second_protocol {
            _ if has_code(&error, ErrorCode::INVALID_PRODUCER_ID_MAPPING) => "or it has expired",
            true => "which only one may use",
            false => "or the transaction timed out",
        };
        let message = format!("{error}: a newer producer has the id, {why}");
        return error.reworded(ErrorKind::Fenced, message).with_remedy(Remedy::Close);
    }
    let may_pass = error.is_retriable()
        || has_code(&error, ErrorCode::TRANSACTION_ABORTABLE)
        || (error.kind() == ErrorKind::Broker && leaves_doubt(&error));
    error.with_remedy(if may_pass { Remedy::Retry } else { Remedy::Close })
}
