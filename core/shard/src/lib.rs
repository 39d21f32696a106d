//! Internal to Millrace: one core's partitions.
