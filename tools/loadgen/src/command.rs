//! The `loadgen` program.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::{Control, Error, Options, Report, run_with};

static CONTROL: Control = Control::new();

/// Runs the command line. The status is 2 for bad flags, and 1 for any other failure.
pub fn main() -> ExitCode {
    let options = Options::parse();
    stop_on_signals();
    let outcome = run_with(&options, &CONTROL);
    let printed = match &outcome {
        Ok(report) => print(report, options.json),
        Err(Error::Unverified(report)) => print(report, options.json),
        Err(_) => Ok(()),
    };
    match (outcome, printed) {
        (Ok(_), Ok(())) => ExitCode::SUCCESS,
        (Err(error), _) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, Error::Options(_)) { 2 } else { 1 })
        }
        (Ok(_), Err(error)) => {
            eprintln!("error: cannot print the report: {error}");
            ExitCode::FAILURE
        }
    }
}

fn print(report: &Report, json: bool) -> io::Result<()> {
    let text = if json { serde_json::to_string(report)? } else { report.to_string() };
    writeln!(io::stdout(), "{text}")
}

/// The first Ctrl-C or SIGTERM ends the load and keeps its report. The second ends the process.
fn stop_on_signals() {
    extern "C" fn stop(signal: libc::c_int) {
        CONTROL.stop();
        // SAFETY: `signal` may be called from a handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic and calls `signal`.
        unsafe { libc::signal(signal, stop as *const () as libc::sighandler_t) };
    }
}
