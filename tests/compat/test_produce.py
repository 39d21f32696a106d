"""Produce requests: versions, acknowledgements and addressing."""

from uuid import uuid4

import pytest

from polling import until
from wire.errors import Error
from wire.produce import produce
from wire.records import batch


@pytest.mark.parametrize("version", range(3, 14))
def test_every_version(link, topic, version):
    target = link.topic_id(topic) if version >= 13 else topic
    link.produce(topic, batch([b"a"]))
    row = link.produce(target, batch([b"b", b"c"]), version=version)
    assert (row.error, row.offset, row.append_time) == (0, 1, -1)
    assert row.start == (0 if version >= 5 else None)
    assert link.values(topic) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("version", range(3))
def test_versions_advertised_only_for_librdkafka_close_the_connection(
    link, other_link, topic, version
):
    other_link.send(produce(topic, {0: batch([b"x"])}, version=version))
    assert other_link.is_closed()
    assert link.end(topic) == 0


def test_zstd_needs_version_7(link, topic):
    data = batch([b"x"], codec="zstd")
    assert link.produce(topic, data, version=6).outcome == (Error.UNSUPPORTED_COMPRESSION_TYPE, -1)
    assert link.produce(topic, data, version=7).outcome == (0, 0)


@pytest.mark.parametrize("acks", [1, -1])
def test_an_acknowledged_record_becomes_readable(link, topic, acks):
    assert link.produce(topic, batch([b"x"]), acks=acks).outcome == (0, 0)
    until(lambda: link.end(topic) == 1)
    assert link.values(topic) == [b"x"]


def test_acks_0_gets_no_response(link, topic):
    link.send(produce(topic, {0: batch([b"a"])}, acks=0))
    assert link.produce(topic, batch([b"b"])).outcome == (0, 1)


@pytest.mark.parametrize("case", ["unknown-partition", "corrupt"])
def test_acks_0_with_an_error_closes_the_connection(link, other_link, new_topic, case):
    topic, good = new_topic(2), batch([b"good"])
    bad = {9: good} if case == "unknown-partition" else {1: good[:-2] + b"X\0"}
    other_link.send(produce(topic, {0: good} | bad, acks=0))
    assert other_link.is_closed()
    until(lambda: link.values(topic) == [b"good"])


@pytest.mark.parametrize("acks", [2, -2])
def test_invalid_acks(link, topic, acks):
    rows = link.call(produce(topic, {0: batch([b"x"]), 9: batch([b"x"])}, acks=acks))
    assert {row.partition: row.outcome for row in rows} == {
        0: (Error.INVALID_REQUIRED_ACKS, -1),
        9: (Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
    }
    assert link.end(topic) == 0


@pytest.mark.parametrize("partition", [1, -1])
def test_an_unknown_partition(link, topic, partition):
    row = link.produce(topic, batch([b"x"]), partition)
    assert row.outcome == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)


def test_an_unknown_topic_is_not_created(link, name):
    assert link.produce(name, batch([b"x"])).outcome == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)
    assert link.describe(name).error == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_an_unknown_topic_id(link, topic):
    assert link.produce(uuid4(), batch([b"x"]), version=13).outcome == (Error.UNKNOWN_TOPIC_ID, -1)
    row = link.produce(link.topic_id(topic), batch([b"x"]), 9, version=13)
    assert row.outcome == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)


def test_one_request_reaches_many_partitions(link, new_topic):
    topic = new_topic(16)
    rows = link.call(produce(topic, {p: batch([b"%d" % p]) for p in range(16)}))
    assert {row.partition: row.outcome for row in rows} == dict.fromkeys(range(16), (0, 0))
    assert [link.values(topic, p) for p in range(16)] == [[b"%d" % p] for p in range(16)]


def test_a_corrupt_batch_is_refused_and_its_neighbour_is_stored(link, new_topic):
    topic, good = new_topic(2), batch([b"good"])
    rows = link.call(produce(topic, {0: good[:-2] + b"X\0", 1: good}))
    assert {r.partition: r.outcome for r in rows} == {0: (Error.CORRUPT_MESSAGE, -1), 1: (0, 0)}
    assert link.end(topic) == 0
