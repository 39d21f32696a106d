//! Electing one leader and spreading long-running tasks over workers, using only topics.
//!
//! Any number of processes run a [`LeaderController`], and one of them leads. Each [`Worker`]
//! offers tasks by name. A [`TaskClient`] starts and stops them, and reads where they are. No task
//! runs on two workers at once, and tasks keep running while there is no leader.
//!
//! ```
//! use millrace_client::controller::*;
//!
//! # millrace_sandbox::run(async |address| {
//! let config = ControllerConfig::new(address, "crawlers");
//! TaskClient::connect(config.clone()).await?.start("news").await?;
//!
//! let leader = LeaderController::new(config.clone(), EvenSpread::new())?;
//! let worker = Worker::new(config, "worker-1", ["news", "weather"])?;
//! // This example ends once its task has started. A real one might end on a signal.
//! let (started, has_started) = tokio::sync::watch::channel(false);
//! let until = || async { _ = has_started.clone().wait_for(|&it| it).await };
//! let crawl = move |task: Task| {
//!     started.send_replace(true);
//!     async move {
//!         println!("crawling {}", task.name());
//!         task.stopping().await;
//!     }
//! };
//! tokio::try_join!(leader.run(until()), worker.run(crawl, until()))?;
//! # Ok(())
//! # });
//! ```

mod assignment;
mod client;
mod config;
mod leader;
mod ledger;
mod limits;
mod plan;
mod reading;
mod records;
mod spread;
#[cfg(test)]
mod tests;
mod topics;
mod worker;

pub use assignment::{Assignment, TaskState, TaskStatus};
pub use client::TaskClient;
pub use config::ControllerConfig;
pub use leader::LeaderController;
pub use plan::{LeaderLogic, Plan};
pub use spread::EvenSpread;
pub use worker::{Task, Worker};
