//! Internal to Millrace: executors, connections and request handlers.
