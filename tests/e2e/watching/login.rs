//! HTTPS, and the login that guards all but the probes.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use millrace_client::{Acl, Admin, Client, ClientConfig, Login, NewUser, Operation, Resource, Tls};
use millrace_protocol::ErrorCode;
use millrace_security::authority::Authority;
use millrace_security::tls;
use rustls::{ClientConnection, StreamOwned};

use super::http::{Metrics, Response, connect, get_over, url_of};
use crate::process::until;
use crate::secure::rig::{ADMIN, ADMIN_PASSWORD, Keys, SCRAM, Secured, log_in};

fn get(url: &str, authority: &Path, path: &str, login: &str) -> std::io::Result<Response> {
    let config = Arc::new(tls::client(Some(authority), None).unwrap());
    let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    let header =
        (!login.is_empty()).then(|| format!("Authorization: Basic {}", BASE64.encode(login)));
    get_over(StreamOwned::new(connection, connect(url)?), path, header.as_deref().as_slice())
}

#[test]
fn only_users_who_may_describe_the_cluster_get_in() {
    let keys = Keys::new();
    let web = keys.authority.issue("web");
    let [chain, key] = [&web.chain, &web.key].map(|path| path.to_str().unwrap());
    let (process, address) = keys.start(&["--http-tls-cert", chain, "--http-tls-key", key]);
    let mut broker = Secured { process, address, keys };
    let (url, authority) = (url_of(&mut broker.process), broker.keys.authority.path.clone());
    assert!(url.starts_with("https://localhost:"), "{url}");
    let status = |path, login: &str| get(&url, &authority, path, login).unwrap().status;
    let administrator = format!("{ADMIN}:{ADMIN_PASSWORD}");
    for path in ["/metrics", "/"] {
        let logins = ["", "admin:wrong", "nobody:wrong", &administrator, "admin:wrong"];
        assert_eq!(logins.map(|login| status(path, login)), [401, 401, 401, 200, 401]);
    }
    assert_eq!(status("/health", ""), 200);

    // Each change takes effect at once, though the login before it is remembered.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let config = ClientConfig::new(&broker.address)
        .tls(Tls::new().ca_file(&authority))
        .login(Login::new(ADMIN, ADMIN_PASSWORD));
    let admin = Admin::new(&runtime.block_on(Client::connect(config)).unwrap());
    let describe = || [Acl::allow("User:ann", Operation::Describe, Resource::cluster())];
    runtime.block_on(admin.set_user(NewUser::new("ann", "first:é"))).unwrap();
    assert_eq!(status("/metrics", "ann:first:é"), 403);
    runtime.block_on(admin.create_acls(describe())).unwrap();
    assert_eq!(status("/metrics", "ann:first:é"), 200);
    runtime.block_on(admin.set_user(NewUser::new("ann", "second"))).unwrap();
    assert_eq!(["ann:first:é", "ann:second"].map(|login| status("/metrics", login)), [401, 200]);
    runtime.block_on(admin.delete_acls(describe())).unwrap();
    assert_eq!(status("/metrics", "ann:second"), 403);

    assert!(log_in(&mut broker.connect(), SCRAM, "ann", "wrong").is_err());
    broker.admin().create("t", 1, &[]);
    let refused = broker.login("ann", "second").produce("t", 0, b"x").0;
    assert_eq!(refused, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    runtime.block_on(admin.delete_user("ann")).unwrap();
    assert_eq!(status("/metrics", "ann:second"), 401);
    until("the refusals are counted", || {
        let metrics =
            Metrics::parse(&get(&url, &authority, "/metrics", &administrator).unwrap().body);
        let counts =
            ["failed_logins_total", "denied_requests_total"].map(|it| metrics.sum(it, &[]));
        (counts == [1.0, 1.0]).then_some(())
    });

    let next = Authority::new(broker.keys.folder.path(), "next");
    assert!(get(&url, &next.path, "/health", "").is_err());
    next.issue("web");
    assert_eq!(get(&url, &next.path, "/health", "").unwrap().status, 200);
    std::fs::write(&web.chain, "no certificate").unwrap();
    assert_eq!(get(&url, &next.path, "/health", "").unwrap().status, 200);
    broker.process.line_after("keeping the old certificate for HTTPS");
}
