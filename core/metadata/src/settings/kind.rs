//! The kinds of value that a setting can have, and their one spelling.

use Kind::{Boolean, GzipLevel, Integer, OneOf, Policies, Ratio, Release, Replicas};

pub(super) const INT: i64 = i32::MAX as i64;
pub(super) const LONG: i64 = i64::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Boolean,
    /// From the first to the second, inclusive.
    Integer(i64, i64),
    /// -1, or from 1 to 9.
    GzipLevel,
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// A release of Kafka's, such as `2.8-IV1`.
    Release,
    /// A list of `compact` and `delete`.
    Policies,
    /// `*`, or a list of `partition:broker`.
    Replicas,
}

/// What Kafka's tools are told that a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingType {
    Boolean,
    Text,
    Int,
    Long,
    Double,
    List,
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(move |_| !list.trim().is_empty())
}

impl Kind {
    /// The one spelling of a valid value, which is what gets compared and stored.
    pub(super) fn normalise(self, value: &str) -> Option<String> {
        let value = value.trim();
        let integer = || value.parse::<i64>().ok();
        let number = |text: &str| text.parse::<u32>().is_ok();
        let list = |valid: bool| {
            let mut seen = std::collections::BTreeSet::new();
            valid.then(|| Vec::from_iter(items(value).filter(|item| seen.insert(*item))).join(","))
        };
        match self {
            Boolean => value.to_ascii_lowercase().parse::<bool>().ok().map(|on| on.to_string()),
            Integer(min, max) => {
                integer().filter(|n| (min..=max).contains(n)).map(|n| n.to_string())
            }
            GzipLevel => integer().filter(|n| matches!(n, -1 | 1..=9)).map(|n| n.to_string()),
            Ratio => value
                .parse::<f64>()
                .ok()
                .filter(|n| (0.0..=1.0).contains(n))
                .map(|n| format!("{n:?}")),
            OneOf(choices) => choices.contains(&value).then(|| value.to_owned()),
            Release => {
                let (release, step) = value.split_once("-IV").unwrap_or((value, "0"));
                let is_valid = release.contains('.') && release.split('.').all(number);
                (is_valid && number(step)).then(|| value.to_owned())
            }
            Policies => list(items(value).all(|item| matches!(item, "compact" | "delete"))),
            Replicas => {
                let pair =
                    |item: &str| item.split_once(':').is_some_and(|(a, b)| number(a) && number(b));
                list(value == "*" || items(value).all(pair))
            }
        }
    }

    pub(super) fn describe(self) -> String {
        match self {
            Boolean => "true or false".into(),
            Integer(i64::MIN, LONG) => "an integer".into(),
            Integer(min, LONG) => format!("an integer, at least {min}"),
            Integer(min, max) => format!("an integer from {min} to {max}"),
            GzipLevel => "-1, or an integer from 1 to 9".into(),
            Ratio => "a number from 0 to 1".into(),
            OneOf(choices) => format!("one of {}", choices.join(", ")),
            Release => "a release of Kafka, such as 3.0 or 2.8-IV1".into(),
            Policies => "a list of compact and delete".into(),
            Replicas => "*, or a list of partition:broker".into(),
        }
    }

    pub(super) fn value_type(self) -> SettingType {
        match self {
            Boolean => SettingType::Boolean,
            Integer(_, LONG) => SettingType::Long,
            Integer(..) | GzipLevel => SettingType::Int,
            Ratio => SettingType::Double,
            OneOf(_) | Release => SettingType::Text,
            Policies | Replicas => SettingType::List,
        }
    }
}
