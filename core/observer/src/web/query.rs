//! Which rows of a long table a request wants.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde_json::{Value, json};

/// The rows in one answer.
const SIZE: usize = 12;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Query {
    /// The topic, or the key of the group, whose rows are wanted.
    pub(super) subject: String,
    /// In lower case.
    filter: String,
    skip: usize,
}

impl Query {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut query = Self::default();
        for (name, value) in text.split('&').filter_map(|pair| pair.split_once('=')) {
            let value = decode(value).ok_or("the query must be percent-encoded UTF-8")?;
            match name {
                "topic" | "group" => query.subject = value,
                "filter" => query.filter = value.to_lowercase(),
                "skip" => query.skip = value.parse().map_err(|_| "skip must be a row's number")?,
                _ => {}
            }
        }
        Ok(query)
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.filter.is_empty() || name.to_lowercase().contains(&self.filter)
    }

    /// The page that has row `skip`, or the last if the table has shrunk.
    pub(super) fn slice<T>(&self, all: &[T], describe: impl FnMut(&T) -> Value) -> Value {
        let skip = self.skip.min(all.len().saturating_sub(1)) / SIZE * SIZE;
        let rows = Value::from_iter(all[skip..].iter().take(SIZE).map(describe));
        json!({"rows": rows, "skip": skip, "size": SIZE, "total": all.len()})
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Self::parse(parts.uri.query().unwrap_or_default())
            .map_err(|problem| (StatusCode::BAD_REQUEST, problem))
    }
}

fn decode(text: &str) -> Option<String> {
    let (mut bytes, mut decoded) = (text.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(match byte {
            b'+' => b' ',
            b'%' => (digit()? * 16 + digit()?) as u8,
            plain => plain,
        });
    }
    String::from_utf8(decoded).ok()
}
