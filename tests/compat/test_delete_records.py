"""DeleteRecords."""

import pytest

from wire.errors import Error
from wire.list_offsets import MAX_TIMESTAMP
from wire.records import batch, now_ms

T = now_ms()


@pytest.fixture
def filled(link, topic):
    """Two batches of three records."""
    for first in (0, 3):
        link.produce(topic, batch([b"x"] * 3, times=range(T + first, T + first + 3)))
    return topic


@pytest.mark.parametrize("version", range(3))
@pytest.mark.parametrize(("start", "bases"), [(2, [0, 3]), (3, [3]), (5, [3])])
def test_the_start_moves_even_into_a_batch(link, filled, start, bases, version):
    assert link.delete_records(filled, start, version=version) == (0, start)
    assert (link.start(filled), link.offset(filled, T).offset) == (start, start)
    assert link.fetch(filled, start - 1).error == Error.OFFSET_OUT_OF_RANGE
    fetched = link.fetch(filled, start)
    assert (fetched.start, fetched.bases) == (start, bases)
    assert link.produce(filled, batch([b"x"])).start == start


@pytest.mark.parametrize("offset", [-1, 6])
def test_deleting_everything_keeps_the_end(link, filled, offset):
    assert link.delete_records(filled, offset) == (0, 6)
    fetched = link.fetch(filled, 6)
    assert (fetched.error, fetched.bases, link.offset(filled, T).offset) == (0, [], -1)
    assert link.produce(filled, batch([b"new"])).offset == 6
    assert link.values(filled) == [b"new"]


def test_the_start_never_moves_back(link, filled):
    assert [link.delete_records(filled, offset) for offset in (4, 1, 0)] == [(0, 4)] * 3


@pytest.mark.parametrize("offset", [-2, 7])
def test_an_offset_out_of_range(link, filled, offset):
    assert link.delete_records(filled, offset) == (Error.OFFSET_OUT_OF_RANGE, -1)
    assert link.start(filled) == 0


def test_a_partition_named_twice_gets_its_last_offset(link, filled):
    topics = [
        {"name": filled, "partitions": [{"partition_index": 0, "offset": n} for n in offsets]}
        for offsets in ([5, 4], [2])
    ]
    (only,) = link.ask("DeleteRecords", 2, topics=topics, timeout_ms=30_000).topics
    assert [(row.error_code, row.low_watermark) for row in only.partitions] == [(0, 2)]
    assert link.start(filled) == 2


def test_a_deleted_record_is_found_only_as_the_one_with_the_greatest_timestamp(link, topic):
    link.produce(topic, batch([b"x"] * 2, times=[T + 9, T]))
    assert link.delete_records(topic, 1) == (0, 1)
    assert [link.offset(topic, when).offset for when in (MAX_TIMESTAMP, T + 9, T)] == [0, -1, 1]


def test_unknown_partitions(link, topic, name):
    for place in [(name, 0, 0), (topic, 0, 1), (topic, 0, -1)]:
        assert link.delete_records(*place) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1)


@pytest.mark.parametrize(
    ("policy", "outcome"), [("compact", (Error.POLICY_VIOLATION, -1)), ("compact,delete", (0, 1))]
)
def test_the_policy_must_allow_deleting(link, new_topic, policy, outcome):
    topic = new_topic(settings={"cleanup.policy": policy})
    link.produce(topic, batch([b"x"], key=b"k"))
    assert link.delete_records(topic, 1) == outcome


def test_a_producer_carries_on_after_its_records_are_deleted(link, topic):
    producer = link.new_producer().id
    sent = [batch([b"x"], producer=(producer, 0, n)) for n in range(2)]
    assert (link.produce(topic, sent[0]).error, link.delete_records(topic, -1)) == (0, (0, 1))
    assert [link.produce(topic, data).outcome for data in sent] == [(0, 0), (0, 1)]
