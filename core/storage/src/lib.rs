//! Internal to Millrace: journal, segments, indexes, cache and recovery.
