//! After SaslHandshake version 0, tokens travel as frames with no header. Those have no place for
//! an error, so a failure only closes the connection.

use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use millrace_protocol::Output;

use crate::connection::{Close, Frame, LoginError, Pending, Respond, Token};
use crate::executor::Permit;
use crate::handlers::Client;

struct Answer(LocalBoxFuture<'static, Result<Token, LoginError>>);

impl Respond for Answer {
    fn poll_respond(
        &mut self,
        output: &mut Output,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Permit>, Close>> {
        output.push_frame(&ready!(self.0.poll_unpin(context))?.bytes);
        Poll::Ready(Ok(None))
    }

    fn holds_memory(&self) -> bool {
        false
    }

    fn is_overdue(&self, _: Duration, _: Instant) -> bool {
        false
    }
}

pub(crate) fn take_bare_token(client: Rc<Client>, frame: Frame) -> Pending {
    let answer = async move { client.gate.take_token(&frame.bytes, &client.is_leaving).await };
    Box::new(Answer(answer.boxed_local()))
}
