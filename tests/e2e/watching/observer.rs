//! An observer's metrics, readiness and routes. `tests/page` drives the page itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use millrace_protocol::ErrorCode;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::http::{Metrics, get, url_of};
use crate::cluster::rig::{Rig, THREE, others};
use crate::process::until;
use crate::secure::rig::{ADMIN, ADMIN_PASSWORD, Secured};

#[track_caller]
fn api(url: &str, route: &str) -> Value {
    let response = get(url, &format!("/api/{route}"), &[]);
    assert_eq!((response.status, &*response.headers["content-type"]), (200, "application/json"));
    serde_json::from_str(&response.body).unwrap()
}

#[test]
fn an_embedded_observer_serves_the_page_behind_the_login() {
    let mut broker = Secured::start(&[]);
    let url = url_of(&mut broker.process);
    let credentials = BASE64.encode(format!("{ADMIN}:{ADMIN_PASSWORD}"));
    let login = [&*format!("Authorization: Basic {credentials}")];
    for (path, media_type) in [
        ("/", "text/html"),
        ("/assets/main.js", "text/javascript"),
        ("/assets/page.css", "text/css"),
        ("/api/overview", "application/json"),
        ("/api/topics", "application/json"),
        ("/api/partitions?topic=none", "application/json"),
        ("/api/groups", "application/json"),
        ("/api/offsets?group=none", "application/json"),
    ] {
        assert_eq!(get(&url, path, &[]).status, 401, "{path}");
        let response = get(&url, path, &login);
        assert_eq!(response.status, 200, "{path}");
        assert!(response.headers["content-type"].starts_with(media_type), "{path}");
        assert!(response.headers["content-security-policy"].starts_with("default-src 'none'"));
    }
    assert_eq!(get(&url, "/assets/none.js", &login).status, 404);
    let refusal = get(&url, "/api/topics?skip=x", &login);
    assert_eq!((refusal.status, &*refusal.body), (400, "skip must be a row's number"));
    assert_eq!(Metrics::scrape(&url, &login).values("observer_in_quorum", &[]), [1.0]);
    broker.process.stop();
}

#[test]
fn every_observer_reports_failures_and_one_that_is_cut_off_is_not_ready() {
    let mut rig = Rig::empty();
    rig.observer_flags = &["--http", "localhost:0"];
    rig.fill(3, 2);
    rig.console().run("BALANCE PAUSE");
    rig.console().run("CREATE TOPIC twice PARTITIONS 3 REPLICAS 2");
    rig.console().run("CREATE TOPIC once PARTITIONS 1 REPLICAS 1");
    let all = rig.until_whole();
    let (leader, doomed) = (rig.leading_observer(&all).unwrap(), all.leader("once/0").unwrap());
    let urls = THREE.map(|number| url_of(rig.observers.get_mut(&number).unwrap()));
    let [follower, spare] = others(leader);
    let (leaders, followers) = (&urls[leader - 1], &urls[follower - 1]);

    let metrics = Metrics::scrape(leaders, &[]);
    assert_eq!(metrics.values("observer_role", &[("role", "leader")]), [1.0]);
    assert_eq!(metrics.values("observer_peer_reachable", &[]), [1.0, 1.0]);
    assert!(metrics.sum("observer_log_index", &[("stage", "applied")]) > 0.0);
    let figures = ["cluster_partitions", "cluster_broker_replicas", "cluster_balancer_paused"];
    assert_eq!(figures.map(|name| metrics.sum(name, &[])), [4.0, 7.0, 1.0]);

    until("a follower has rates", || {
        let (code, _) = rig.client(doomed).produce_as_leader("once", b"x");
        assert_eq!(code, ErrorCode::NONE);
        let overview = api(followers, "overview");
        overview["history"].as_array()?.last()?["produce_p99"].as_f64()
    });
    let overview = api(followers, "overview");
    let members = overview["quorum"]["members"].as_array().unwrap();
    let leading = members.iter().find(|member| member["leads"] == true).unwrap();
    assert_eq!(leading["address"], rig.observer_address(leader));
    assert!(overview["moves"]["recent"].is_null());

    rig.kill_broker(doomed);
    for url in &urls {
        let metrics = until("the broker is missed", || {
            let metrics = Metrics::scrape(url, &[]);
            (metrics.sum("cluster_partitions_under_replicated", &[]) == 3.0).then_some(metrics)
        });
        assert_eq!(metrics.values("cluster_brokers", &[("state", "down")]), [1.0]);
        assert_eq!(metrics.values("cluster_partitions_offline", &[]), [1.0]);
        assert_eq!(get(url, "/ready", &[]).status, 200);
    }
    let partition = &api(followers, "partitions?topic=once")["rows"][0];
    assert_eq!(partition["state"], "offline");
    let replica = json!({"broker": doomed, "core": 0, "role": "out-of-sync"});
    assert_eq!(partition["replicas"], json!([replica]));

    // Neither can hear the other, and neither has a majority.
    rig.kill_observer(spare);
    for (asked, frozen, reason) in [(follower, leader, "no leader"), (leader, follower, "majority")]
    {
        let url = &urls[asked - 1];
        rig.observers[&frozen].freeze();
        rig.observers[&asked].signal(Signal::CONT);
        let refusal = until("it is not ready", || {
            Some(get(url, "/ready", &[])).filter(|response| response.status == 503)
        });
        assert!(refusal.body.contains(reason), "{refusal:?}");
        assert_eq!(get(url, "/health", &[]).status, 200);
        assert!(api(url, "overview")["quorum"]["problem"].is_string());
    }
}
