//! Internal to Millrace: what must hold for any input to each parser. docs/fuzzing.md is the manual.
//!
//! Each target's `check` panics if a property fails, and tells whether the input was accepted.
//! libFuzzer and the seeded tests call the same function.

pub mod batches;
pub mod console;
mod heap;
pub mod internal;
pub mod recovery;
pub mod requests;
#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]) -> bool,
    /// Inputs to start from, all of which are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        [$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: [Target; 5] = targets![requests, batches, internal, recovery, console];
