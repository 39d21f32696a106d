//! A program that is being measured.

use std::process::{Child, Command};

use crate::Result;

/// It does not outlive the benchmark's interest in it.
#[derive(Debug)]
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        let program = command.get_program().display();
        Ok(Self(child.map_err(|error| format!("cannot start {program}: {error}"))?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
