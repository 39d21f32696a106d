//! Results as aligned tables or as JSON. Both come from the same values, so they cannot disagree.

mod each;

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::Failure;
use super::output::{self, Out};

const GAP: &str = "  ";

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Format {
    /// Print JSON instead of tables
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

impl Format {
    /// Prints `value` as one line of JSON, or else the blocks that `text` makes of it.
    pub(crate) fn print<const N: usize>(
        self,
        value: &Value,
        text: impl FnOnce(&Value) -> [Block; N],
    ) -> Result<(), Failure> {
        let mut out = Out::new();
        if self.json {
            output::json_line(&mut out, value)?;
        } else {
            let blocks = text(value).into_iter().filter(|block| !block.rows.is_empty());
            for (index, block) in blocks.enumerate() {
                if index > 0 {
                    writeln!(out)?;
                }
                block.write(&mut out)?;
            }
        }
        Ok(out.flush()?)
    }
}

/// Escaped cells in columns.
#[derive(Debug, Default)]
pub(crate) struct Block {
    rows: Vec<Vec<String>>,
    is_numeric: Vec<bool>,
}

impl Block {
    /// A heading, and a line for each object in the array `rows`.
    pub(crate) fn table(rows: &Value, keys: &[&str]) -> Self {
        let rows = rows.as_array().map_or(&[][..], Vec::as_slice);
        let lines = rows.iter().map(|row| keys.iter().map(|key| cell(&row[key])).collect());
        let headings = keys.iter().map(|key| heading(key)).collect();
        Self {
            rows: std::iter::once(headings).chain(lines).collect(),
            is_numeric: keys.iter().map(|key| rows.iter().any(|it| it[key].is_number())).collect(),
        }
    }

    /// A line for each of an object's fields.
    pub(crate) fn fields(object: &Value, keys: &[&str]) -> Self {
        let rows = keys.iter().map(|key| vec![heading(key), cell(&object[key])]);
        Self { rows: rows.collect(), is_numeric: vec![false; 2] }
    }

    /// Hides a table that has only its heading.
    pub(crate) fn unless_empty(self) -> Self {
        if self.rows.len() > 1 { self } else { Self::default() }
    }

    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let widest = |column: usize| self.rows.iter().map(|row| row[column].width()).max();
        let widths = Vec::from_iter((0..self.is_numeric.len()).filter_map(widest));
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, width), is_numeric) in row.iter().zip(&widths).zip(&self.is_numeric) {
                let padding = " ".repeat(width - cell.width());
                line.extend(if *is_numeric {
                    [&*padding, cell, GAP]
                } else {
                    [cell, &*padding, GAP]
                });
            }
            writeln!(out, "{}", line.trim_end_matches(' '))?;
        }
        Ok(())
    }
}

fn heading(key: &str) -> String {
    key.to_uppercase().replace('_', "-")
}

/// Never blank, so that each line has the same number of columns.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Array(items) if items.is_empty() => "-".into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(cell)).join(","),
        Value::String(text) if text.is_empty() => "\"\"".into(),
        Value::String(text) => output::printable(text.as_bytes()).into(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                format!("{}:{}", output::printable(key.as_bytes()), cell(value))
            };
            let shown = Vec::from_iter(fields.iter().map(field)).join(" ");
            if fields.is_empty() { "-".into() } else { shown }
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
