//! What the requests that change metadata have in common: the observer decides each row on its
//! own, and the answer comes once every core has the change.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;

use millrace_observer::{AdminError, Results};
use millrace_protocol::ErrorCode;

use crate::executor::Core;

/// An error code with its message.
pub(in crate::handlers) type Failure = (ErrorCode, String);

/// An error of the observer's, which clients are told with its own words.
pub(in crate::handlers) trait Refusal: Display {
    fn code(&self) -> ErrorCode;

    fn failure(&self) -> Failure {
        (self.code(), self.to_string())
    }
}

impl Refusal for AdminError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Unavailable | Self::UnknownOutcome => ErrorCode::REQUEST_TIMED_OUT,
            Self::OldObserver => ErrorCode::UNSUPPORTED_VERSION,
            Self::TooLarge => ErrorCode::POLICY_VIOLATION,
        }
    }
}

pub(in crate::handlers) fn invalid(message: impl Into<String>) -> Failure {
    (ErrorCode::INVALID_REQUEST, message.into())
}

/// The two fields in which a row reports its outcome.
pub(in crate::handlers) fn status(result: Result<(), Failure>) -> (ErrorCode, Option<String>) {
    result.map_or_else(|(code, message)| (code, Some(message)), |()| (ErrorCode::NONE, None))
}

/// A thing that a request names twice gets one row. Gives the first mention of each, in order,
/// with its later ones.
pub(in crate::handlers) fn mentions<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(T, Vec<T>)> {
    let (mut rows, mut places) = (Vec::<(T, Vec<T>)>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(rows.len());
        match rows.get_mut(place) {
            Some((_, repeats)) => repeats.push(item),
            None => rows.push((item, Vec::new())),
        }
    }
    rows
}

/// Asks the observer about the rows that passed the broker's checks. Each label gets its result.
pub(in crate::handlers) async fn decide<L, A, T, E: Refusal, F: Future<Output = Results<T, E>>>(
    core: &Core,
    rows: impl IntoIterator<Item = (L, Result<A, Failure>)>,
    ask: impl FnOnce(Vec<A>) -> F,
) -> Vec<(L, Result<T, Failure>)> {
    let mut wanted = Vec::new();
    let set_aside =
        |(label, checked): (L, Result<A, _>)| (label, checked.map(|it| wanted.push(it)));
    let rows: Vec<_> = rows.into_iter().map(set_aside).collect();

    let (mut decided, mut trouble) = (Vec::new().into_iter(), AdminError::UnknownOutcome);
    if !wanted.is_empty() {
        match ask(wanted).await {
            Ok(results) => {
                core.catch_up(results.version).await;
                decided = results.value.into_iter();
            }
            Err(error) => trouble = error,
        }
    }
    let mut next = |()| decided.next().ok_or_else(|| trouble.failure())?.map_err(|it| it.failure());
    rows.into_iter().map(|(label, checked)| (label, checked.and_then(&mut next))).collect()
}
