//! The page's files, compiled into the program.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $type:expr) => {
        (concat!("/assets/", $name), $type, include_str!(concat!("assets/", $name)))
    };
}

/// The path, the media type and the text of each.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("page.css", "text/css; charset=utf-8"),
    asset!("brokers.js", SCRIPT),
    asset!("browse.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("groups.js", SCRIPT),
    asset!("main.js", SCRIPT),
    asset!("moves.js", SCRIPT),
    asset!("parts.js", SCRIPT),
    asset!("poll.js", SCRIPT),
    asset!("summary.js", SCRIPT),
    asset!("topics.js", SCRIPT),
];

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}
