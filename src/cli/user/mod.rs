//! `millrace user`: who can log in with a password.

mod password;

use std::path::PathBuf;

use clap::value_parser;
use millrace_client::{Admin, ErrorKind, NewUser};
use millrace_security::Secret;
use millrace_security::sasl::Mechanism;
use serde_json::{Map, Value, json};

use super::connect::mechanism;
use super::stop::Stop;
use super::table::{Block, Format};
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
    /// List the users, with the iterations of each credential
    #[command(visible_alias = "ls")]
    List,
    /// Create a user, or change a password
    Set(Set),
    /// Delete users, but not their ACLs or quotas
    #[command(visible_alias = "rm")]
    Delete {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Succeed if there is nothing to delete
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  millrace user set ann
  millrace user set billing --new-password-file /etc/billing/password")]
struct Set {
    name: String,
    /// A file with the new password [default: standard input]
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// Keep a credential only for scram-sha-256, or only for scram-sha-512
    #[arg(long, value_name = "MECHANISM")]
    only: Option<Mechanism>,
    /// How many times the password is hashed
    #[arg(long, value_name = "COUNT", default_value_t = 4096)]
    #[arg(value_parser = value_parser!(u32).range(4096..=16_384))]
    iterations: u32,
}

pub(crate) async fn run(command: Command, connect: &Connect) -> Result<(), Failure> {
    let (admin, format) = (&Admin::new(&connect.client().await?), command.format);
    match command.action {
        Action::List => list(admin, format).await,
        Action::Set(set) => {
            // Ending by a signal would leave the terminal without its echo.
            let mut stop = Stop::listen()?;
            tokio::select! {
                outcome = set.run(admin, format) => outcome,
                () = stop.requested() => Err(Failure::new("interrupted")),
            }
        }
        Action::Delete { names, if_exists } => {
            let delete = async |name: &str| match admin.delete_user(name).await {
                Ok(()) => Ok("deleted"),
                Err(it) if if_exists && it.kind() == ErrorKind::UserNotFound => Ok("absent"),
                Err(error) => Err(error.into()),
            };
            format.change_each("user", &names, delete).await
        }
    }
}

async fn list(admin: &Admin, format: Format) -> Result<(), Failure> {
    let rows = admin.list_users().await?.into_iter().map(|user| {
        let credentials = user.credentials.iter();
        let credentials =
            credentials.map(|it| (it.mechanism.to_string(), Value::from(it.iterations)));
        json!({ "user": user.name, "credentials": Map::from_iter(credentials) })
    });
    format.print(&rows.collect(), |rows| [Block::table(rows, &["user", "credentials"])])
}

impl Set {
    async fn run(self, admin: &Admin, format: Format) -> Result<(), Failure> {
        if let Some(bare) = self.name.strip_prefix("User:") {
            return Err(Failure::new(format!("only an ACL says User:; name the user {bare}")));
        }
        let password = match &self.new_password_file {
            Some(path) => Secret::from_file(path).map_err(Failure::new)?,
            None => password::read().await?,
        };
        let set = async |name: &str| {
            let mut user = NewUser::new(name, password.expose()).iterations(self.iterations);
            if let Some(only) = self.only {
                user = user.mechanism(mechanism(only));
            }
            admin.set_user(user).await?;
            Ok("set")
        };
        format.change_each("user", std::slice::from_ref(&self.name), set).await
    }
}
