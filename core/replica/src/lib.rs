//! Internal to Millrace: one replica's watermark, epochs and producer sequences.
