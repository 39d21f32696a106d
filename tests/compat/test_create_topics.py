"""CreateTopics."""

import pytest

from wire.create_topics import NewTopic, create_topics
from wire.encoding import NO_ID
from wire.errors import Error
from wire.records import batch

INVALID = {
    "0-partitions": ({"partitions": 0}, Error.INVALID_PARTITIONS),
    "negative-partitions": ({"partitions": -2}, Error.INVALID_PARTITIONS),
    "0-replicas": ({"replicas": 0}, Error.INVALID_REPLICATION_FACTOR),
    "negative-replicas": ({"replicas": -2}, Error.INVALID_REPLICATION_FACTOR),
    "more-replicas-than-brokers": ({"replicas": 9}, Error.INVALID_REPLICATION_FACTOR),
    "unknown-setting": ({"settings": {"no.such": "1"}}, Error.INVALID_CONFIG),
    "not-a-number": ({"settings": {"retention.ms": "soon"}}, Error.INVALID_CONFIG),
    "out-of-range": ({"settings": {"max.message.bytes": "-1"}}, Error.INVALID_CONFIG),
    "not-a-choice": ({"settings": {"message.timestamp.type": "Now"}}, Error.INVALID_CONFIG),
    "null-setting": ({"settings": {"max.message.bytes": None}}, Error.INVALID_CONFIG),
}

# Each gives the assignments for a cluster whose only broker is `b`.
INVALID_ASSIGNMENTS = {
    "unknown-broker": lambda b: [(0, [b + 1])],
    "broker-twice": lambda b: [(0, [b, b])],
    "no-brokers": lambda b: [(0, [])],
    "partition-twice": lambda b: [(0, [b]), (0, [b])],
    "gap": lambda b: [(0, [b]), (2, [b])],
    "not-from-0": lambda b: [(1, [b])],
}


@pytest.mark.parametrize("version", range(2, 8))
def test_every_version(link, name, version):
    (row,) = link.call(create_topics([NewTopic(name, 3)], version=version))
    assert (row.name, row.error) == (name, 0)
    assert (row.partitions, row.replicas) == ((3, 1) if version >= 5 else (None, None))
    link.wait_for(name, 3)
    assert len(link.describe(name).partitions) == 3
    assert row.id == (link.topic_id(name) if version >= 7 else None)


def test_minus_1_asks_for_the_defaults(link, name):
    row = link.create(name, partitions=-1, replicas=-1)
    assert (row.error, row.partitions, row.replicas) == (0, 1, 1)


def test_the_answer_lists_given_and_default_settings(link, name):
    settings = link.create(name, settings={"max.message.bytes": "5000"}).settings
    assert (settings["max.message.bytes"], settings["cleanup.policy"]) == ("5000", "delete")


@pytest.mark.parametrize("validate_only", [False, True])
def test_an_existing_topic(link, topic, validate_only):
    link.produce(topic, batch([b"x"]))
    assert link.create(topic, validate_only=validate_only).error == Error.TOPIC_ALREADY_EXISTS
    assert link.values(topic) == [b"x"]


@pytest.mark.parametrize("validate_only", [False, True])
@pytest.mark.parametrize("case", INVALID)
def test_an_invalid_topic(link, name, case, validate_only):
    options, error = INVALID[case]
    row = link.create(name, validate_only=validate_only, **options)
    assert (row.error, row.id, row.partitions, row.replicas) == (error, NO_ID, -1, -1)
    assert row.message
    assert link.create(name).error == 0


@pytest.mark.parametrize(
    "bad", ["", ".", "..", "a/b", "a b", "é", pytest.param("x" * 250, id="long")]
)
def test_an_invalid_name(link, bad):
    assert link.create(bad).error == Error.INVALID_TOPIC_EXCEPTION


def test_the_longest_name_can_be_written_to(link, name):
    longest = name.ljust(249, "x")
    assert link.create(longest).error == 0
    link.wait_for(longest)
    assert link.produce(longest, batch([b"x"])).outcome == (0, 0)


def test_names_that_differ_only_in_dots_and_underscores_collide(link, name):
    assert link.create(f"{name}.a").error == 0
    assert link.create(f"{name}_a").error == Error.INVALID_TOPIC_EXCEPTION


def test_a_name_given_twice_is_refused_once_and_the_rest_are_created(link, name):
    twice, good, bad = NewTopic(name), NewTopic(f"{name}-good"), NewTopic(f"{name}-bad", 0)
    rows = link.call(create_topics([twice, good, twice, bad]))
    assert sorted((row.name, row.error) for row in rows) == [
        (name, Error.INVALID_REQUEST),
        (bad.name, Error.INVALID_PARTITIONS),
        (good.name, 0),
    ]
    link.wait_for(good.name)
    assert link.describe(name).error == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_validate_only_creates_nothing(link, name):
    row = link.create(name, 3, validate_only=True)
    assert (row.error, row.partitions, row.replicas) == (0, 3, 1)
    assert link.create(name).error == 0


def test_assignments_set_the_partition_count(link, name, node):
    row = link.create(name, -1, -1, assignments=[(1, [node]), (0, [node])])
    assert (row.error, row.partitions, row.replicas) == (0, 2, 1)
    link.wait_for(name, 2)
    assert [p.replicas for p in link.describe(name).partitions] == [[node], [node]]


@pytest.mark.parametrize(("partitions", "replicas"), [(1, -1), (-1, 1)])
def test_assignments_exclude_counts(link, name, node, partitions, replicas):
    row = link.create(name, partitions, replicas, assignments=[(0, [node])])
    assert row.error == Error.INVALID_REQUEST


@pytest.mark.parametrize("case", INVALID_ASSIGNMENTS)
def test_invalid_assignments(link, name, node, case):
    row = link.create(name, -1, -1, assignments=INVALID_ASSIGNMENTS[case](node))
    assert row.error == Error.INVALID_REPLICA_ASSIGNMENT
