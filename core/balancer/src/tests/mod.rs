mod checks;
mod failures;
mod loads;
mod meters;
mod plans;
mod properties;
mod world;

use std::time::Duration;

use millrace_metadata::BrokerId;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The difference between the highest and the lowest.
fn spread(counts: impl IntoIterator<Item = usize>) -> usize {
    let counts = Vec::from_iter(counts);
    counts.iter().max().unwrap_or(&0) - counts.iter().min().unwrap_or(&0)
}

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
const THREE: BrokerId = BrokerId(3);
const FOUR: BrokerId = BrokerId(4);
