//! Internal to Millrace: cluster state, its commands, and broker-observer messages.
