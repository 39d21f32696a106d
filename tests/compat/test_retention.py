"""Retention by time and size. Old timestamps stand in for waiting."""

import pytest

from clients import confluent
from polling import until
from segments import HOUR_MS, SMALL, kept, seal
from wire.configs import SET, Configs
from wire.encoding import MIB
from wire.errors import Error
from wire.records import batch, now_ms

AN_HOUR = {"retention.ms": str(HOUR_MS)}
OLD = now_ms() - 2 * HOUR_MS


def test_by_size_keeps_at_least_the_limit(link, new_topic):
    topic = new_topic(settings=SMALL | {"retention.bytes": str(2 * MIB)})
    for _ in range(20):
        assert link.produce(topic, batch([b"x" * 400_000])).error == 0
    # Two batches fill a segment, and five are less than the limit.
    until(lambda: link.start(topic) >= 14)
    assert [stored.base for stored in link.stored(topic)] == list(range(14, 20))
    assert link.fetch(topic, 13).error == Error.OFFSET_OUT_OF_RANGE


def test_by_time_stops_at_the_first_segment_with_a_young_record(address, link, new_topic):
    topic = new_topic(settings=SMALL)
    seal(link, topic, OLD)
    link.produce(topic, batch([b"old", b"young"], times=[OLD, now_ms()]))
    seal(link, topic, OLD)
    assert Configs(link, topic).change((SET, "retention.ms", str(HOUR_MS))).error_code == 0
    assert until(lambda: link.start(topic)) == 1
    assert kept(link, topic) == {2: b"old", 3: b"young"}
    assert confluent.watermarks(address, topic) == (1, 6)


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_an_idle_partition_empties_and_keeps_its_end(link, new_topic, policy):
    topic = new_topic(settings=AN_HOUR | {"cleanup.policy": policy})
    link.produce(topic, batch([b"a", b"b"], keys=[b"a", b"b"], times=[OLD, OLD]))
    until(lambda: link.start(topic) == 2)
    assert (link.end(topic), link.fetch(topic, 2).bases) == (2, [])
    assert link.produce(topic, batch([b"c"], key=b"c")).offset == 2
    assert kept(link, topic) == {2: b"c"}


def test_what_retention_leaves_alone(link, new_topic):
    """The last topic is written last, so once it is empty the others have been looked at."""
    spared = [{"retention.ms": "-1"}, AN_HOUR | {"cleanup.policy": "compact"}, {}]
    topics = [new_topic(settings=settings) for settings in [*spared, AN_HOUR]]
    for end in (1, 2):
        for topic in topics:
            link.produce(topic, batch([b"x"], key=b"%d" % end, times=[OLD]))
        until(lambda end=end: link.start(topics[-1]) == end)
    assert [kept(link, topic) for topic in topics[:-1]] == [{0: b"x", 1: b"x"}] * 3


def test_segment_ms_lets_a_partition_that_is_never_idle_shrink(link, new_topic):
    topic = new_topic(settings={"segment.ms": "200", "retention.ms": "1000"})
    until(lambda: link.produce(topic, batch([b"x"])).start > 0)
    assert link.start(topic) < link.end(topic)


def test_a_client_whose_commit_was_deleted_starts_from_what_is_left(
    address, link, topic, group, follow
):
    link.produce(topic, batch([b"a", b"b", b"c", b"d"]))
    assert (group.commit(topic, 1), link.delete_records(topic, 3)) == (0, (0, 3))
    assert follow("confluent-range", address, topic, group.name).read(1) == [(0, 3, b"d")]
