"""Fetch without sessions: versions, errors, size limits and waiting."""

import time
from uuid import uuid4

import pytest

from wire.errors import Error
from wire.fetch import FOREVER_MS, fetch
from wire.produce import produce
from wire.records import batch

BATCH = batch([b"x" * 1000])
SIZE = len(BATCH)


def let_it_wait():
    """Makes it likely that a fetch just sent is waiting. A test passes either way."""
    time.sleep(0.03)


@pytest.fixture
def filled(link, new_topic):
    """A topic of four partitions, each with three batches of SIZE bytes."""
    topic = new_topic(4)
    for _ in range(3):
        link.call(produce(topic, dict.fromkeys(range(4), BATCH)))
    return topic


@pytest.mark.parametrize("version", range(4, 19))
def test_every_version(link, topic, version):
    link.produce(topic, batch([b"a", b"b"]))
    row = link.fetch(link.topic_id(topic) if version >= 13 else topic, 0, version=version)
    assert (row.error, row.high, row.stable, row.aborted) == (0, 2, 2, [])
    assert row.start == (0 if version >= 5 else None)
    assert row.preferred_replica == (-1 if version >= 11 else None)
    assert [r.value for r in row.batches[0].records()] == [b"a", b"b"]


def test_read_committed_sees_records_outside_transactions(link, filled):
    row = link.fetch(filled, 0, committed=True)
    assert (row.bases, row.stable, row.aborted) == ([0, 1, 2], 3, [])


def test_at_the_end_the_records_are_empty_and_not_null(link, filled):
    row = link.fetch(filled, 3)
    assert (row.error, row.high, row.data) == (0, 3, b"")


@pytest.mark.parametrize("offset", [4, -1])
def test_an_offset_out_of_range_is_answered_without_waiting(link, filled, offset):
    row = link.fetch(filled, offset, wait_ms=FOREVER_MS)
    assert (row.error, row.data) == (Error.OFFSET_OUT_OF_RANGE, b"")
    assert (row.high, row.stable, row.start) == (-1, -1, -1)


def test_one_failed_partition_ends_the_wait_for_all(link, filled):
    rows = link.call(fetch(filled, {0: 3, 1: 3, 2: 99, 3: 3}, wait_ms=FOREVER_MS)).partitions
    assert {r.partition: r.error for r in rows} == {0: 0, 1: 0, 2: Error.OFFSET_OUT_OF_RANGE, 3: 0}


def test_unknown_topics_and_partitions(link, topic, name):
    rows = [
        link.fetch(name, 0, wait_ms=FOREVER_MS),
        link.fetch(topic, 0, 9, wait_ms=FOREVER_MS),
        link.fetch(link.topic_id(topic), 0, 9, wait_ms=FOREVER_MS, version=13),
    ]
    assert {(r.error, r.high, r.data) for r in rows} == {
        (Error.UNKNOWN_TOPIC_OR_PARTITION, -1, b"")
    }
    assert link.fetch(uuid4(), 0, wait_ms=FOREVER_MS, version=13).error == Error.UNKNOWN_TOPIC_ID


def test_no_partitions_is_answered_without_waiting(link, topic):
    answer = link.call(fetch(topic, {}, wait_ms=FOREVER_MS))
    assert (answer.error, answer.partitions) == (0, [])


def test_an_offset_inside_a_batch_returns_the_whole_batch(link, topic):
    for _ in range(2):
        link.produce(topic, batch([b"a", b"b"]))
    assert [link.fetch(topic, at).bases for at in (1, 3)] == [[0, 2], [2]]


def test_the_leader_epoch_is_checked(link, filled):
    epoch = link.leader_epoch(filled)
    assert link.fetch(filled, 0, epoch=epoch).bases == [0, 1, 2]
    ahead = link.fetch(filled, 0, epoch=epoch + 1, wait_ms=FOREVER_MS)
    assert (ahead.error, ahead.data) == (Error.UNKNOWN_LEADER_EPOCH, b"")


def test_any_negative_leader_epoch_asks_for_no_check(link, filled):
    """Unlike in ListOffsets. A real old epoch needs a restart, and is tested there."""
    assert link.fetch(filled, 0, epoch=-2).bases == [0, 1, 2]


def test_zstd_from_a_producer_is_served_even_before_version_10(link, topic):
    link.produce(topic, batch([b"x"], codec="zstd"))
    rows = [link.fetch(topic, 0, version=version) for version in (9, 10)]
    assert [(row.error, row.bases) for row in rows] == [(0, [0])] * 2


def test_the_partition_limit_applies_to_each_partition(link, filled):
    limit = 2 * SIZE + 100
    answer = link.call(fetch(filled, dict.fromkeys(range(4), 0), partition_limit=limit))
    assert answer.bases == {p: [0, 1] for p in range(4)}
    assert max(len(row.data) for row in answer.partitions) <= limit


def test_the_response_limit_is_spent_in_request_order(link, filled):
    limit = 4 * SIZE + 100
    answer = link.call(fetch(filled, dict.fromkeys([2, 0, 3, 1], 0), response_limit=limit))
    assert list(answer.bases.items()) == [(2, [0, 1, 2]), (0, [0]), (3, []), (1, [])]
    assert sum(len(row.data) for row in answer.partitions) <= limit
    assert {row.high for row in answer.partitions} == {3}


@pytest.mark.parametrize("limit", ["partition_limit", "response_limit"])
@pytest.mark.parametrize("size", [0, 10])
def test_only_the_first_batch_of_a_response_may_exceed_a_limit(link, filled, limit, size):
    answer = link.call(fetch(filled, {0: 3, 1: 0, 2: 0, 3: 0}, **{limit: size}))
    assert answer.bases == {0: [], 1: [0], 2: [], 3: []}


def test_min_bytes_0_does_not_wait(link, topic):
    assert link.fetch(topic, 0, min_bytes=0, wait_ms=FOREVER_MS).data == b""


def test_an_expired_wait_returns_what_there_is(link, filled):
    rows = [link.fetch(filled, at, min_bytes=100 * SIZE, wait_ms=50) for at in (1, 3)]
    assert [(row.error, row.bases) for row in rows] == [(0, [1, 2]), (0, [])]


def test_min_bytes_adds_up_over_partitions(link, other_link, new_topic):
    topic, offsets = new_topic(4), dict.fromkeys(range(4), 0)
    waiting = link.send(fetch(topic, offsets, min_bytes=4 * SIZE, wait_ms=FOREVER_MS))
    for partition in offsets:
        let_it_wait()
        other_link.produce(topic, BATCH, partition)
    assert link.receive(waiting).bases == {p: [0] for p in offsets}


def test_a_waiting_fetch_wakes_for_any_of_its_partitions(link, other_link, new_topic):
    topic, offsets = new_topic(8), dict.fromkeys(range(8), 0)
    for partition in offsets:
        waiting = link.send(fetch(topic, offsets, wait_ms=FOREVER_MS))
        let_it_wait()
        other_link.produce(topic, BATCH, partition)
        assert [row.partition for row in link.receive(waiting).partitions if row.data] == [
            partition
        ]
        offsets[partition] = 1


def test_one_append_wakes_every_waiting_fetch(address, connect, link, topic):
    readers = [connect(address) for _ in range(8)]
    waiting = [(r, r.send(fetch(topic, {0: 0}, wait_ms=FOREVER_MS))) for r in readers]
    let_it_wait()
    link.produce(topic, BATCH)
    assert [reader.receive(pending).bases for reader, pending in waiting] == [{0: [0]}] * 8


def test_deleting_its_topic_answers_a_waiting_fetch(link, other_link, topic):
    waiting = link.send(fetch(topic, {0: 0}, wait_ms=FOREVER_MS))
    let_it_wait()
    assert other_link.delete(topic).error == 0
    (row,) = link.receive(waiting).partitions
    # Which one depends on how far the deletion has got; clients refresh their metadata on both.
    assert row.error in (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.NOT_LEADER_OR_FOLLOWER)
