//! The `millrace` program: a module per command, and what they share.

mod acl;
mod completions;
mod connect;
mod consume;
mod delimiter;
mod failure;
mod group;
mod json;
mod log;
mod output;
mod produce;
mod quota;
mod stop;
mod table;
mod tasks;
mod time;
mod topic;
mod transaction;
mod user;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use connect::Connect;
use failure::Failure;

/// Sends and reads messages, and manages a Millrace or Apache Kafka cluster.
#[derive(Debug, Parser)]
#[command(name = "millrace", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Send lines, or whole files, to a topic
    Produce(produce::Command),
    /// Print the messages of topics
    Consume(consume::Command),
    /// List, describe, create, alter, trim and delete topics
    Topic(topic::Command),
    /// List consumer groups, show their lag, reset their offsets, and delete them
    Group(group::Command),
    /// List, describe and abort transactions
    Transaction(transaction::Command),
    /// List users, set their passwords, and delete them
    User(user::Command),
    /// List, add and remove the rules of who may do what
    Acl(acl::Command),
    /// List, set and remove limits on how fast clients write and read
    Quota(quota::Command),
    /// Dump or verify the data directory of a stopped broker
    Log(log::Command),
    /// Run long-lived programs on a set of workers, with an elected leader
    Tasks(tasks::Command),
    /// Print a script that completes this program's commands in a shell
    Completions(completions::Command),
}

async fn run(Arguments { command, connect }: Arguments) -> Result<(), Failure> {
    match command {
        Command::Produce(command) => produce::run(command, &connect).await,
        Command::Consume(command) => consume::run(command, &connect).await,
        Command::Topic(command) => topic::run(command, &connect).await,
        Command::Group(command) => group::run(command, &connect).await,
        Command::Transaction(command) => transaction::run(command, &connect).await,
        Command::User(command) => user::run(command, &connect).await,
        Command::Acl(command) => acl::run(command, &connect).await,
        Command::Quota(command) => quota::run(command, &connect).await,
        Command::Log(command) => log::run(command),
        Command::Tasks(command) => tasks::run(command, connect).await,
        Command::Completions(command) => completions::run(command),
    }
}

pub(crate) fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return misuse(&error),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(arguments));
        // A thread may be stuck on a pipe, or on a name server.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// The parser's errors quote the arguments, so they are escaped like any other text.
fn misuse(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    error.to_string().lines().for_each(output::note);
    ExitCode::from(2)
}
