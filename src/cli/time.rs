//! Moments, as users write and read them.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat};
use millrace::values;

const EXPECTED: &str = "expected a time such as 2026-01-31T09:30:00Z, 2026-01-31, -2h, now, or \
                        milliseconds since 1970";
/// As seconds these are the years 2001 to 2286, and as milliseconds early 1970.
const LIKELY_SECONDS: Range<u64> = 1_000_000_000..10_000_000_000;

/// RFC 3339, a local date with or without a time, milliseconds since 1970, `now`, or a time ago
/// such as `-2h`. A flag that takes one needs `allow_hyphen_values`.
pub(crate) fn parse(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    let time = if text.eq_ignore_ascii_case("now") {
        SystemTime::now()
    } else if let Some(ago) = text.strip_prefix('-') {
        SystemTime::now() - span(ago).ok_or(EXPECTED)?
    } else if let Ok(number) = text.parse::<i64>() {
        let number = number.unsigned_abs();
        if LIKELY_SECONDS.contains(&number) {
            return Err(format!("this looks like seconds; give milliseconds, as {number}000"));
        }
        UNIX_EPOCH + Duration::from_millis(number)
    } else {
        calendar(text)?
    };
    // On the wire, a negative time means something else.
    Ok(time.max(UNIX_EPOCH))
}

fn span(text: &str) -> Option<Duration> {
    match text.strip_suffix(['d', 'D']) {
        Some(days) => values::duration(&format!("{days}h")).ok().map(|hours| hours * 24),
        None => values::duration(text).ok(),
    }
}

fn calendar(text: &str) -> Result<SystemTime, String> {
    // chrono would take 01-02-03 for a day in the year 1.
    if text.find('-') != Some(4) {
        return Err(EXPECTED.into());
    }
    let text = text.to_uppercase().replacen(' ', "T", 1);
    let forms = ["%FT%T%.f", "%FT%R"];
    let zoned = |form| DateTime::parse_from_str(&text, &format!("{form}%#z")).ok();
    if let Some(time) = forms.into_iter().find_map(zoned) {
        return Ok(time.into());
    }
    let local = (forms.iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok()))
        .or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))
        .ok_or(EXPECTED)?;
    local.and_local_timezone(Local).single().map(Into::into).ok_or_else(|| {
        "the local clocks skip or repeat this time; add its zone, such as Z or +01:00".into()
    })
}

/// RFC 3339 in UTC. A record with no time, or one beyond the calendar, shows its number.
pub(crate) fn format(timestamp_ms: i64) -> String {
    match DateTime::from_timestamp_millis(timestamp_ms).filter(|_| timestamp_ms >= 0) {
        Some(time) => time.to_rfc3339_opts(SecondsFormat::Millis, true),
        None => timestamp_ms.to_string(),
    }
}
