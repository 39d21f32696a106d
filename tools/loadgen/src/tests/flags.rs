//! Parsing and checking the command line.

use std::time::Duration;

use clap::Parser;

use crate::Options;

fn parse(flags: &str) -> Result<Options, String> {
    let words = ["loadgen"].into_iter().chain(flags.split_whitespace());
    let options = Options::try_parse_from(words).map_err(|error| error.to_string())?;
    options.check().map_err(|error| error.to_string())?;
    Ok(options)
}

#[test]
fn units_and_lists_are_understood() {
    let options = parse("a:1,[::1]:2 --record-size 10MiB --duration 1.5m --warm-up 250ms").unwrap();
    assert_eq!(options.addresses, ["a:1", "[::1]:2"]);
    assert_eq!((options.record_size, options.records_per_batch()), (10 << 20, 1));
    assert_eq!(options.time_limit(), Some(Duration::from_millis(90_250)));
    assert_eq!(parse("--records 5").unwrap().time_limit(), None);
}

#[test]
fn a_bad_value_is_explained() {
    for (flags, expected) in [
        ("nowhere", "is not HOST:PORT"),
        ("--rate 0", "--rate must be at least 1"),
        ("--linger 1ms", "--linger needs a --rate"),
        ("--linger 1s --rate 5", "at most 500ms"),
        ("--partitions 0", "--partitions must be at least 1"),
        ("--replication-factor=-1", "--replication-factor must be at least 1"),
        ("--record-size 0", "--record-size must be at least 24"),
        ("--record-size 1kb", "such as 100 or 1KiB"),
        ("--record-size 10MiB --batch-records 7", "at most 64 MiB"),
        ("--duration soon", "such as 30s"),
        ("--duration 0s", "more than zero"),
        ("--compression brotli", "expected none, gzip"),
        ("--topic-config retention.ms", "expected KEY=VALUE"),
        ("--workload tiny --producers 3", "cannot be used with"),
        ("--verify --acks 0", "--verify needs acknowledgements"),
        ("--producers 0 --consumers 0", "nothing to do"),
    ] {
        let error = parse(flags).unwrap_err();
        assert!(error.contains(expected), "{flags}: {error}");
    }
}
