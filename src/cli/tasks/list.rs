//! `millrace tasks list`.

use millrace_client::controller::{ControllerConfig, TaskClient, TaskStatus};
use serde_json::{Value, json};

use crate::cli::table::{Block, Format};
use crate::cli::{Failure, output};

pub(super) async fn run(config: ControllerConfig, format: Format) -> Result<(), Failure> {
    let assignment = TaskClient::connect(config).await?.assignment().await?;
    if assignment.is_none() {
        output::note("No leader of this cluster has published an assignment yet.");
    }
    let tasks = assignment.iter().flat_map(|assignment| &assignment.tasks).map(row).collect();
    format.print(&tasks, |tasks| [Block::table(tasks, &["task", "state", "worker", "leaving"])])
}

fn row(task: &TaskStatus) -> Value {
    let state = format!("{:?}", task.state).to_lowercase();
    json!({ "task": task.name, "state": state, "worker": task.worker, "leaving": task.leaving })
}
