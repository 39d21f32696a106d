//! `millrace completions`: a shell's script, made from the flags themselves.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::Out;
use super::{Arguments, Failure};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  millrace completions bash > ~/.local/share/bash-completion/completions/millrace
  millrace completions zsh > \"${fpath[1]}/_millrace\"
  millrace completions fish > ~/.config/fish/completions/millrace.fish")]
pub(crate) struct Command {
    shell: Shell,
}

pub(crate) fn run(command: Command) -> Result<(), Failure> {
    // The generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(command.shell, &mut Arguments::command(), "millrace", &mut script);
    let mut out = Out::new();
    out.write_all(&script)?;
    Ok(out.flush()?)
}
