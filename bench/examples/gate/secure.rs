//! A broker that asks for TLS and a login.

use std::path::Path;

use millrace_bench::Result;
use millrace_bench::broker::Broker;
use millrace_client::{Acl, Admin, Client, ClientConfig, Login, NewUser, Operation, Resource, Tls};
use millrace_loadgen::Access;
use millrace_security::Secret;
use millrace_security::authority::Authority;

/// It runs on the caller's CPU. The load gets a user of its own, since the administrator's requests
/// skip the ACLs.
pub(crate) fn start(program: &Path, data: &Path, keys: &Path) -> Result<(Broker, Access)> {
    let authority = Authority::new(keys, "ca");
    let identity = authority.issue("broker");
    let password = format!("{:x}", u128::from_le_bytes(millrace_security::random()));
    let password_file = keys.join("password");
    std::fs::write(&password_file, &password)?;
    let files = [
        ("--tls-cert", &identity.chain),
        ("--tls-key", &identity.key),
        ("--admin-password-file", &password_file),
    ];
    let files = files.map(|(flag, path)| format!("{flag}={}", path.display()));
    let mut flags = vec!["--security=sasl_ssl", "--admin=admin"];
    flags.extend(files.iter().map(String::as_str));
    let broker = Broker::start_with(program, data, &flags)?;

    let config = ClientConfig::new(&broker.address)
        .tls(Tls::new().ca_file(&authority.path))
        .login(Login::new("admin", &password));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let admin = Admin::new(&Client::connect(config).await?);
        admin.set_user(NewUser::new("load", &password)).await?;
        let allow = |operation| Acl::allow("User:load", operation, Resource::topic("*"));
        admin.create_acls([Operation::Create, Operation::Write, Operation::Read].map(allow)).await
    })?;
    let access = Access {
        tls_ca: Some(authority.path),
        user: Some("load".into()),
        password: Some(Secret::new(password)),
        ..Access::default()
    };
    Ok((broker, access))
}
