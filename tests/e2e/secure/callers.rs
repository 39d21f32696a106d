//! The Rust client and `millrace`, set up for a secured broker.

use std::process::Command;

use millrace_client::{Acl, Admin, Client, ClientConfig, Login, NewUser, Operation, Resource, Tls};

use super::rig::{ADMIN, ADMIN_PASSWORD, Keys};
use crate::command::millrace;

/// Every user's but the administrator's.
pub(super) const PASSWORD: &str = "pass, wörd=1";

fn password_of(user: &str) -> &'static str {
    if user == ADMIN { ADMIN_PASSWORD } else { PASSWORD }
}

#[derive(Clone, Copy)]
pub(super) struct Callers<'a> {
    pub address: &'a str,
    pub keys: &'a Keys,
}

impl Callers<'_> {
    pub(super) fn tls(self) -> Tls {
        Tls::new().ca_file(&self.keys.authority.path)
    }

    pub(super) fn config(self, user: &str) -> ClientConfig {
        ClientConfig::new(self.address).tls(self.tls()).login(Login::new(user, password_of(user)))
    }

    pub(super) async fn client(self, user: &str) -> Client {
        Client::connect(self.config(user)).await.unwrap()
    }

    pub(super) async fn admin(self) -> Admin {
        Admin::new(&self.client(ADMIN).await)
    }

    pub(super) async fn enrol(self, user: &str, rights: &[(Operation, Resource)]) {
        let (admin, principal) = (self.admin().await, format!("User:{user}"));
        admin.set_user(NewUser::new(user, PASSWORD)).await.unwrap();
        let acls = rights.iter().cloned().map(|(it, on)| Acl::allow(&principal, it, on));
        admin.create_acls(acls).await.unwrap();
    }

    /// `millrace`, with the words of `line` as its arguments.
    pub(super) fn command(self, user: &str, line: &str) -> Command {
        let mut command = millrace(self.address, &Vec::from_iter(line.split_whitespace()));
        command.env("MILLRACE_TLS_CA", &self.keys.authority.path);
        command.envs([("MILLRACE_USER", user), ("MILLRACE_PASSWORD", password_of(user))]);
        command
    }
}
