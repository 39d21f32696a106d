//! What a command has to say, and its two renderings.

use std::fmt;
use std::io::Write;

use millrace_metadata::BrokerId;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A longer cell pushes the rest of its own row aside, and does not widen every other.
const COLUMN_WIDTH: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    tables: Vec<Table>,
    notes: Vec<String>,
    error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Table {
    name: String,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

/// Not a JSON value, because bincode cannot decode one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Cell {
    Empty,
    Flag(bool),
    Number(i64),
    Numbers(Vec<i64>),
    Text(String),
    /// A client's text, which may hold anything.
    Foreign(String),
    Unknown,
    /// Rounded in a table, and exact in JSON.
    Bytes(u64),
}

impl Answer {
    pub fn error(description: String) -> Self {
        Self::default().failing(description)
    }

    pub fn is_ok(&self) -> bool {
        self.error.is_none()
    }

    /// To standard output. Text ends with a line of `OK` or `ERR: description`; JSON is one line.
    pub fn print(&self, json: bool) {
        let text = if json { self.to_json() } else { self.to_string() } + "\n";
        // An observer outlives whoever was reading its output.
        let _ = std::io::stdout().write_all(text.as_bytes());
    }

    pub(super) fn failing(self, description: String) -> Self {
        // It must stay the last line.
        Self { error: Some(description.replace(char::is_control, " ")), ..self }
    }

    pub(super) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(super) fn table<const N: usize>(
        self,
        name: &str,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) -> Self {
        self.wide_table(name, &columns, rows.into_iter().map(Vec::from))
    }

    /// For rows that are put together from parts.
    pub(super) fn wide_table(
        mut self,
        name: &str,
        columns: &[&str],
        rows: impl Iterator<Item = Vec<Cell>>,
    ) -> Self {
        let columns = columns.iter().copied().map(String::from).collect();
        self.tables.push(Table { name: name.into(), columns, rows: rows.collect() });
        self
    }

    /// The ids and names in its tables, which the next command is likely to use.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for table in
            self.tables.iter().filter(|table| !["partitions", "moves"].contains(&&*table.name))
        {
            for (at, column) in table.columns.iter().enumerate() {
                if column == "id" || column == "name" {
                    names.extend(
                        table.rows.iter().filter_map(|row| row.get(at)).map(Cell::to_string),
                    );
                }
            }
        }
        names
    }

    pub fn to_json(&self) -> String {
        let ending = json!({ "ok": self.is_ok(), "error": self.error, "notes": self.notes });
        json_line(&self.add_tables_to(ending))
    }

    pub(super) fn add_tables_to(&self, mut answer: Value) -> Value {
        for Table { name, columns, rows } in &self.tables {
            let object = |row: &Vec<Cell>| {
                Map::from_iter(columns.iter().cloned().zip(row.iter().map(Cell::to_json)))
            };
            answer[name] = rows.iter().map(object).collect();
        }
        answer
    }

    pub(super) fn write_tables(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.iter().try_for_each(|table| writeln!(f, "{table}"))
    }
}

/// JSON allows some control characters as they are, and terminals obey them.
pub(super) fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for letter in value.to_string().chars() {
        match letter.is_control() {
            true => line += &format!("\\u{:04x}", u32::from(letter)),
            false => line.push(letter),
        }
    }
    line
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_tables(f)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", tame(note)))?;
        match &self.error {
            None => write!(f, "OK"),
            Some(description) => write!(f, "ERR: {description}"),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return writeln!(f, "{}: none", self.name);
        }
        writeln!(f, "{}:", self.name)?;
        let mut lines = vec![Vec::from_iter(self.columns.iter().map(|name| name.to_uppercase()))];
        lines.extend(self.rows.iter().map(|row| row.iter().map(Cell::to_string).collect()));
        let width = |at: usize| {
            lines.iter().filter_map(|line| line.get(at)).map(|text| text.chars().count()).max()
        };
        let widths: Vec<_> = (0..self.columns.len())
            .filter_map(width)
            .map(|width| width.min(COLUMN_WIDTH))
            .collect();
        for line in &lines {
            let cells = line.iter().zip(&widths).map(|(text, width)| format!("  {text:width$}"));
            writeln!(f, "{}", String::from_iter(cells).trim_end())?;
        }
        Ok(())
    }
}

impl Cell {
    pub(super) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Number(count as i64)
    }

    pub(super) fn brokers(brokers: impl IntoIterator<Item = BrokerId>) -> Self {
        Self::Numbers(brokers.into_iter().map(|id| id.0.into()).collect())
    }

    pub(super) fn measured(number: Option<i64>) -> Self {
        number.map_or(Self::Unknown, Self::Number)
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Empty | Self::Unknown => Value::Null,
            Self::Flag(flag) => json!(flag),
            Self::Number(number) => json!(number),
            Self::Bytes(bytes) => json!(bytes),
            Self::Numbers(numbers) => json!(numbers),
            Self::Text(text) | Self::Foreign(text) => json!(text),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => f.write_str(if *flag { "yes" } else { "no" }),
            Self::Number(number) => write!(f, "{number}"),
            Self::Numbers(numbers) if !numbers.is_empty() => {
                f.write_str(&Vec::from_iter(numbers.iter().map(i64::to_string)).join(","))
            }
            Self::Empty | Self::Numbers(_) => f.write_str("-"),
            Self::Text(text) => f.write_str(&tame(text)),
            Self::Foreign(text) => f.write_str(&escape(text)),
            Self::Unknown => f.write_str("unknown"),
            Self::Bytes(bytes @ ..1024) => write!(f, "{bytes}B"),
            Self::Bytes(bytes) => {
                let power = bytes.ilog(1024).min(4);
                let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
                write!(f, "{:.1}{unit}", *bytes as f64 / 1024_u64.pow(power) as f64)
            }
        }
    }
}

/// Host names and racks come from outside, and may hold what a terminal would obey.
fn tame(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A client's text in a form that is safe on a terminal, and that survives being typed at the end
/// of a command. No two texts have the same.
pub(crate) fn escape(text: &str) -> String {
    let mut shown = text.escape_debug().to_string();
    if shown.starts_with(' ') {
        shown.replace_range(..1, r"\u{20}");
    }
    match shown.pop() {
        None => shown += r#""""#,
        Some(last @ (' ' | ';')) => shown.extend(last.escape_unicode()),
        Some(last) => shown.push(last),
    }
    shown
}
