//! Metrics, health, logs and the web page.

pub(crate) mod http;
pub(crate) mod login;
pub(crate) mod logs;
pub(crate) mod metrics;
pub(crate) mod observer;
pub(crate) mod probes;
pub(crate) mod transactions;
