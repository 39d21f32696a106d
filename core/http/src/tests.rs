//! A server on loopback, with a source that does as it is told.

use std::sync::{Arc, Mutex};

use axum::Router;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use millrace_metadata::{Cluster, ClusterId, Command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::connections::CONNECTIONS;
use crate::{Exposition, HttpConfig, HttpError, Listen, Server, Source};

struct Puppet(Mutex<Result<(), String>>);

impl Source for Puppet {
    fn readiness(&self) -> Result<(), String> {
        self.0.lock().unwrap().clone()
    }

    fn cluster(&self) -> Option<Arc<Cluster>> {
        let mut cluster = Cluster::default();
        cluster.apply(&Command::Found(ClusterId([1; 16])));
        Some(Arc::new(cluster))
    }

    fn measure(self: Arc<Self>) -> BoxFuture<'static, Exposition> {
        let mut out = Exposition::default();
        out.gauge("strings", "Strings.", 4);
        std::future::ready(out).boxed()
    }

    fn routes(self: Arc<Self>) -> Option<Router> {
        Some(Router::new().route("/", axum::routing::get(async || "the page")))
    }
}

fn puppet(readiness: Result<(), &str>) -> Arc<Puppet> {
    Arc::new(Puppet(Mutex::new(readiness.map_err(String::from))))
}

fn on(host: &str, port: Option<u16>) -> HttpConfig {
    HttpConfig { listen: Some(Listen { host: host.into(), port }), ..HttpConfig::default() }
}

fn port(server: &Server) -> u16 {
    server.url().unwrap().rsplit_once(':').unwrap().1.parse().unwrap()
}

async fn connect(server: &Server) -> TcpStream {
    TcpStream::connect(("127.0.0.1", port(server))).await.unwrap()
}

/// All that comes until the server closes the connection.
async fn rest(mut stream: TcpStream) -> String {
    let mut received = Vec::new();
    let _ = stream.read_to_end(&mut received).await;
    String::from_utf8(received).unwrap()
}

/// Sends a request's line and one header, and expects each of `wanted` in the response.
async fn check(server: &Server, line: &str, header: &str, wanted: &[&str]) {
    let mut stream = connect(server).await;
    let request = format!("{line} HTTP/1.1\r\nConnection: close\r\n{header}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let response = rest(stream).await;
    assert!(wanted.iter().all(|text| response.contains(text)), "{line}: {response}");
}

const LOCAL: &str = "Host: localhost";

#[tokio::test]
async fn sources_come_and_go_and_the_first_speaks_for_the_process() {
    let server = Server::start(&on("localhost", Some(0))).unwrap();
    check(&server, "GET /health", LOCAL, &["200 OK", "healthy"]).await;
    check(&server, "GET /ready", LOCAL, &["503", "starting"]).await;
    check(&server, "GET /", LOCAL, &["404", "/metrics"]).await;

    let first = server.attach(puppet(Err("joining")));
    check(&server, "GET /metrics", LOCAL, &["openmetrics", "millrace_strings 4\n", "# EOF\n"])
        .await;
    check(&server, "GET /metrics", "Accept: text/html", &["text/plain"]).await;
    let _second = server.attach(puppet(Ok(())));
    check(&server, "GET /ready", LOCAL, &["503", "joining"]).await;
    drop(first);
    check(&server, "HEAD /ready", LOCAL, &["200 OK"]).await;
    check(&server, "GET /", LOCAL, &["the page", "default-src 'none'", "nosniff", "no-store"])
        .await;
}

#[tokio::test]
async fn other_methods_strange_names_and_long_headers_are_refused() {
    let config = HttpConfig { names: vec!["mill".into()], ..on("127.0.0.1", Some(0)) };
    let server = Server::start(&config).unwrap();
    let _source = server.attach(puppet(Ok(())));
    check(&server, "POST /health", LOCAL, &["405", "allow: GET, HEAD"]).await;
    for line in ["GET /", "GET /metrics"] {
        check(&server, line, "Host: other.example", &["421", "--http-names"]).await;
        check(&server, line, "Host: mill:9644", &["200 OK"]).await;
    }
    check(&server, "GET /ready", "Host: other.example", &["200 OK"]).await;
    check(&server, "GET /health", &format!("Cookie: {}", "x".repeat(33 << 10)), &["431"]).await;
}

#[tokio::test]
async fn with_a_login_only_the_probes_are_open() {
    let server =
        Server::start(&HttpConfig { needs_login: true, ..on("localhost", Some(0)) }).unwrap();
    check(&server, "GET /metrics", LOCAL, &["503", "no login can be checked"]).await;
    let _source = server.attach(puppet(Ok(())));
    for line in ["GET /", "GET /metrics", "GET /health/", "GET /ready/../metrics"] {
        check(&server, line, LOCAL, &["401", "www-authenticate: Basic"]).await;
    }
    check(&server, "GET /", "Authorization: Basic YW5uOmE=", &["401", "is wrong"]).await;
    check(&server, "GET /ready", LOCAL, &["200 OK"]).await;
}

#[tokio::test]
async fn silent_connections_make_room_and_are_closed_in_the_end() {
    let server = Server::start(&on("127.0.0.1", Some(0))).unwrap();
    let mut silent = Vec::new();
    for _ in 0..2 * CONNECTIONS {
        let mut stream = connect(&server).await;
        stream.write_all(b"GET /hea").await.unwrap();
        silent.push(stream);
    }
    check(&server, "GET /health", LOCAL, &["200 OK"]).await;
    for stream in silent {
        assert_eq!(rest(stream).await, "");
    }
}

#[tokio::test]
async fn a_caller_that_was_let_in_outlasts_bare_connections() {
    let server = Server::start(&on("127.0.0.1", Some(0))).unwrap();
    let _source = server.attach(puppet(Ok(())));
    let mut known = connect(&server).await;
    known.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    known.read_u8().await.unwrap();
    let mut bare = Vec::new();
    for _ in 0..2 * CONNECTIONS {
        bare.push(connect(&server).await);
    }
    check(&server, "GET /health", LOCAL, &["200 OK"]).await;
    known.write_all(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n").await.unwrap();
    assert_eq!(rest(known).await.matches("the page").count(), 2);
}

#[tokio::test]
async fn only_a_port_that_was_asked_for_must_be_free() {
    let first = Server::start(&on("localhost", None)).unwrap();
    let second = Server::start(&on("localhost", None)).unwrap();
    assert_ne!(port(&first), port(&second));
    let taken = Server::start(&on("localhost", Some(port(&first))));
    assert!(matches!(taken, Err(HttpError::PortTaken(_))), "{taken:?}");
    assert!(Server::start(&HttpConfig::default()).unwrap().url().is_none());
}

#[tokio::test]
async fn the_wildcard_is_refused_without_a_login() {
    let refused = Server::start(&on("0.0.0.0", Some(0)));
    assert!(matches!(refused, Err(HttpError::Unguarded(_))), "{refused:?}");
}
