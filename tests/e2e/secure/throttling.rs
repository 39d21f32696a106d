//! Byte-rate quotas: the answer comes at once, and then nothing is read for as long as it says.

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::alter_client_quotas::{EntityData, EntryData, OpData};
use millrace_protocol::messages::{AlterClientQuotasRequest, FetchRequest, FetchResponse};
use millrace_protocol::wire::Float64;

use crate::client::{Client, batch_of, fetch, produce};
use crate::connections::with_broker;

pub(super) fn rate_of(
    kind: &str,
    name: Option<&str>,
    key: &str,
    rate: f64,
) -> AlterClientQuotasRequest {
    let entity = vec![EntityData { entity_type: kind.into(), entity_name: name.map(Into::into) }];
    let ops = vec![OpData { key: key.into(), value: Float64(rate), remove: false }];
    AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false }
}

fn set_rate(address: &str, kind: &str, name: Option<&str>, key: &str, rate: f64) {
    let response = Client::connect(address).call(&rate_of(kind, name, key, rate));
    assert_eq!(response.entries[0].error_code, ErrorCode::NONE);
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

/// Whether it has records, and whether it asks for a pause.
fn outcome(response: &FetchResponse) -> (bool, bool) {
    assert_eq!(response.error_code, ErrorCode::NONE);
    let mut rows = response.responses.iter().flat_map(|topic| &topic.partitions);
    assert!(rows.clone().all(|row| row.error_code == ErrorCode::NONE), "{response:?}");
    (rows.any(|row| !row.records.concat().is_empty()), response.throttle_time_ms > 0)
}

#[test]
fn a_consumer_in_debt_gets_no_records_and_keeps_its_session() {
    with_broker(2, &[], |address| {
        let (mut writer, mut reader) = (Client::connect(address), Client::connect(address));
        writer.create("t", 2, &[]);
        for partition in 0..2 {
            assert_eq!(writer.produce("t", partition, b"first").0, ErrorCode::NONE);
        }
        let session_id =
            reader.call(&FetchRequest { session_epoch: 0, ..fetch("t", 0, 1, 0) }).session_id;
        let in_session = |session_epoch, max_wait_ms| FetchRequest {
            session_id,
            session_epoch,
            max_wait_ms,
            min_bytes: 1,
            ..Default::default()
        };
        set_rate(address, "user", None, "consumer_byte_rate", 1.0);

        // The first waits for the produce at the end, so all are read before any is charged.
        reader.send(&in_session(1, 600_000));
        reader.send(&in_session(2, 0));
        reader.send(&fetch("t", 0, 0, 0));
        reader.send(&fetch("t", 1, 1, 600_000));
        reader.send(&in_session(3, 0));
        reader.send(&produce("t", 0, batch_of(&[0; 10_000])));
        let mut next = || {
            let response = reader.try_receive::<FetchRequest>().unwrap();
            (response.session_id, outcome(&response))
        };
        assert_eq!(next(), (session_id, (true, true)));
        assert_eq!(next(), (session_id, (false, true)));
        assert_eq!(next(), (0, (false, true)));
        assert_eq!(outcome(&Client::connect(address).call(&fetch("t", 0, 0, 0))), (false, true));

        // A new rate clears the debt, while the fetch of partition 1 holds the last one back.
        set_rate(address, "user", None, "consumer_byte_rate", 1e9);
        assert_eq!(writer.produce("t", 1, b"second").0, ErrorCode::NONE);
        assert_eq!(next(), (0, (true, false)));
        assert_eq!(next(), (session_id, (true, false)));
    });
}
