//! The user's command line: messages, topics, groups, tasks and stored logs.

use std::process::ExitCode;

#[path = "../cli/mod.rs"]
mod cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::main()
}
