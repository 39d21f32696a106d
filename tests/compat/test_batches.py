"""What the broker checks in a record batch, and what it changes."""

import os

import pytest

from wire.encoding import MIB
from wire.errors import Error
from wire.records import COMPRESSORS, CONTROL, LOG_APPEND_TIME, batch, batches, now_ms

GOOD = batch([b"a", b"b"])
REFUSED = {
    "bad-checksum": (GOOD[:-2] + b"X\0", Error.CORRUPT_MESSAGE),
    "no-bytes": (b"", Error.INVALID_RECORD),
    "cut-short": (GOOD[:-1], Error.INVALID_RECORD),
    "two-batches": (GOOD + GOOD, Error.INVALID_RECORD),
    "format-1": (GOOD[:16] + b"\1" + GOOD[17:], Error.INVALID_RECORD),
    "count-too-high": (batch([b"a", b"b"], count=1000), Error.INVALID_RECORD),
    "count-too-low": (batch([b"a", b"b"], count=1), Error.INVALID_RECORD),
    "count-too-high-gzip": (batch([b"a", b"b"], count=3, codec="gzip"), Error.INVALID_RECORD),
    "no-records": (batch([], times=[0]), Error.INVALID_RECORD),
    "base-offset": (batch([b"a"], base=5), Error.INVALID_RECORD),
    "control": (batch([b"a"], key=b"\0\0\0\1", flags=CONTROL), Error.INVALID_RECORD),
    "no-sequence": (batch([b"a"], producer=(5, 0, -1)), Error.INVALID_RECORD),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_invalid_batch_is_refused(link, topic, case):
    data, error = REFUSED[case]
    assert link.produce(topic, data).outcome == (error, -1)
    assert link.produce(topic, GOOD).outcome == (0, 0)


# Kafka stores the first two, never answers the third, and calls the rest UNKNOWN_SERVER_ERROR.
REFUSED_BY_MILLRACE = {
    "offset-gap": batch([b"a", b"b"], deltas=[0, 5]),
    "offsets-reversed": batch([b"a", b"b"], deltas=[1, 0]),
    "null": None,
    "offset-gap-gzip": batch([b"a", b"b"], deltas=[0, 5], codec="gzip"),
    **{f"not-really-codec-{n}": batch([b"a", b"b"], flags=n) for n in range(1, 6)},
}


@pytest.mark.millrace_only
@pytest.mark.parametrize("case", REFUSED_BY_MILLRACE)
def test_a_batch_that_kafka_mishandles_is_refused(link, topic, case):
    row = link.produce(topic, REFUSED_BY_MILLRACE[case])
    refusals = (Error.CORRUPT_MESSAGE, Error.INVALID_RECORD, Error.UNSUPPORTED_COMPRESSION_TYPE)
    assert row.error in refusals
    assert link.produce(topic, GOOD).outcome == (0, 0)


def test_null_empty_and_binary_values_survive(link, topic):
    values = [None, b"", bytes(range(256))]
    assert link.produce(topic, batch(values)).outcome == (0, 0)
    assert link.values(topic) == values


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_batch_is_stored_as_sent_but_for_offset_and_epoch(link, topic, codec):
    data = batch([b"value-%d" % n * 20 for n in range(500)], key=b"k", codec=codec, epoch=77)
    assert [link.produce(topic, data).outcome for _ in range(2)] == [(0, 0), (0, 500)]
    row = link.fetch(topic, 500)
    assert row.data[16:] == data[16:]
    assert [(b.base, b.epoch) for b in row.batches] == [(500, link.leader_epoch(topic))]


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.parametrize("claimed", [-1, 1 << 50], ids=["unset", "too-high"])
def test_a_wrong_max_timestamp_is_corrected(link, topic, codec, claimed):
    t = now_ms()
    data = batch([b"a", b"b"], times=[t, t + 10], max_time=claimed, codec=codec)
    assert link.produce(topic, data).error == 0
    assert link.stored(topic)[0].max_time == t + 10
    assert [link.offset(topic, at).offset for at in (t - 1, t, t + 5, t + 11)] == [0, 0, 1, -1]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_log_append_time_is_stamped_on_the_header(link, append_time_topic, codec):
    data = batch([b"a", b"b"], times=[1000, 2000], codec=codec)
    row = link.produce(append_time_topic, data)
    (stored,) = link.stored(append_time_topic)
    assert stored.flags & LOG_APPEND_TIME
    assert stored.max_time == row.append_time > 2000
    assert stored.body == batches(data)[0].body
    found = link.offset(append_time_topic, 1500)
    assert (found.offset, found.time) == (0, row.append_time)


def test_a_producer_cannot_claim_log_append_time(link, topic):
    assert link.produce(topic, batch([b"x"], flags=LOG_APPEND_TIME)).outcome == (0, 0)
    assert link.stored(topic)[0].flags == 0


def test_a_timestamp_more_than_an_hour_ahead_is_refused(link, topic):
    t, minute = now_ms(), 60_000
    ahead = batch([b"a", b"b"], times=[t, t + 120 * minute])
    assert link.produce(topic, ahead).outcome == (Error.INVALID_TIMESTAMP, -1)
    assert link.produce(topic, batch([b"x"], times=[t + 30 * minute])).outcome == (0, 0)


def test_a_topics_own_size_limit_counts_the_whole_batch(link, new_topic):
    fits, over = batch([b"x" * 1000]), batch([b"x" * 1001])
    topic = new_topic(settings={"max.message.bytes": str(len(fits))})
    assert link.produce(topic, over).outcome == (Error.MESSAGE_TOO_LARGE, -1)
    assert link.produce(topic, fits).outcome == (0, 0)


@pytest.mark.millrace_only
def test_the_message_limit_is_10_mib_of_key_and_value(link, topic):
    value, refused = os.urandom(10 * MIB), (Error.MESSAGE_TOO_LARGE, -1)
    assert link.produce(topic, batch([value])).outcome == (0, 0)
    assert link.produce(topic, batch([value + b"x"])).outcome == refused
    assert link.produce(topic, batch([value], key=b"k")).outcome == refused
    assert link.produce(topic, batch([bytes(10 * MIB + 1)], codec="zstd")).outcome == refused
    assert link.values(topic) == [value]
