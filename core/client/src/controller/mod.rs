//! Electing one leader and spreading long-running tasks over workers, using only topics.
//!
//! Any number of processes run a [`LeaderController`], and one of them leads. Each [`Worker`]
//! offers tasks by name. A [`TaskClient`] starts and stops them, and reads where they are. No task
//! runs on two workers at once, and tasks keep running while there is no leader.
//!
//! ```no_run
//! use std::future::pending;
//!
//! use millrace_client::controller::*;
//!
//! # async fn all_in_one() -> millrace_client::Result<()> {
//! let config = ControllerConfig::new("localhost:9092", "crawlers");
//! TaskClient::connect(config.clone()).await?.start("news").await?;
//!
//! let leader = LeaderController::new(config.clone(), EvenSpread::new())?;
//! let worker = Worker::new(config, "worker-1", ["news", "weather"])?;
//! let crawl = |task: Task| async move {
//!     println!("crawling {}", task.name());
//!     task.stopping().await;
//! };
//! tokio::try_join!(leader.run(pending()), worker.run(crawl, pending()))?;
//! # Ok(())
//! # }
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
