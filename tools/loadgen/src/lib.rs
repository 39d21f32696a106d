//! Internal to Millrace: load and latency against any Kafka-protocol address.
//!
//! A run is one thread. It prepares the topic over blocking connections, then drives every producer
//! and consumer from one epoll loop. docs/loadgen.md defines what is measured.

mod access;
mod admin;
mod alarm;
mod cluster;
mod command;
mod consume;
mod control;
mod driver;
mod error;
mod link;
mod login;
mod meter;
mod network;
mod options;
mod payload;
mod preset;
mod produce;
mod progress;
mod report;
mod schedule;
mod scout;
mod socket;
#[cfg(test)]
mod tests;
mod verify;
mod versions;
mod workload;

pub use access::Access;
pub use command::main;
pub use control::Control;
pub use error::Error;
pub use millrace_protocol::ErrorCode;
pub use millrace_protocol::batch::Compression;
pub use options::{Acks, Options};
pub use preset::Preset;
pub use report::{Curve, Latency, Report, Throughput};
pub use verify::Verification;

/// Runs a load to its end. A failed verification is an [`Error::Unverified`].
pub fn run(options: &Options) -> Result<Report, Error> {
    run_with(options, &Control::new())
}

/// Like [`run`], for a load that another thread watches or stops.
pub fn run_with(options: &Options, control: &Control) -> Result<Report, Error> {
    options.check()?;
    if let Some(preset) = options.workload {
        let topic = format!("loadgen-{:08x}", fastrand::u32(..));
        let options = Options { topic, delete_topic: true, ..options.clone() };
        preset.preparation(&options).map(|load| run_with(&load, control)).transpose()?;
        return run_with(&preset.shape(&options), control);
    }
    let prepared = admin::prepare(options)?;
    let stored_before = admin::sum(&prepared.starts);
    let (report, mut cluster) =
        driver::Driver::new(options, control, prepared).map_err(Error::Poll)?.run()?;
    if report.verification.as_ref().is_some_and(|found| !found.passed()) {
        return Err(Error::Unverified(Box::new(report)));
    }
    if options.is_bare {
        cluster = admin::confirm_count(options, cluster, stored_before, report.acknowledged)?;
    }
    if options.delete_topic {
        admin::delete_topic(options, cluster)?;
    }
    Ok(report)
}
