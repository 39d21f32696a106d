//! TLS, logins, ACLs, quotas and the cluster's secret.

pub(crate) mod access;
pub(crate) mod callers;
pub(crate) mod cluster;
pub(crate) mod commands;
pub(crate) mod encryption;
pub(crate) mod library;
pub(crate) mod listeners;
pub(crate) mod logins;
pub(crate) mod rig;
pub(crate) mod rolling;
pub(crate) mod rules;
pub(crate) mod strangers;
pub(crate) mod tasks;
pub(crate) mod throttling;
