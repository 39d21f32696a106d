//! Why a command ended early, and how the user is told.

use std::fmt::{self, Display};
use std::io;
use std::process::ExitCode;

use super::output;

#[derive(Debug)]
pub(crate) struct Failure {
    /// `None` when the reader of the output has gone, as `head` does. That is no fault.
    message: Option<String>,
}

impl Failure {
    /// One line that names the cause. Its control characters are escaped when it is printed.
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: Some(message.to_string()) }
    }

    pub(super) fn report(self) -> ExitCode {
        let Some(message) = self.message else { return ExitCode::SUCCESS };
        output::note(format_args!("error: {message}"));
        ExitCode::FAILURE
    }
}

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message.as_deref().unwrap_or("the output is closed"))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { message: (error.kind() != io::ErrorKind::BrokenPipe).then(|| error.to_string()) }
    }
}

impl From<millrace_client::Error> for Failure {
    fn from(error: millrace_client::Error) -> Self {
        Self::new(error)
    }
}
