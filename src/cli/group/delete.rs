//! `millrace group delete`: whole groups, or their offsets for some topics.

use millrace_client::{Admin, ErrorKind};

use super::Selection;
use crate::cli::Failure;
use crate::cli::table::Format;

#[derive(Debug, clap::Args)]
pub(super) struct Delete {
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,
    /// Delete only the offsets for this topic, or for some of its partitions; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC[:N,...]")]
    topics: Vec<Selection>,
    /// Succeed if there is nothing to delete
    #[arg(long)]
    if_exists: bool,
}

impl Delete {
    pub(super) async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        let delete = async |group: &str| {
            if !self.topics.is_empty() {
                return self.delete_offsets(admin, group).await;
            }
            match admin.delete_group(group).await {
                Ok(()) => Ok("deleted"),
                Err(it) if self.if_exists && it.kind() == ErrorKind::GroupNotFound => Ok("absent"),
                Err(error) => Err(error.into()),
            }
        };
        format.change_each("group", &self.groups, delete).await
    }

    async fn delete_offsets(&self, admin: &Admin, group: &str) -> Result<&'static str, Failure> {
        let mut places = Vec::from_iter(admin.committed_offsets(group).await?.into_keys());
        places.retain(|place| self.topics.iter().any(|chosen| chosen.contains(place)));
        let is_unused = |chosen: &&Selection| !places.iter().any(|place| chosen.contains(place));
        if let Some(Selection { topic, partitions }) = self.topics.iter().find(is_unused)
            && !self.if_exists
        {
            let which = if partitions.is_empty() { "" } else { "those partitions of " };
            return Err(Failure::new(format!("group {group} has no offsets for {which}{topic}")));
        }
        if places.is_empty() {
            return Ok("absent");
        }
        admin.delete_offsets(group, places).await?;
        Ok("offsets deleted")
    }
}
