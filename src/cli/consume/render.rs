//! How a message is printed.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;
use millrace_client::{Header, Message};

use crate::cli::json::{self, Data};
use crate::cli::{delimiter, output};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Render {
    /// Print each key, and then this, before the value
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = delimiter::parse)]
    key_delimiter: Option<Bytes>,
    /// What follows each value, such as \0, or '' for nothing
    #[arg(short = 'D', long, value_name = "TEXT", value_parser = delimiter::parse)]
    #[arg(default_value = r"\n")]
    delimiter: Bytes,
    /// Print a line of JSON for each message, with all its fields
    #[arg(short, long, conflicts_with_all = ["key_delimiter", "delimiter"])]
    json: bool,
}

impl Render {
    pub(super) fn append(
        &self,
        text: &mut Vec<u8>,
        message: &Message,
        is_terminal: bool,
    ) -> io::Result<()> {
        if self.json {
            return output::json_line(text, &line(message));
        }
        let mut field = |bytes: &[u8], delimiter: &[u8]| {
            match is_terminal {
                true => text.extend_from_slice(output::printable(bytes).as_bytes()),
                false => text.extend_from_slice(bytes),
            }
            text.extend_from_slice(delimiter);
        };
        if let Some(delimiter) = &self.key_delimiter {
            field(message.key().unwrap_or_default(), delimiter);
        }
        field(message.value().unwrap_or_default(), &self.delimiter);
        Ok(())
    }
}

fn line(message: &Message) -> json::Line<'_> {
    json::Line {
        topic: Some(message.topic().into()),
        partition: Some(message.partition()),
        offset: Some(message.offset()),
        timestamp: Some(message.timestamp_ms()),
        key: message.key().map(data),
        value: message.value().map(data),
        headers: message.headers().iter().map(header).collect(),
    }
}

fn header(header: &Header) -> json::Header<'_> {
    json::Header { key: header.key().into(), value: header.value().map(|value| data(value)) }
}

fn data(bytes: &[u8]) -> Data<'_> {
    Data(Cow::Borrowed(bytes))
}
