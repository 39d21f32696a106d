//! Internal to Millrace: load and latency against any Kafka-protocol address.
