"""ListOffsets."""

import pytest

from wire.errors import Error
from wire.list_offsets import (
    EARLIEST,
    EARLIEST_LOCAL,
    LATEST,
    LATEST_TIERED,
    MAX_TIMESTAMP,
    list_offsets,
)
from wire.records import COMPRESSORS, batch, now_ms

T = now_ms() - 600_000
NOTHING = (-1, -1, -1)


def fill(link, topic, codec="none"):
    """Seven records whose timestamps go back and forth, with the greatest three times."""
    for times in ([10, 30, 20], [15, 50, 50], [50]):
        data = batch([b"x"] * len(times), times=[T + t for t in times], codec=codec)
        assert link.produce(topic, data).error == 0


def found(row):
    assert row.error == 0
    return row.offset, row.time, row.epoch


def refusal(row):
    assert (row.offset, row.time) == (-1, -1)
    return row.error


@pytest.mark.parametrize("version", range(1, 11))
def test_every_version(link, topic, version):
    fill(link, topic)
    epoch = link.leader_epoch(topic) if version >= 4 else None
    rows = [link.offset(topic, when, version=version) for when in (EARLIEST, LATEST, T + 30)]
    assert [found(row) for row in rows] == [(0, -1, epoch), (7, -1, epoch), (1, T + 30, epoch)]


@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_time_finds_the_first_record_at_or_after_it(link, topic, codec):
    fill(link, topic, codec)
    rows = [link.offset(topic, when) for when in (0, T + 10, T + 15, T + 31, T + 50)]
    assert [(r.offset, r.time - T) for r in rows] == [(0, 10), (0, 10), (1, 30), (4, 50), (4, 50)]
    assert found(link.offset(topic, T + 51)) == NOTHING


def test_a_time_is_found_in_a_log_long_enough_to_be_indexed(link, topic):
    for n in range(0, 400, 4):
        link.produce(topic, batch([bytes(5000)] * 4, times=range(T + n, T + n + 4)))
    wanted = list(range(0, 400, 13))
    assert [link.offset(topic, T + n).offset for n in wanted] == wanted
    assert [link.fetch(topic, n, partition_limit=1).bases for n in wanted] == [
        [n - n % 4] for n in wanted
    ]


def test_special_timestamps(link, topic):
    fill(link, topic)
    epoch = link.leader_epoch(topic)
    assert found(link.offset(topic, LATEST, committed=True)) == (7, -1, epoch)
    assert found(link.offset(topic, MAX_TIMESTAMP)) == (4, T + 50, epoch)
    assert found(link.offset(topic, EARLIEST_LOCAL)) == (0, -1, epoch)
    assert found(link.offset(topic, LATEST_TIERED)) == NOTHING


def test_an_empty_partition(link, topic):
    epoch = link.leader_epoch(topic)
    for when in (EARLIEST, LATEST, EARLIEST_LOCAL):
        assert found(link.offset(topic, when)) == (0, -1, epoch)
    for when in (MAX_TIMESTAMP, LATEST_TIERED, 0):
        assert found(link.offset(topic, when)) == NOTHING


@pytest.mark.parametrize(
    ("when", "version"), [(MAX_TIMESTAMP, 6), (EARLIEST_LOCAL, 7), (LATEST_TIERED, 8), (-99, 10)]
)
def test_a_special_timestamp_newer_than_the_request_is_refused(link, topic, when, version):
    assert refusal(link.offset(topic, when, version=version)) == Error.UNSUPPORTED_VERSION


def test_a_partition_named_twice_is_refused_once(link, new_topic):
    rows = link.call(list_offsets(new_topic(2), [(0, LATEST), (1, LATEST), (0, EARLIEST)]))
    refused = (0, Error.INVALID_REQUEST, -1)
    assert sorted((r.partition, r.error, r.offset) for r in rows) == [refused, (1, 0, 0)]


def test_unknown_topics_and_partitions(link, topic, name):
    assert refusal(link.offset(name)) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert refusal(link.offset(topic, partition=9)) == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_the_leader_epoch_is_checked(link, topic):
    epoch = link.leader_epoch(topic)
    assert link.offset(topic, epoch=epoch).error == 0
    assert refusal(link.offset(topic, epoch=epoch + 1)) == Error.UNKNOWN_LEADER_EPOCH
    # A new partition's epoch may be 0, and -1 asks for no check.
    assert refusal(link.offset(topic, epoch=-2)) == Error.FENCED_LEADER_EPOCH
