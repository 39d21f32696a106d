"""Transactions whose records, or whose topic, are deleted or compacted."""

import pytest

from polling import until
from segments import COMPACTED, FILLER, HOUR_MS, SMALL, seal
from wire.configs import SET, Configs
from wire.records import CONTROL, batch, now_ms
from wire.transactor import markers

pytestmark = pytest.mark.once
both_ends = pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
OLD = now_ms() - 2 * HOUR_MS


def short(values):
    """Leaves out what `seal` wrote."""
    return {offset: value for offset, value in values.items() if len(value or b"") < 100}


def on_disk(link, topic):
    """The offsets of records, whether committed or not."""
    batches = (b for b in link.stored(topic) if not b.flags & CONTROL)
    return [r.offset for b in batches for r in b.records() if r.key != FILLER]


def compact_until(link, topic, condition):
    def probe():
        # Kafka looks at a log again only when more has been written.
        if sum(r.key == FILLER for r in link.records(topic)) <= 2:
            seal(link, topic)
        return condition()

    until(probe, "compaction")


def test_deleting_records_forgets_only_aborts_that_ended_before(link, topic, new_transactor):
    gone, cut = new_transactor(), new_transactor()
    for producer in (gone, cut):
        producer.write(topic, b"x")
    gone.finish(False)
    cut.write(topic, b"x")
    cut.finish(False)
    gone.write(topic, b"kept")
    gone.finish(True)
    for start, aborted in [(3, [(cut.id, 1)]), (5, [])]:
        assert link.delete_records(topic, start) == (0, start)
        assert link.fetch(topic, start, committed=True).aborted == aborted
        assert link.committed(topic) == {5: b"kept"}


@both_ends
def test_deleting_the_start_of_an_open_transaction(link, topic, new_transactor, commits):
    producer = new_transactor()
    for value in (b"a", b"b", b"c"):
        producer.write(topic, value)
    assert link.delete_records(topic, 2) == (0, 2)
    row = link.fetch(topic, 2, committed=True)
    assert (row.error, row.start, row.stable, row.data, link.stable(topic)) == (0, 2, 2, b"", 2)
    producer.finish(commits)
    assert (link.stable(topic), link.committed(topic)) == (4, {2: b"c"} if commits else {})


def test_retention_takes_the_start_of_transactions_both_open_and_aborted(
    link, new_topic, new_transactor
):
    topic = new_topic(settings=SMALL)
    producers = aborted, aborting, committing = [new_transactor() for _ in range(3)]
    for producer in producers:
        producer.write(topic, b"old", times=[OLD])
    seal(link, topic, OLD)
    assert [producer.write(topic, b"young") for producer in producers] == [5, 6, 7]
    aborted.finish(False)
    assert Configs(link, topic).change((SET, "retention.ms", str(HOUR_MS))).error_code == 0
    assert until(lambda: link.start(topic)) == 4
    assert (link.stable(topic), link.fetch(topic, 4, committed=True).data) == (4, b"")
    aborting.finish(False)
    committing.finish(True)
    assert (link.stable(topic), short(link.committed(topic))) == (11, {7: b"young"})


def test_compaction_drops_aborted_records_which_replace_nothing(link, new_topic, new_transactor):
    topic, producer = new_topic(settings=COMPACTED), new_transactor()
    for value, commits in [(b"old", True), (b"new", True), (b"no", False), (None, False)]:
        producer.write(topic, value, key=b"k")
        producer.finish(commits)
    producer.write(topic, b"no", key=b"only aborted")
    producer.finish(False)
    seal(link, topic)
    until(lambda: on_disk(link, topic) == [2], "compaction")
    assert short(link.committed(topic)) == {2: b"new"}
    # They outlast their records by delete.retention.ms, for a reader that is halfway through.
    assert markers(link, topic) == {1: True, 3: True, 5: False, 7: False, 9: False}


def test_compaction_stops_at_an_open_transaction(link, new_topic, new_transactor):
    topic, producer = new_topic(settings=COMPACTED), new_transactor()
    link.produce(topic, batch([b"old", b"committed"], key=b"k"))
    seal(link, topic)
    seal(link, topic)
    assert producer.write(topic, b"open", key=b"k") == 6
    link.produce(topic, batch([b"old", b"new"], key=b"behind"))
    seal(link, topic)
    until(lambda: 0 not in on_disk(link, topic), "compaction")
    assert on_disk(link, topic) == [1, 6, 7, 8]
    producer.finish(False)
    seal(link, topic)
    until(lambda: on_disk(link, topic) == [1, 8], "compaction")
    assert short(link.committed(topic)) == {1: b"committed", 8: b"new"}


def test_a_marker_goes_only_after_its_records(link, new_topic, new_transactor):
    topic = new_topic(settings=COMPACTED | {"delete.retention.ms": "100"})
    producer = new_transactor()
    # Millrace keeps the headers of a producer's last six batches, and so their markers.
    for key, commits in [(b"kept", True), (b"aborted", False), *[(b"replaced", True)] * 7]:
        producer.write(topic, key, key=key)
        producer.finish(commits)
    compact_until(link, topic, lambda: not markers(link, topic).keys() & {3, 5})
    assert markers(link, topic).keys() >= {1, 17}
    # With its marker gone, a listed abort would hide the producer's later records.
    for limit in (1, 8 << 20):
        assert short(link.committed(topic, partition_limit=limit)) == {0: b"kept", 16: b"replaced"}


@both_ends
def test_a_transaction_ends_without_its_deleted_topic(
    link, new_topic, new_transactor, protocol, commits
):
    doomed, kept, producer = new_topic(), new_topic(), new_transactor(protocol)
    for topic in (doomed, kept):
        producer.write(topic, b"x")
    assert link.delete(doomed).error == 0
    link.wait_until_gone(doomed)
    producer.finish(commits)
    assert (link.stable(kept), link.committed(kept)) == (2, {0: b"x"} if commits else {})
    assert producer.write(kept, b"next") == 2


def test_a_topic_that_is_created_again_has_nothing_open(link, topic, new_transactor):
    producer = new_transactor()
    producer.write(topic, b"old")
    assert link.delete(topic).error == 0
    link.wait_until_gone(topic)
    assert link.create(topic, 1).error == 0
    link.wait_for(topic)
    assert link.produce(topic, batch([b"new"])).outcome == (0, 0)
    assert link.stable(topic) == 1
    producer.finish(False)
    assert (link.committed(topic), link.stable(topic)) == ({0: b"new"}, link.end(topic))
