"""The stable offset and the list of aborted transactions, in Fetch and ListOffsets."""

from random import Random

import pytest

from wire.fetch import FOREVER_MS, fetch
from wire.list_offsets import MAX_TIMESTAMP
from wire.records import batch, now_ms

T = now_ms() - 600_000


@pytest.fixture
def held(link, topic, new_transactor):
    """A producer whose open transaction is at offset 1, between two plain records."""
    producer = new_transactor()
    link.produce(topic, batch([b"before"], times=[T]))
    producer.write(topic, b"open", times=[T + 1])
    link.produce(topic, batch([b"after"], times=[T + 2]))
    return producer


@pytest.fixture
def interleaved(link, topic, new_transactor):
    """The ids of three producers, whose transactions end in another order than they begin."""
    a, b, c = producers = [new_transactor() for _ in range(3)]
    steps = [
        (a, b"0"),
        (b, b"1"),
        (c, b"2"),
        (b, False),
        (b, b"4"),
        (a, b"5"),
        (c, True),
        (c, b"7"),
        (b, True),
        (c, False),
        (a, False),
        (a, b"11"),
        (a, True),
        (b, b"13"),
        (b, False),
    ]
    for producer, step in steps:
        producer.finish(step) if isinstance(step, bool) else producer.write(topic, step)
    link.produce(topic, batch([b"15"]))
    return [producer.id for producer in producers]


@pytest.mark.parametrize("version", [4, 11, 12, 18])
def test_a_fetch_stops_at_the_first_open_transaction(link, topic, held, version):
    target = link.topic_id(topic) if version >= 13 else topic
    for committed, bases in [(True, [0]), (False, [0, 1, 2])]:
        row = link.fetch(target, 0, committed=committed, version=version)
        assert (row.error, row.stable, row.high, row.bases, row.aborted) == (0, 1, 3, bases, [])
    held.finish(False)
    for committed, aborted in [(True, [(held.id, 1)]), (False, [])]:
        row = link.fetch(target, 0, committed=committed, version=version)
        assert (row.stable, row.high, row.bases, row.aborted) == (4, 4, [0, 1, 2, 3], aborted)


@pytest.mark.parametrize("offset", [1, 2, 3])
def test_a_fetch_from_the_stable_offset_to_the_end_is_empty(link, topic, held, offset):
    row = link.fetch(topic, offset, committed=True)
    assert (row.error, row.stable, row.high, row.data) == (0, 1, 3, b"")


def test_the_stable_offset_moves_from_one_open_transaction_to_the_next(link, topic, new_transactor):
    producers = [new_transactor() for _ in range(3)]
    for producer in producers * 2:
        producer.write(topic, b"x")
    for n, commits, stable in [(1, True, 0), (0, False, 2), (2, True, 9)]:
        producers[n].finish(commits)
        row = link.fetch(topic, 0, committed=True)
        assert (link.stable(topic), row.stable, row.bases) == (stable, stable, list(range(stable)))


@pytest.mark.parametrize("version", [2, 5, 7, 10])
def test_list_offsets_sees_only_what_is_stable(link, topic, held, version):
    def found(committed):
        times = [-1, -2, T, T + 1, T + 2]
        return [link.offset(topic, t, committed=committed, version=version).offset for t in times]

    assert (found(True), found(False)) == ([1, 0, 0, -1, -1], [3, 0, 0, 1, 2])
    held.finish(True)
    assert found(True) == found(False) == [4, 0, 0, 1, 2]


def test_list_offsets_without_an_isolation_level_sees_everything(link, topic, held):
    assert link.offset(topic, version=1).offset == 3


def test_the_greatest_timestamp_is_not_found_while_it_is_unstable(link, topic, held):
    assert [link.offset(topic, MAX_TIMESTAMP, committed=c).offset for c in (True, False)] == [-1, 2]


@pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
def test_a_long_poll_is_woken_by_the_marker_alone(link, other_link, topic, held, commits):
    waiting = other_link.send(fetch(topic, {0: 1}, committed=True, wait_ms=FOREVER_MS))
    held.write(topic, b"more")
    link.produce(topic, batch([b"plain"]))
    held.finish(commits)
    (row,) = other_link.receive(waiting).partitions
    assert (row.stable, row.bases) == (6, [1, 2, 3, 4, 5])
    assert row.aborted == ([] if commits else [(held.id, 1)])


def test_unstable_bytes_do_not_count_towards_min_bytes(other_link, topic, held):
    held.write(topic, bytes(2000))
    request = fetch(topic, {0: 0}, committed=True, min_bytes=1000, wait_ms=FOREVER_MS)
    waiting = other_link.send(request)
    held.write(topic, bytes(2000))
    held.finish(True)
    assert other_link.receive(waiting).bases == {0: [0, 1, 2, 3, 4, 5]}


def test_an_uncommitted_long_poll_is_woken_by_an_open_transaction(other_link, topic, held):
    waiting = other_link.send(fetch(topic, {0: 3}, wait_ms=FOREVER_MS))
    held.write(topic, b"more")
    (row,) = other_link.receive(waiting).partitions
    assert (row.stable, row.bases) == (1, [3])


def test_a_session_reports_each_move_of_the_stable_offset(other_link, topic, held):
    def request(session, offsets, **options):
        return fetch(topic, offsets, committed=True, session=session, **options)

    def rows(answer):
        assert answer.error == 0
        return [(row.stable, row.high, row.bases, row.aborted) for row in answer.partitions]

    first = other_link.call(request((0, 0), {0: 1}))
    assert rows(first) == [(1, 3, [], [])]
    assert rows(other_link.call(request((first.session, 1), {}))) == []
    held.write(topic, b"more")
    assert rows(other_link.call(request((first.session, 2), {}))) == [(1, 4, [], [])]

    waiting = other_link.send(request((first.session, 3), {}, wait_ms=FOREVER_MS))
    held.finish(False)
    ended = [(5, 5, [1, 2, 3, 4], [(held.id, 1)])]
    assert rows(other_link.receive(waiting)) == ended
    assert rows(other_link.call(request((first.session, 4), {}))) == ended
    assert rows(other_link.call(request((first.session, 5), {0: 5}))) == []


def test_a_fetch_lists_the_aborted_transactions_that_it_overlaps(link, topic, interleaved):
    a, b, c = interleaved
    markers = {(a, 0): 10, (b, 1): 3, (c, 7): 9, (b, 13): 14}
    for offset in range(16):
        listed = link.fetch(topic, offset, committed=True).aborted
        assert sorted(listed) == sorted(it for it, end in markers.items() if end >= offset), offset


@pytest.mark.millrace_only
def test_the_list_is_by_first_offset_and_ends_with_the_batches(link, topic, interleaved):
    """Kafka lists them by their markers' offsets, and may go on past the batches that it sends."""
    a, b, c = interleaved
    markers = {(a, 0): 10, (b, 1): 3, (c, 7): 9, (b, 13): 14}
    assert link.fetch(topic, 0, committed=True).aborted == list(markers)
    for offset in range(16):
        row = link.fetch(topic, offset, committed=True, partition_limit=1)
        assert row.bases == [offset]
        assert row.aborted == [it for it, end in markers.items() if it[1] <= offset <= end]


def test_a_reader_may_start_anywhere(link, topic, interleaved):
    for offset in range(16):
        visible = [r.offset for r in link.fetch(topic, offset, committed=True).visible()]
        assert visible == [n for n in (2, 4, 11, 15) if n >= offset]


def test_each_partition_has_its_own_list(link, new_topic, new_transactor):
    topic, producer = new_topic(3), new_transactor()
    link.produce(topic, batch([b"plain"]), 1)
    for partitions, commits in [((0, 1), False), ((2,), True)]:
        for partition in partitions:
            producer.write(topic, b"x", partition=partition)
        producer.finish(commits)
    rows = link.call(fetch(topic, {0: 0, 1: 0, 2: 0}, committed=True)).partitions
    assert [row.aborted for row in rows] == [[(producer.id, 0)], [(producer.id, 1)], []]


@pytest.mark.once
def test_a_random_history_reads_the_same_in_fetches_of_any_size(link, new_topic, new_transactor):
    topic, random = new_topic(settings={"segment.bytes": str(1 << 20)}), Random(1)
    producers = [new_transactor(1 + n % 2) for n in range(5)]
    unended, expected = {producer.name: {} for producer in producers}, {}

    def finish(producer):
        producer.finish(commits := random.random() < 0.5)
        expected.update(unended[producer.name] if commits else {})
        unended[producer.name] = {}

    for n in range(120):
        producer = random.choice(producers)
        if unended[producer.name] and random.random() < 0.4:
            finish(producer)
        else:
            # The large ones make transactions span segments.
            value = b"%03d" % n * random.choice([1, 1, 1, 50_000])
            unended[producer.name][producer.write(topic, value)] = value
    for producer in producers:
        if unended[producer.name]:
            finish(producer)
    for limit in (1, 400, 400_000, 8 << 20):
        assert link.committed(topic, partition_limit=limit) == expected, limit
