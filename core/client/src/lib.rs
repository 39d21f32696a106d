//! An async client for Millrace and Apache Kafka.

#![warn(missing_docs)]

mod admin;
mod backoff;
mod client;
mod config;
mod connection;
mod consumer;
mod error;
mod header;
mod lock;
mod partition;
mod producer;

pub use admin::{
    Admin, GroupDescription, GroupMember, GroupSummary, NewTopic, PartitionDescription,
    PartitionLag, Setting, SettingChange, SettingSource, TopicDescription, TopicSummary,
};
pub use bytes::Bytes;
pub use client::Client;
pub use config::ClientConfig;
pub use consumer::{
    Assignor, Consumer, ConsumerConfig, Message, OffsetReset, Position, RebalanceContext,
    RebalanceListener,
};
pub use error::{Error, ErrorKind, Result};
pub use header::Header;
pub use partition::TopicPartition;
pub use producer::{
    Acks, Compression, Delivery, Partitioner, Placement, Producer, ProducerConfig, Receipt, Record,
};
