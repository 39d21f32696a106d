//! The bytes between messages, or between a key and its value.

use bytes::Bytes;

const EXPECTED: &str = r"expected text with the escapes \n, \r, \t, \0, \\ or \xNN";

/// A shell cannot pass a NUL, and makes a tab hard to type, so this takes escapes.
pub(super) fn parse(text: &str) -> Result<Bytes, String> {
    let mut bytes = Vec::new();
    let mut rest = text.bytes();
    while let Some(byte) = rest.next() {
        let meant = if byte == b'\\' { escape(&mut rest) } else { Some(byte) };
        bytes.push(meant.ok_or(EXPECTED)?);
    }
    Ok(bytes.into())
}

/// For input, which cannot be split at nothing.
pub(super) fn parse_nonempty(text: &str) -> Result<Bytes, String> {
    if text.is_empty() { Err("expected at least one character".into()) } else { parse(text) }
}

fn escape(rest: &mut impl Iterator<Item = u8>) -> Option<u8> {
    Some(match rest.next()? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'0' => 0,
        b'\\' => b'\\',
        b'x' => {
            let mut digit = || char::from(rest.next()?).to_digit(16);
            (digit()? * 16 + digit()?) as u8
        }
        _ => return None,
    })
}
