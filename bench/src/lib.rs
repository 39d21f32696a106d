//! Internal to Millrace: benchmarks and the latency gate.
