//! Byte-rate quotas: the answer comes at once, and then nothing is read for as long as it says.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::AlterClientQuotasRequest;
use millrace_protocol::messages::alter_client_quotas::{EntityData, EntryData, OpData};
use millrace_protocol::wire::Float64;

use crate::client::{Client, batch_of, fetch, produce};
use crate::connections::with_broker;

fn set_rate(address: &str, kind: &str, name: Option<&str>, key: &str, rate: f64) {
    let entity = vec![EntityData { entity_type: kind.into(), entity_name: name.map(Into::into) }];
    let ops = vec![OpData { key: key.into(), value: Float64(rate), remove: false }];
    let request =
        AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false };
    assert_eq!(Client::connect(address).call(&request).entries[0].error_code, ErrorCode::NONE);
}

/// The pause that writing `bytes` earns, in milliseconds.
fn write(client: &mut Client, bytes: usize) -> i32 {
    client.call(&produce("t", 0, batch_of(&vec![0; bytes]))).throttle_time_ms
}

#[test]
fn a_quota_is_shared_by_all_cores_and_pauses_reading() {
    with_broker(2, &["--idle-timeout", "2s"], |address| {
        let connect = || Client::connect(address);
        connect().create("t", 1, &[]);
        set_rate(address, "client-id", Some("another"), "producer_byte_rate", 1.0);
        assert_eq!(write(&mut connect(), 100_000), 0);

        set_rate(address, "client-id", Some("test"), "producer_byte_rate", 100_000.0);
        let mut client = connect();
        assert!((100..200).contains(&write(&mut client, 110_000)));
        assert_eq!(client.metadata().brokers.len(), 1);

        // The user's quota comes before the client id's. Two connections are on different cores.
        set_rate(address, "user", None, "producer_byte_rate", 100.0);
        let [mut first, mut second] = [connect(), connect()];
        assert!((999_000..1_001_000).contains(&write(&mut first, 100_000)));
        assert!(write(&mut second, 1) > 900_000);
        first.send(&produce("t", 0, batch_of(b"never read")));
        assert!(first.is_closed());
        assert_eq!(connect().values("t", 0).len(), 4);

        set_rate(address, "user", None, "consumer_byte_rate", 100.0);
        let mut reader = connect();
        let response = reader.call(&fetch("t", 0, 0, 0));
        assert!((999_000..1_001_000).contains(&response.throttle_time_ms));
        assert!(response.responses[0].partitions[0].records.concat().len() < 101_000);

        set_rate(address, "user", None, "producer_byte_rate", 1e9);
        assert_eq!(write(&mut connect(), 100_000), 0);
    });
}
