"""DescribeLogDirs, DescribeTopicPartitions and DescribeProducers."""

import pytest

from polling import until
from wire.errors import Error
from wire.records import batch, now_ms


def sizes(link, topics, version=4):
    (directory,) = link.ask("DescribeLogDirs", version, topics=topics).results
    assert (directory.error_code, directory.log_dir[0]) == (0, "/")
    assert version < 4 or 0 < directory.usable_bytes <= directory.total_bytes
    rows = {(t.name, p.partition_index): p for t in directory.topics for p in t.partitions}
    assert not [row for row in rows.values() if row.offset_lag or row.is_future_key]
    return {place: row.partition_size for place, row in rows.items()}


def page(link, topics, limit=2000, cursor=None):
    return link.ask(
        "DescribeTopicPartitions",
        0,
        topics=[{"name": topic} for topic in topics],
        response_partition_limit=limit,
        cursor=cursor and {"topic_name": cursor[0], "partition_index": cursor[1]},
    )


@pytest.mark.parametrize("version", range(1, 5))
def test_the_sizes_of_partitions(link, new_topic, name, version):
    topic, data = new_topic(3), batch([b"x" * 1000])
    link.produce(topic, data, 1)
    asked = [{"topic": topic, "partitions": [0, 1, 3]}, {"topic": name, "partitions": [0]}]
    expected = {(topic, 0): 0, (topic, 1): len(data)}
    until(lambda: sizes(link, asked, version) == expected)
    assert sizes(link, None, version).items() >= (expected | {(topic, 2): 0}).items()
    assert link.ask("DescribeLogDirs", version, topics=[]).error_code == 0


def test_partitions_are_described_as_in_metadata(link, new_topic, node, name):
    topic = new_topic(2)
    answer = page(link, [topic, name, "no/such"])
    rows = {row.name: row for row in answer.topics}
    assert {each: row.error_code for each, row in rows.items()} == {
        topic: 0,
        name: Error.UNKNOWN_TOPIC_OR_PARTITION,
        "no/such": Error.INVALID_TOPIC_EXCEPTION,
    }
    assert (rows[topic].topic_id, rows[topic].is_internal) == (link.topic_id(topic), False)
    assert [
        (p.partition_index, p.leader_id, p.leader_epoch, p.replica_nodes, p.isr_nodes)
        for p in rows[topic].partitions
    ] == [(index, node, link.leader_epoch(topic), [node], [node]) for index in range(2)]
    assert answer.next_cursor is None


@pytest.mark.parametrize("limit", [1, 2, 3, 6])
def test_a_cursor_pages_through_topics_in_order_of_name(link, new_topic, limit):
    topics = sorted([new_topic(3), new_topic(3)])
    places, cursor = [(topic, p) for topic in topics for p in range(3)], None
    while places:
        answer = page(link, reversed(topics), limit, cursor)
        found = [(t.name, p.partition_index) for t in answer.topics for p in t.partitions]
        assert found == places[:limit]
        places, following = places[limit:], answer.next_cursor
        cursor = following and (following.topic_name, following.partition_index)
        assert cursor == (places[0] if places else None)


def test_no_names_means_every_topic_from_the_cursor_on(link, new_topic):
    topic = new_topic(2)
    answer = page(link, [], cursor=(topic, 1))
    names = [row.name for row in answer.topics]
    assert (names[0], names) == (topic, sorted(names))
    assert [p.partition_index for p in answer.topics[0].partitions] == [1]


def test_an_invalid_cursor(link, topic, name):
    for cursor in [(name, 0), (topic, -1)]:
        errors = [row.error_code for row in page(link, [topic], cursor=cursor).topics]
        assert errors == [Error.INVALID_REQUEST]


def test_the_producers_of_a_partition(link, new_topic, name):
    topic, t = new_topic(2), now_ms()
    first, second = link.new_producer().id, link.new_producer().id
    link.produce(topic, batch([b"a", b"b"], times=[t, t + 1], producer=(first, 0, 0)))
    link.produce(topic, batch([b"c"], times=[t + 2], producer=(second, 3, 0)))
    link.produce(topic, batch([b"not idempotent"]))
    rows = link.producers(topic).active_producers
    assert {r.producer_id: (r.producer_epoch, r.last_sequence, r.last_timestamp) for r in rows} == {
        first: (0, 1, t + 1),
        second: (3, 0, t + 2),
    }
    assert {(row.coordinator_epoch, row.current_txn_start_offset) for row in rows} == {(-1, -1)}
    assert (link.producers(topic, 1).error_code, link.producers(topic, 1).active_producers) == (
        0,
        [],
    )
    for place in [(topic, 2), (name, 0)]:
        assert link.producers(*place).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
