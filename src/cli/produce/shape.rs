//! What a piece of the input means: the flags that say so, and the record that it becomes.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use bytes::Bytes;
use clap::builder::{OsStringValueParser, TypedValueParser};
use indicatif::HumanBytes;
use millrace::values;
use millrace_client::{Header, Record};

use super::input::Cutting;
use crate::cli::{delimiter, json};

/// JSON spends six bytes on a control character.
const JSON_GROWTH: usize = 6;
/// For what a piece holds besides its key and value: delimiters, or JSON's other fields.
const PIECE_MARGIN: usize = 1 << 20;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Messages")]
pub(super) struct Shape {
    /// Give every message this key
    #[arg(short, long, group = "keys", conflicts_with = "json")]
    #[arg(value_parser = OsStringValueParser::new().map(|key| Bytes::from(key.into_vec())))]
    key: Option<Bytes>,
    /// Take each message's key from before the first of these, such as : or \t
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = delimiter::parse_nonempty)]
    #[arg(group = "keys", conflicts_with_all = ["json", "whole"])]
    key_delimiter: Option<Bytes>,
    /// Add a header to every message; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(header))]
    headers: Vec<Header>,
    /// Send to this partition [default: by key, or round-robin without one]
    #[arg(short, long, value_name = "N", value_parser = values::number::<i32>(0..=i32::MAX.into()))]
    partition: Option<i32>,
    /// Send an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long, requires = "keys", conflicts_with = "json")]
    tombstones: bool,
    /// What ends a message, such as \0 [default: a newline]
    #[arg(short = 'D', long, value_name = "TEXT", value_parser = delimiter::parse_nonempty)]
    #[arg(conflicts_with_all = ["json", "whole"])]
    delimiter: Option<Bytes>,
    /// Send each file as one message, byte for byte
    #[arg(short, long, conflicts_with = "json")]
    whole: bool,
    /// Read the lines that `consume --json` writes
    #[arg(short, long)]
    json: bool,
    /// With --json, send each message to the partition that its line names
    #[arg(long, requires = "json", conflicts_with_all = ["partition", "keys", "whole", "delimiter"])]
    keep_partitions: bool,
    /// Keep a byte-order mark and the CR of a CRLF, and do not convert UTF-16
    #[arg(long, conflicts_with = "json")]
    binary: bool,
    /// Leave out empty lines
    #[arg(long)]
    skip_empty: bool,
    /// The largest key plus value
    #[arg(long, value_name = "SIZE", default_value = "10MiB", value_parser = values::size)]
    max_bytes: usize,
}

fn header(text: OsString) -> Result<Header, &'static str> {
    let text = Bytes::from(text.into_vec());
    let at = memchr::memchr(b'=', &text).filter(|at| *at > 0).ok_or("expected NAME=VALUE")?;
    let name = str::from_utf8(&text[..at]).map_err(|_| "expected a name in UTF-8")?;
    Ok(Header::new(name, text.slice(at + 1..)))
}

#[derive(Debug, Default)]
struct Parts {
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<Header>,
    partition: Option<i32>,
    timestamp_ms: Option<i64>,
}

impl Shape {
    pub(super) fn cutting(&self) -> Cutting {
        let newline = Bytes::from_static(b"\n");
        let delimiter = (!self.whole).then(|| self.delimiter.clone().unwrap_or(newline));
        Cutting {
            is_text: !self.binary && delimiter.as_ref().is_some_and(|bytes| !bytes.contains(&0)),
            delimiter,
            longest: self.max_bytes * if self.json { JSON_GROWTH } else { 1 } + PIECE_MARGIN,
            too_long: self.too_long(),
        }
    }

    fn too_long(&self) -> String {
        format!("larger than {}, the limit of --max-bytes", HumanBytes(self.max_bytes as u64))
    }

    /// The record and the size of its key and value, or `None` for an empty piece that is skipped.
    pub(super) fn record(
        &self,
        topic: &Arc<str>,
        piece: Bytes,
    ) -> Result<Option<(Record, usize)>, String> {
        let is_skipped = match self.json {
            true => piece.trim_ascii().is_empty(),
            false => piece.is_empty() && (self.skip_empty || self.key_delimiter.is_some()),
        };
        if is_skipped {
            return Ok(None);
        }
        let parts = if self.json { self.json_parts(&piece) } else { self.plain_parts(piece) }?;
        let size = parts.key.iter().chain(&parts.value).map(Bytes::len).sum();
        if size > self.max_bytes {
            return Err(self.too_long());
        }
        let mut record = match (parts.key, parts.value) {
            (Some(key), Some(value)) => Record::new(topic.clone(), value).key(key),
            (None, Some(value)) => Record::new(topic.clone(), value),
            (Some(key), None) => Record::tombstone(topic.clone(), key),
            (None, None) => Record::null(topic.clone()),
        };
        for header in parts.headers.into_iter().chain(self.headers.iter().cloned()) {
            record = record.header(header);
        }
        if let Some(partition) = parts.partition.or(self.partition) {
            record = record.partition(partition);
        }
        if let Some(timestamp_ms) = parts.timestamp_ms {
            record = record.timestamp_ms(timestamp_ms);
        }
        Ok(Some((record, size)))
    }

    fn plain_parts(&self, piece: Bytes) -> Result<Parts, String> {
        let (key, value) = match &self.key_delimiter {
            None => (self.key.clone(), piece),
            Some(delimiter) => {
                let at = memchr::memmem::find(&piece, delimiter).ok_or_else(|| {
                    let shown = String::from_utf8_lossy(delimiter);
                    format!("no \"{shown}\" ends the key; a message with no key starts with one")
                })?;
                ((at > 0).then(|| piece.slice(..at)), piece.slice(at + delimiter.len()..))
            }
        };
        let is_tombstone = self.tombstones && value.is_empty();
        Ok(Parts { key, value: (!is_tombstone).then_some(value), ..Parts::default() })
    }

    fn json_parts(&self, piece: &[u8]) -> Result<Parts, String> {
        // serde would take an array for the fields in their order.
        if !piece.trim_ascii_start().starts_with(b"{") {
            return Err("expected one JSON object on each line, as `consume --json` writes".into());
        }
        let line: json::Line = serde_json::from_slice(piece).map_err(|error| {
            // The parser saw only this line, and would call it line 1.
            error.to_string().replace(" at line 1 column ", " at column ")
        })?;
        if self.keep_partitions && line.partition.is_none() {
            return Err("no \"partition\" for --keep-partitions to keep".into());
        }
        let bytes = |data: json::Data| Bytes::from(data.0.into_owned());
        let header = |header: json::Header| match header.value {
            Some(value) => Header::new(&*header.key, bytes(value)),
            None => Header::null(&*header.key),
        };
        Ok(Parts {
            key: line.key.map(bytes),
            value: line.value.map(bytes),
            headers: line.headers.into_iter().map(header).collect(),
            partition: line.partition.filter(|_| self.keep_partitions),
            // On the wire, -1 stands for a record with no time.
            timestamp_ms: line.timestamp.filter(|timestamp| *timestamp != -1),
        })
    }
}
