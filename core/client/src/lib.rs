//! An async client for Millrace and Apache Kafka.
