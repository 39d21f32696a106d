//! The gate's load, and a load that lasts as long as something else does.

use std::thread;
use std::time::Duration;

use millrace_loadgen::{Control, Options, Report, run_with};

use crate::Result;

pub const RECORDS_PER_S: u64 = 20_000;
pub const RECORD_BYTES: usize = 1 << 10;

pub fn gate(address: &str) -> Options {
    Options {
        topic: "latency".into(),
        partitions: Some(64),
        producers: 4,
        consumers: 2,
        rate: Some(RECORDS_PER_S),
        record_size: RECORD_BYTES,
        warm_up: Duration::from_secs(2),
        verify: true,
        ..Options::new(address)
    }
}

/// Calls `action` once the first record is acknowledged, and ends the load when it returns.
pub fn during<T>(options: Options, action: impl FnOnce() -> Result<T>) -> Result<(Report, T)> {
    let options = Options { duration: Some(Duration::from_secs(3600)), ..options };
    let control = Control::new();
    thread::scope(|scope| {
        let load = scope.spawn(|| run_with(&options, &control));
        while control.acknowledged() == 0 && !load.is_finished() {
            thread::sleep(Duration::from_millis(10));
        }
        let outcome = action();
        control.stop();
        Ok((load.join().expect("the load does not panic")?, outcome?))
    })
}
