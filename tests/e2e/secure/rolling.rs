//! A rolling restart of a secured cluster, under a verified load.

use std::fs;

use millrace_client::Operation::{Read, Write};
use millrace_client::{NewTopic, Resource};
use millrace_loadgen::Access;
use millrace_security::Secret;

use super::callers::{Callers, PASSWORD};
use super::rig::{ADMIN, ADMIN_PASSWORD, Keys};
use crate::cluster::load::Load;
use crate::cluster::rig::{Rig, THREE};
use crate::library::block_on;

#[test]
fn a_rolling_restart_loses_nothing() {
    let keys = Keys::new();
    let file = |name: &str| keys.folder.path().join(name).display().to_string();
    fs::write(file("secret"), "the secret of this cluster").unwrap();
    fs::write(file("password"), ADMIN_PASSWORD).unwrap();
    let flags = [
        "--security=sasl_ssl".to_owned(),
        "--max-session=2s".to_owned(),
        format!("--tls-cert={}", keys.broker.chain.display()),
        format!("--tls-key={}", keys.broker.key.display()),
        format!("--admin={ADMIN}"),
        format!("--admin-password-file={}", file("password")),
    ];
    let mut rig = Rig::empty();
    rig.trust_flags = vec![format!("--cluster-secret-file={}", file("secret"))];
    rig.broker_flags = Vec::from_iter(flags.map(|flag| &*flag.leak())).leak();
    rig.fill(1, 3);

    let addresses = THREE.map(|id| rig.broker_address(id)).join(",");
    let callers = Callers { address: &addresses, keys: &keys };
    block_on(async {
        let topic = NewTopic::new("load").partitions(6).replicas(3);
        callers.admin().await.create_topic(topic).await.unwrap();
        callers.enrol("load", &[Read, Write].map(|it| (it, Resource::topic("load")))).await;
    });
    let access = Access {
        tls_ca: Some(keys.authority.path.clone()),
        user: Some("load".into()),
        password: Some(Secret::new(PASSWORD)),
        ..Access::default()
    };
    let mut load = Load::start_as(&addresses, access);
    for id in THREE {
        rig.brokers.remove(&id).unwrap().stop();
        load.advance();
        rig.start_broker(id);
        rig.until_whole();
    }
    assert!(load.verify().leader_changes >= 6);
}
