"""What transactions keep when their only broker is killed or stopped."""

import pytest

from polling import until
from segments import SMALL, seal
from wire.errors import Error
from wire.group import Group
from wire.transactor import Transactor, markers, settled

STAGES = ["committed", "aborted", "answered", "to-commit", "to-abort", "to-replace", "fenced"]

pytestmark = pytest.mark.once


def restart(broker, connect, executors, end, producers, topics):
    """Comes back with another number of cores."""
    getattr(broker, end)()
    broker.start(executors=4 if executors == 1 else 1)
    link = connect(broker.address)
    for topic, partitions in topics.items():
        link.wait_for(topic, partitions)
    for producer in producers:
        producer.link = link
        assert settled(lambda producer=producer: producer.describe().error_code) == 0
    return link


@pytest.mark.parametrize(("end", "protocol"), [("kill", 1), ("kill", 2), ("stop", 2)])
def test_transactions_at_every_stage_survive(broker, connect, executors, end, protocol):
    """Each has a partition, and that partition's offset in a group, to itself."""
    link = connect(broker.address)
    assert link.create("t", len(STAGES)).error == 0
    link.wait_for("t", len(STAGES))
    group, it = Group(link, "g"), {s: Transactor(link, s, protocol).start() for s in STAGES}
    for partition, producer in enumerate(it.values()):
        producer.write("t", b"before", partition=partition)
        producer.stage(group, "t", 7, partition=partition)
    it["committed"].finish(True)
    it["aborted"].finish(False)
    it["fenced"].successor()
    retry, opened = it["answered"].copy(), it["to-commit"].describe()
    assert it["answered"].end(True) == 0

    link = restart(broker, connect, executors, end, [*it.values(), retry], {"t": len(STAGES)})

    group = Group(link, "g")
    it["answered"].wait_for("CompleteCommit")
    assert (retry.end(True), retry.epoch) == (0, it["answered"].epoch)
    assert it["to-commit"].describe() == opened
    for partition in (3, 4, 5):
        assert (link.stable("t", partition), link.end("t", partition)) == (0, 1)
        assert group.stable("t", partition) == (Error.UNSTABLE_OFFSET_COMMIT, -1)
    assert it["fenced"].send("t", b"zombie", partition=6).error == Error.INVALID_PRODUCER_EPOCH
    assert it["fenced"].end(True) == Error.PRODUCER_FENCED
    assert it["to-commit"].send("t", b"after", partition=3).outcome == (0, 1)
    it["to-commit"].finish(True)
    it["to-abort"].finish(False)
    it["to-replace"].successor()

    before = {0: b"before"}
    expected = [before, {}, before, before | {1: b"after"}, {}, {}, {}]
    assert [link.committed("t", p) for p in range(len(STAGES))] == expected
    assert [link.stable("t", p) - link.end("t", p) for p in range(len(STAGES))] == [0] * len(STAGES)
    assert [group.stable("t", p) for p in range(7)] == [(0, 7 if e else -1) for e in expected]
    assert Transactor(link, "new").start().id not in {producer.id for producer in it.values()}


def test_old_segments_keep_their_aborts_and_an_orphan_times_out(broker, connect, executors):
    link = connect(broker.address)
    assert link.create("t", 1, settings=SMALL).error == 0
    link.wait_for("t")
    producer, spanning = Transactor(link, "a").start(), Transactor(link, "b").start()
    spanning.write("t", b"aborted")
    for commits in (False, True, False):
        producer.write("t", b"committed" if commits else b"aborted")
        seal(link, "t")
        producer.finish(commits)
    spanning.finish(False)
    committed = link.committed("t")
    assert b"aborted" not in committed.values()

    link = restart(broker, connect, executors, "stop", [], {"t": 1})
    assert link.committed("t") == link.committed("t", partition_limit=1) == committed

    offset = Transactor(link, "orphan", 2).start(timeout_ms=2000).write("t", b"aborted")
    link = restart(broker, connect, executors, "kill", [], {"t": 1})
    until(lambda: link.stable("t") > offset, "the timeout")
    assert markers(link, "t")[offset + 1] is False
    assert link.committed("t") == link.committed("t", partition_limit=1) == committed
