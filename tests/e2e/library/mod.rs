//! The Rust client against real brokers.
//!
//! With `MILLRACE_TEST_BOOTSTRAP` set, tests that start a [`Server`] use that broker instead, which
//! may be Apache Kafka.

pub(crate) mod admin;
mod connections;
mod consumer;
mod controller;
mod handler;
mod producer;
mod quickstart;
mod server;
mod transactions;

pub(crate) use server::{Server, block_on, unique};
