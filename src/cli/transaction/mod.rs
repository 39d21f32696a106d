//! `millrace transaction`: listing, describing and aborting transactions.

mod partitions;
mod show;

use millrace_client::Admin;

use super::table::Format;
use super::{Connect, Failure};

#[derive(Debug, clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// List the transactional ids
    #[command(visible_alias = "ls")]
    List(show::List),
    /// Show a transactional id's producer, and its open transaction
    Describe { id: String },
    /// Fence the producers of these transactional ids, which aborts what they have open
    Abort {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Show the transactions that hold back readers of partitions, and whether each is hanging
    Open(partitions::Open),
    /// Abort, in one partition, a transaction that no coordinator will end
    AbortHanging(partitions::AbortHanging),
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let (admin, format) = (&Admin::new(&connect.client().await?), command.format);
    match command.action {
        Action::List(list) => list.run(admin, format).await,
        Action::Describe { id } => show::describe(admin, &id, format).await,
        Action::Abort { ids } => {
            // Not "aborted": a commit may have come first, and the broker does not tell.
            let abort =
                async |id: &str| Ok(admin.abort_transaction(id).await.map(|()| "fenced")?);
            format.change_each("transaction", &ids, abort).await
        }
        Action::Open(open) => open.run(admin, format).await,
        Action::AbortHanging(abort) => abort.run(admin, format).await,
    }
}
