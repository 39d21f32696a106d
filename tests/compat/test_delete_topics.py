"""DeleteTopics."""

from uuid import uuid4

import pytest

from wire.delete_topics import delete_topics, named
from wire.encoding import NO_ID
from wire.errors import Error
from wire.metadata import metadata
from wire.records import batch


def outcomes(link, *topics):
    return [(row.name, row.id, row.error) for row in link.call(delete_topics(topics))]


@pytest.mark.parametrize("version", range(1, 7))
def test_every_version(link, topic, version):
    topic_id = link.topic_id(topic) if version >= 6 else None
    (row,) = link.call(delete_topics([named(topic)], version=version))
    assert (row.name, row.id, row.error) == (topic, topic_id, 0)
    link.wait_until_gone(topic)
    assert topic not in [t.name for t in link.call(metadata(None)).topics]
    assert link.produce(topic, batch([b"x"])).error == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_by_id(link, topic):
    topic_id = link.topic_id(topic)
    assert outcomes(link, (None, topic_id)) == [(topic, topic_id, 0)]
    link.wait_until_gone(topic)


@pytest.mark.parametrize("suffix", ["", "/invalid"])
def test_an_unknown_name(link, name, suffix):
    name += suffix
    assert outcomes(link, named(name)) == [(name, NO_ID, Error.UNKNOWN_TOPIC_OR_PARTITION)]


def test_an_unknown_id(link):
    unknown = uuid4()
    assert outcomes(link, (None, unknown)) == [(None, unknown, Error.UNKNOWN_TOPIC_ID)]


def test_a_topic_must_be_named_once_and_in_one_way(link, topic):
    topic_id, invalid = link.topic_id(topic), Error.INVALID_REQUEST
    assert outcomes(link, (None, NO_ID)) == [(None, NO_ID, invalid)]
    assert outcomes(link, (topic, topic_id)) == [(topic, topic_id, invalid)]
    assert outcomes(link, named(topic), named(topic)) == [(topic, NO_ID, invalid)]
    assert outcomes(link, (None, topic_id), (None, topic_id)) == [(None, topic_id, invalid)]
    assert outcomes(link, named(topic), (None, topic_id)) == [(topic, topic_id, invalid)]
    assert link.describe(topic).error == 0


def test_a_recreated_topic_has_nothing_of_the_old_one(link, topic):
    old_id, producer = link.topic_id(topic), (link.new_producer().id, 0, 0)
    link.produce(topic, batch([b"old"], producer=producer))
    assert link.delete(topic).error == 0
    link.wait_until_gone(topic)
    assert link.create(topic).error == 0
    link.wait_for(topic)
    assert link.end(topic) == 0
    assert link.topic_id(topic) != old_id
    assert link.fetch(old_id, 0, version=13).error == Error.UNKNOWN_TOPIC_ID
    assert link.produce(old_id, batch([b"x"]), version=13).error == Error.UNKNOWN_TOPIC_ID
    assert link.produce(topic, batch([b"new"], producer=producer)).outcome == (0, 0)
    assert link.values(topic) == [b"new"]
