//! The broker's metrics, health and readiness. docs/monitoring.md lists what is exported.
//!
//! Each core counts in memory of its own. A scrape asks the cores for copies by message, and does
//! the rest on other threads.

mod groups;
mod inquiries;
mod meter;
mod partitions;
mod reading;
mod scrape;
mod stable;
mod traffic;
mod vitals;
mod watch;

pub(crate) use self::inquiries::Inquiries;
pub(crate) use self::meter::{Meter, Tally};
pub(crate) use self::reading::{Reading, Usage};
pub(crate) use self::vitals::vitals;
pub(crate) use self::watch::{Stage, Watch};

/// Clients make topics and groups, so each family that names them has at most this many series.
const SERIES: usize = 1000;

/// Keeps the heaviest rows, and gives the number of the others. Equal ones keep their order.
fn keep_heaviest<T, W: Ord>(rows: &mut Vec<T>, weight: impl Fn(&T) -> W) -> usize {
    let omitted = rows.len().saturating_sub(SERIES);
    if omitted > 0 {
        rows.sort_by_key(|row| std::cmp::Reverse(weight(row)));
        rows.truncate(SERIES);
    }
    omitted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lightest_and_then_the_last_are_omitted() {
        let mut rows = Vec::from_iter(0..SERIES + 5);
        assert_eq!(keep_heaviest(&mut rows, |row| *row == SERIES + 2), 5);
        assert_eq!(rows, Vec::from_iter([SERIES + 2].into_iter().chain(0..SERIES - 1)));
        assert_eq!(keep_heaviest(&mut rows, |row| *row), 0);
    }
}
