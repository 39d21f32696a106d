//! `millrace tasks`: the leader controller, with programs for tasks.

mod file;
mod keeper;
mod list;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

use millrace::values;
use millrace_client::controller::{ControllerConfig, EvenSpread, LeaderController, TaskClient};
use tracing::level_filters::LevelFilter;

use self::file::WorkerFile;
use super::stop::Stop;
use super::table::Format;
use super::{Connect, Failure};

/// How long a leader that is told to end may go on waiting for brokers that do not answer.
const LEAVING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster of tasks")]
struct Cluster {
    /// Its name, which is also its leaders' consumer group
    #[arg(long, global = true, value_name = "NAME")]
    #[arg(env = "MILLRACE_TASKS_CLUSTER", default_value = "tasks")]
    cluster: String,
    /// [default: CLUSTER-commands]
    #[arg(long, global = true, value_name = "TOPIC")]
    command_topic: Option<String>,
    /// [default: CLUSTER-assignments]
    #[arg(long, global = true, value_name = "TOPIC")]
    assignment_topic: Option<String>,
    /// [default: CLUSTER-control]
    #[arg(long, global = true, value_name = "TOPIC")]
    control_topic: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Stand for leader, and spread the started tasks evenly over the workers
    Leader {
        /// How often to decide
        #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "250ms")]
        tick: Duration,
        /// How long after a leader falls silent another takes over
        #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "10s")]
        session_timeout: Duration,
    },
    /// Offer the tasks of a file, and run those that the leader gives this worker
    Worker {
        /// A TOML file with a [tasks.NAME] table and a command for each task
        file: PathBuf,
        /// The worker's name [default: the file's `name`, or else the host's]
        #[arg(long)]
        name: Option<String>,
    },
    /// Have a task run, and kept running
    Start {
        /// As in the workers' files
        name: String,
    },
    /// Have a task stopped
    Stop {
        /// As in the workers' files
        name: String,
    },
    /// Show the started tasks and their workers
    List(Format),
    #[command(hide = true)]
    Keep(keeper::Command),
}

impl Cluster {
    fn config(self, connect: &Connect) -> Result<ControllerConfig, Failure> {
        let mut config = ControllerConfig::new(connect.config()?, self.cluster);
        if let Some(topic) = self.command_topic {
            config = config.command_topic(topic);
        }
        if let Some(topic) = self.assignment_topic {
            config = config.assignment_topic(topic);
        }
        if let Some(topic) = self.control_topic {
            config = config.control_topic(topic);
        }
        Ok(config)
    }
}

pub(crate) async fn run(
    Command { action, cluster }: Command,
    mut connect: Connect,
) -> Result<(), Failure> {
    let is_service = matches!(action, Action::Leader { .. } | Action::Worker { .. });
    let level = if is_service { LevelFilter::INFO } else { LevelFilter::WARN };
    millrace::logging::start(level, millrace::logging::Format::Text);
    let client = TaskClient::connect;
    match action {
        Action::Leader { tick, session_timeout } => {
            let config = cluster.config(&connect)?;
            lead(config.tick_interval(tick).session_timeout(session_timeout)).await?;
        }
        Action::Worker { file, name } => {
            let file = WorkerFile::read(&file)?;
            file.fill_in(&mut connect.access);
            worker::run(cluster.config(&connect)?, file, name).await?;
        }
        Action::Start { name } => _ = client(cluster.config(&connect)?).await?.start(&name).await?,
        Action::Stop { name } => _ = client(cluster.config(&connect)?).await?.stop(&name).await?,
        Action::List(format) => list::run(cluster.config(&connect)?, format).await?,
        Action::Keep(command) => keeper::run(command).await?,
    }
    Ok(())
}

async fn lead(config: ControllerConfig) -> Result<(), Failure> {
    let leader = LeaderController::new(config, EvenSpread::new())?;
    let (mut stop, mut watchdog) = (Stop::listen()?, Stop::listen()?);
    let overdue = async {
        watchdog.requested().await;
        tokio::time::sleep(LEAVING_TIMEOUT).await;
    };
    tracing::info!("Standing for leader");
    tokio::select! {
        outcome = leader.run(stop.requested()) => Ok(outcome?),
        () = overdue => Err(Failure::new("could not leave the group: the brokers do not answer")),
    }
}
