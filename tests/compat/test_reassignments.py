"""AlterPartitionReassignments, ListPartitionReassignments and ElectLeaders, on two live brokers."""

from contextlib import closing

import pytest

from polling import until
from wire.configs import BROKER, DELETE, SET, Configs, Source
from wire.errors import Error
from wire.link import Link
from wire.metadata import metadata
from wire.records import batch

# A move to this broker never ends.
DOWN = 3
PREFERRED, UNCLEAN = 0, 1


@pytest.fixture(scope="module")
def address(cluster):
    cluster.kill(DOWN)
    with closing(Link(cluster.brokers[1].address)) as link:
        until(lambda: len(link.call(metadata([])).brokers) == 2, "the broker to be fenced")
    return cluster.brokers[1].address


@pytest.fixture
def topic(link, name):
    """One partition, pinned to broker 1."""
    assert link.create(name, 1, 1).error == 0
    move(link, name, [1])
    link.wait_for(name)
    return name


def reassign(link, topic, replicas, index=0, version=1, may_resize=True):
    topics = [{"name": topic, "partitions": [{"partition_index": index, "replicas": replicas}]}]
    fields = {"timeout_ms": 30_000, "allow_replication_factor_change": may_resize}
    (only,) = link.ask("AlterPartitionReassignments", version, topics=topics, **fields).responses
    (row,) = only.partitions
    assert (only.name, row.partition_index) == (topic, index)
    assert bool(row.error_message) == bool(row.error_code)
    return row.error_code


def moves(link, topic, asked=None):
    answer = link.ask("ListPartitionReassignments", 0, topics=asked, timeout_ms=30_000)
    rows = [row for each in answer.topics if each.name == topic for row in each.partitions]
    return [(row.replicas, row.adding_replicas, row.removing_replicas) for row in rows]


def placed(link, topic):
    (partition,) = link.describe(topic).partitions
    return partition.leader, partition.replicas, sorted(partition.isr)


def move(link, topic, replicas, **options):
    assert reassign(link, topic, replicas, **options) == 0
    until(lambda: not moves(link, topic), "the move to end")


def elect(link, topic, kind=PREFERRED, version=2, index=0, everywhere=False):
    asked = None if everywhere else [{"topic": topic, "partitions": [index]}]
    answer = link.ask(
        "ElectLeaders", version, election_type=kind, topic_partitions=asked, timeout_ms=30_000
    )
    (only,) = [each for each in answer.replica_election_results if each.topic == topic]
    return [row.error_code for row in only.partition_result]


@pytest.mark.parametrize("version", range(2))
def test_records_follow_a_move(link, connect, cluster, topic, version):
    assert link.produce(topic, batch([b"kept"])).error == 0
    move(link, topic, [2], version=version)
    assert placed(link, topic) == (2, [2], [2])
    other = connect(cluster.brokers[2].address)
    other.wait_for(topic)
    assert other.values(topic) == [b"kept"]


def test_a_move_is_listed_until_it_is_cancelled(link, topic):
    assert reassign(link, topic, [DOWN, 2]) == 0
    asked = [{"name": name, "partition_indexes": [0, 7]} for name in (topic, "unknown")]
    assert moves(link, topic) == moves(link, topic, asked) == [([DOWN, 2, 1], [DOWN, 2], [1])]
    assert link.produce(topic, batch([b"meanwhile"])).error == 0
    move(link, topic, None)
    assert placed(link, topic) == (1, [1], [1])


@pytest.mark.parametrize(
    ("replicas", "options", "error"),
    [
        (None, {}, Error.NO_REASSIGNMENT_IN_PROGRESS),
        ([], {}, Error.INVALID_REPLICA_ASSIGNMENT),
        ([2, 2], {}, Error.INVALID_REPLICA_ASSIGNMENT),
        ([-1], {}, Error.INVALID_REPLICA_ASSIGNMENT),
        ([2], {"index": 1}, Error.UNKNOWN_TOPIC_OR_PARTITION),
        ([1, 2], {"may_resize": False}, Error.INVALID_REPLICATION_FACTOR),
    ],
)
def test_a_refusal_changes_nothing(link, topic, replicas, options, error):
    assert reassign(link, topic, replicas, **options) == error
    assert placed(link, topic) == (1, [1], [1])
    move(link, topic, [2], may_resize=False)


@pytest.mark.parametrize("everywhere", [False, True])
@pytest.mark.parametrize("version", range(3))
def test_a_preferred_election(link, topic, version, everywhere):
    move(link, topic, [2, 1])
    assert placed(link, topic) == (1, [2, 1], [1, 2])
    assert elect(link, topic, version=version, everywhere=everywhere) == [0]
    assert placed(link, topic) == (2, [2, 1], [1, 2])
    again = elect(link, topic, version=version, everywhere=everywhere)
    assert again == ([] if everywhere else [Error.ELECTION_NOT_NEEDED])


def test_elections_that_are_refused(link, topic):
    assert reassign(link, topic, [DOWN, 1]) == 0
    assert elect(link, topic) == [Error.PREFERRED_LEADER_NOT_AVAILABLE]
    assert elect(link, topic, UNCLEAN) == [Error.ELECTION_NOT_NEEDED]
    assert elect(link, topic, index=1) == [Error.UNKNOWN_TOPIC_OR_PARTITION]
    assert elect(link, topic, kind=2) == [Error.INVALID_REQUEST]


def test_a_broker_takes_a_rate_of_its_own(link):
    configs, name = Configs(link, "1", BROKER), "leader.replication.throttled.rate"
    for change, expected in [
        ((SET, name, "5000"), ("5000", Source.DYNAMIC_BROKER)),
        ((DELETE, name, None), ("104857600", Source.DEFAULT)),
    ]:
        assert configs.change(change).error_code == 0
        row = configs.rows([name])[name]
        assert (row.value, row.config_source) == expected
