//! An async client for Millrace and Apache Kafka, on tokio.
//!
//! A [`Client`] stands for a cluster. A [`Producer`], a [`TransactionalProducer`], a [`Consumer`]
//! and an [`Admin`] are made from one, and every failure is an [`Error`] with a stable
//! [number](ErrorKind).
//!
//! ```
//! use std::time::Duration;
//!
//! use millrace_client::{
//!     Client, Consumer, ConsumerConfig, Position, Producer, ProducerConfig, Record, TopicPartition,
//! };
//!
//! # millrace_sandbox::run(async |address| {
//! let client = Client::connect(address).await?; // such as "localhost:9092"
//!
//! let producer = Producer::new(&client, ProducerConfig::new())?;
//! let receipt = producer.send(Record::new("greetings", "hello")).await?;
//!
//! let partition = TopicPartition::new(receipt.topic(), receipt.partition());
//! let mut consumer = Consumer::new(&client, ConsumerConfig::new())?;
//! consumer.assign([partition.clone()]).await?;
//! consumer.seek(&partition, Position::Offset(receipt.offset())).await?;
//! let messages = consumer.poll(Duration::from_secs(60)).await?;
//! assert_eq!(messages[0].value(), Some(&b"hello"[..]));
//! # Ok(())
//! # });
//! ```

#![warn(missing_docs)]

mod admin;
mod backoff;
mod client;
mod config;
mod connection;
mod consumer;
pub mod controller;
mod error;
mod handler;
mod header;
mod lock;
mod partition;
mod producer;
mod security;

pub use admin::{
    Acl, Admin, Credential, GroupDescription, GroupMember, GroupSummary, NewTopic, NewUser,
    OpenTransaction, Operation, PartitionDescription, PartitionLag, Permission, Quota, QuotaEntity,
    QuotaName, Resource, ResourceKind, Setting, SettingChange, SettingSource, TopicDescription,
    TopicSummary, TransactionDescription, TransactionFilter, TransactionSummary, User,
};
pub use bytes::Bytes;
pub use client::Client;
pub use config::ClientConfig;
pub use consumer::{
    Assignor, Consumer, ConsumerConfig, Isolation, Message, OffsetReset, Position,
    RebalanceContext, RebalanceListener,
};
pub use error::{Error, ErrorKind, Remedy, Result};
pub use handler::{HandlerContext, RecordHandler};
pub use header::Header;
pub use partition::TopicPartition;
pub use producer::{
    Acks, Compression, Delivery, Partitioner, Placement, Producer, ProducerConfig, Receipt, Record,
    Transaction, TransactionalProducer,
};
pub use security::{Login, Mechanism, Tls};
