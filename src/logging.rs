//! Logs go to standard error, and a panic on any thread stops the process.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start(level: LevelFilter) {
    // Libraries log their inner workings at levels meant for an operator.
    let libraries =
        if level == LevelFilter::TRACE { LevelFilter::INFO } else { LevelFilter::ERROR };
    let targets = Targets::new().with_target("millrace", level).with_default(libraries.min(level));
    let format = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format.log_internal_errors(false)).with(targets).init();

    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
