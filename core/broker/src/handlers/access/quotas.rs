//! Kafka's words for quotas.

use millrace_metadata::QuotaKind;

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";

pub(super) const KEYS: [(&str, QuotaKind); 2] =
    [("producer_byte_rate", QuotaKind::Produce), ("consumer_byte_rate", QuotaKind::Fetch)];
