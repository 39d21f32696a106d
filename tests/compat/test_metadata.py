"""Metadata, and the topics that it creates."""

from uuid import uuid4

import pytest

from polling import until
from wire.api_versions import api_versions
from wire.encoding import NO_ID
from wire.errors import Error
from wire.metadata import metadata


def names(cluster):
    return [topic.name for topic in cluster.topics]


@pytest.mark.parametrize("version", range(14))
def test_every_version(link, new_topic, version):
    topic = new_topic(3)
    cluster = link.call(metadata([topic], version=version))
    (node,), (row,) = cluster.brokers, cluster.topics
    assert cluster.controller == (node.id if version >= 1 else None)
    assert bool(cluster.id) == (version >= 2)
    assert (row.error, row.name, bool(row.internal)) == (0, topic, False)
    assert sorted((p.index, p.error, p.leader, p.replicas, p.isr) for p in row.partitions) == [
        (index, 0, node.id, [node.id], [node.id]) for index in range(3)
    ]


def test_the_advertised_address_works(link, connect):
    (node,) = link.call(metadata([])).brokers
    assert connect(f"{node.host}:{node.port}").call(api_versions()).error == 0


def test_an_empty_list_means_every_topic_only_in_version_0(link, topic):
    assert topic in names(link.call(metadata([], version=0)))
    assert [names(link.call(metadata([], version=version))) for version in (1, 12)] == [[], []]


@pytest.mark.parametrize("version", [1, 12])
def test_a_null_list_means_every_topic(link, topic, version):
    assert topic in names(link.call(metadata(None, version=version)))


def test_a_topic_named_twice_is_described_once(link, topic):
    assert names(link.call(metadata([topic, topic]))) == [topic]


def test_an_unknown_topic_is_not_created_unless_asked_for(link, name):
    row = link.describe(name)
    assert (row.error, row.name) == (Error.UNKNOWN_TOPIC_OR_PARTITION, name)
    assert (row.id, row.partitions) == (NO_ID, [])
    assert link.create(name).error == 0


@pytest.mark.parametrize("version", [0, 3, 4, 12])
def test_auto_creation_which_is_implied_below_version_4(link, name, version):
    first = link.describe(name, auto_create=version >= 4, version=version)
    # Kafka answers before the topic exists; a broker may also wait and describe it.
    assert first.error in (0, Error.UNKNOWN_TOPIC_OR_PARTITION, Error.LEADER_NOT_AVAILABLE)
    assert len(until(lambda: link.describe(name).partitions)) == 1


@pytest.mark.parametrize("auto_create", [False, True])
@pytest.mark.parametrize("bad", ["no/such", "", ".."])
def test_an_invalid_name(link, bad, auto_create):
    assert link.describe(bad, auto_create=auto_create).error == Error.INVALID_TOPIC_EXCEPTION


def test_by_topic_id(link, topic):
    by_name = link.describe(topic)
    assert by_name.id != NO_ID
    assert link.describe(by_name.id) == by_name


@pytest.mark.parametrize("version", [10, 11])
def test_topic_ids_can_be_sent_before_version_12_but_are_refused(link, topic, version):
    assert link.describe(link.topic_id(topic), version=version).error == Error.INVALID_REQUEST


def test_an_unknown_topic_id(link):
    unknown = uuid4()
    row = link.describe(unknown, auto_create=True)
    assert (row.error, row.name, row.id) == (Error.UNKNOWN_TOPIC_ID, None, unknown)


def test_names_are_ignored_beside_ids(link, new_topic):
    by_id, by_name = new_topic(), new_topic()
    assert names(link.call(metadata([by_name, link.topic_id(by_id)]))) == [by_id]
