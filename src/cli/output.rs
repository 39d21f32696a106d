//! Standard output and standard error, and text that is safe to show on a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Buffered standard output. End with `flush`: a drop flushes too, but hides a full disk.
#[derive(Debug)]
pub(crate) struct Out(BufWriter<Stdout>);

impl Out {
    pub(crate) fn new() -> Self {
        Self(BufWriter::new(io::stdout()))
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.0.get_ref().is_terminal()
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(explained)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(explained)
    }
}

fn explained(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
}

/// Ends when standard output has lost its reader, which a write would find only once there is
/// something to write.
pub(crate) async fn closed() {
    // SAFETY: nothing in this program closes or replaces its standard output.
    let watch = unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::WRITABLE) };
    // A file cannot be watched, and has no reader to lose.
    if let Ok(watch) = watch {
        while let Ok(mut event) = watch.writable().await {
            if event.ready().is_write_closed() {
                return;
            }
            event.clear_ready();
        }
    }
    std::future::pending().await
}

/// One escaped line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn note(line: impl Display) {
    let line = format!("{}\n", printable(line.to_string().as_bytes()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Text with its control characters (C0, DEL and C1) and its bytes that are not UTF-8 as escapes.
pub(crate) fn printable(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(char::is_control)
    {
        return text.into();
    }
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                plain if !plain.is_control() => shown.push(plain),
                ascii if ascii.is_ascii() => _ = write!(shown, "{}", (ascii as u8).escape_ascii()),
                other => shown.extend(other.escape_unicode()),
            }
        }
        let _ = write!(shown, "{}", chunk.invalid().escape_ascii());
    }
    shown.into()
}

/// One line of JSON that holds no raw control character.
pub(crate) fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, AllControls))?;
    out.write_all(b"\n")
}

/// JSON itself asks only for C0 to be escaped, and a terminal obeys DEL and C1 too.
struct AllControls;

impl serde_json::ser::Formatter for AllControls {
    fn write_string_fragment<W>(&mut self, out: &mut W, mut text: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        while let Some((at, control)) = text.char_indices().find(|(_, c)| c.is_control()) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
