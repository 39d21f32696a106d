"""CreatePartitions."""

import pytest

from wire.errors import Error
from wire.records import LOG_APPEND_TIME, batch

# Each gives the brokers of two new partitions, for a cluster whose only broker is `b`.
INVALID_ASSIGNMENTS = {
    "too-few": lambda b: [[b]],
    "too-many": lambda b: [[b], [b], [b]],
    "unknown-broker": lambda b: [[b], [b + 1]],
    "broker-twice": lambda b: [[b], [b, b]],
    "no-brokers": lambda b: [[b], []],
}


@pytest.mark.parametrize("version", range(4))
def test_new_partitions_are_empty_and_have_the_topics_settings(link, append_time_topic, version):
    topic = append_time_topic
    link.produce(topic, batch([b"old"]))
    row = link.grow(topic, 3, version)
    assert (row.name, row.error_code) == (topic, 0)
    link.wait_for(topic, 3)
    assert [link.produce(topic, batch([b"new"]), p).offset for p in range(3)] == [1, 0, 0]
    assert link.stored(topic, 2)[0].flags & LOG_APPEND_TIME


@pytest.mark.parametrize("validate_only", [False, True])
@pytest.mark.parametrize("count", [-1, 0, 1, 2])
def test_the_count_must_grow(link, new_topic, count, validate_only):
    row = link.grow(new_topic(2), count, validate_only=validate_only)
    assert (row.error_code, bool(row.error_message)) == (Error.INVALID_PARTITIONS, True)


def test_validate_only_adds_nothing(link, topic):
    assert link.grow(topic, 3, validate_only=True).error_code == 0
    assert link.grow(topic, 2).error_code == 0


@pytest.mark.parametrize("case", INVALID_ASSIGNMENTS)
def test_invalid_assignments(link, topic, node, case):
    def grow(brokers):
        return link.grow(topic, 3, assignments=[{"broker_ids": ids} for ids in brokers]).error_code

    assert grow(INVALID_ASSIGNMENTS[case](node)) == Error.INVALID_REPLICA_ASSIGNMENT
    assert grow([[node], [node]]) == 0


def test_each_topic_has_its_own_outcome(link, new_topic, name):
    good, twice = new_topic(), new_topic()
    topics = [{"name": t, "count": 2, "assignments": None} for t in [twice, name, good, twice]]
    rows = link.ask("CreatePartitions", 3, topics=topics, timeout_ms=30_000).results
    assert {row.name: row.error_code for row in rows} == {
        twice: Error.INVALID_REQUEST,
        name: Error.UNKNOWN_TOPIC_OR_PARTITION,
        good: 0,
    }
    link.wait_for(good, 2)
    assert len(link.describe(twice).partitions) == 1
