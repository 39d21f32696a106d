//! Which records a refused batch is blamed on.

use millrace_protocol::ErrorCode;
use millrace_protocol::batch::{BatchBuilder, Compression};

use crate::client::{Client, produce};
use crate::process::{Process, broker_command, directory};

/// A record's timestamp, and whether it has a key.
type Record = (i64, bool);

const GOOD: Record = (0, true);
const KEYLESS: Record = (0, false);
const FUTURE: Record = (i64::MAX / 2, true);

#[test]
fn a_refusal_names_every_bad_record_up_to_a_limit() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let mut client = Client::connect(&broker.address());
    client.create("t", 1, &[("cleanup.policy", "compact")]);
    let mut blame = |records: &[Record], compression| {
        let mut builder = BatchBuilder::new();
        for (timestamp, has_key) in records {
            builder.push(*timestamp, has_key.then_some(b"key"), Some(&[0; 100]), &[]);
        }
        let mut response = client.call(&produce("t", 0, builder.compression(compression).finish()));
        let row = response.responses.remove(0).partition_responses.remove(0);
        (row.error_code, row.record_errors.iter().map(|it| it.batch_index).collect::<Vec<_>>())
    };
    for compression in [Compression::None, Compression::Lz4] {
        let keys = blame(&[GOOD, KEYLESS, (-1, true), KEYLESS], compression);
        assert_eq!(keys, (ErrorCode::INVALID_RECORD, vec![1, 3]));
        let times = blame(&[FUTURE, GOOD, FUTURE], compression);
        assert_eq!(times, (ErrorCode::INVALID_TIMESTAMP, vec![0, 2]));
        let both = blame(&[KEYLESS, FUTURE, GOOD], compression);
        assert_eq!(both, (ErrorCode::INVALID_TIMESTAMP, vec![0, 1]));
        let many = blame(&vec![KEYLESS; 12_000], compression);
        assert_eq!(many, (ErrorCode::INVALID_RECORD, (0..=10_000).collect()));
    }
    assert_eq!(client.fetch("t", 0, 0).high_watermark, 0);
}
