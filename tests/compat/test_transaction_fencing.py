"""Requests that come too late: from a replaced producer, or from a transaction that has ended."""

import pytest

from polling import until
from wire.errors import Error
from wire.fetch import FOREVER_MS
from wire.produce import produce
from wire.transactor import markers

pytestmark = pytest.mark.once
both_ends = pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
OLD_EPOCH, FENCED = Error.INVALID_PRODUCER_EPOCH, Error.PRODUCER_FENCED
SHORT_MS = 300


def untouched(link, topic, end):
    """Nothing was written, and so nothing holds readers back."""
    return (link.stable(topic), link.end(topic)) == (end, end)


@pytest.mark.parametrize("state", ["Empty", "Ongoing"])
def test_a_write_to_a_partition_that_was_never_added(link, new_topic, new_transactor, state):
    topic, producer = new_topic(2), new_transactor()
    if state == "Ongoing":
        producer.write(topic, b"x", partition=1)
    errors = {version: producer.send(topic, b"x", version=version).error for version in (3, 10, 11)}
    old = Error.INVALID_TXN_STATE
    assert errors == {3: old, 10: old, 11: Error.TRANSACTION_ABORTABLE}
    assert untouched(link, topic, 0)
    assert producer.describe().transaction_state == state
    assert producer.write(topic, b"x") == 0


@both_ends
def test_a_write_after_the_end_leaves_nothing_hanging(link, topic, new_transactor, commits):
    producer = new_transactor()
    producer.write(topic, b"in time")
    producer.finish(commits)
    assert producer.send(topic, b"late", version=10).outcome == (Error.INVALID_TXN_STATE, -1)
    assert producer.send(topic, b"late").outcome == (Error.TRANSACTION_ABORTABLE, -1)
    assert untouched(link, topic, 2)


@both_ends
def test_a_first_write_after_the_end_is_refused(link, topic, new_transactor, commits):
    producer = new_transactor()
    assert producer.add(topic, 0) == [0]
    producer.finish(commits)
    assert producer.send(topic, b"late").outcome == (Error.TRANSACTION_ABORTABLE, -1)
    assert untouched(link, topic, 1)


def test_a_partition_of_the_last_transaction_is_not_in_this_one(link, new_topic, new_transactor):
    topic, producer = new_topic(2), new_transactor()
    producer.write(topic, b"x")
    producer.finish(False)
    producer.write(topic, b"x", partition=1)
    assert producer.send(topic, b"late").error == Error.TRANSACTION_ABORTABLE
    producer.finish(True)
    assert untouched(link, topic, 2)


def test_a_write_that_races_the_abort_is_aborted_or_refused(
    link, other_link, topic, new_transactor, protocol
):
    producer = new_transactor(protocol)
    for _ in range(25):
        assert producer.add(topic, 0) == [0]
        racer, version = producer.copy(), 10 + protocol
        data = {0: racer.batch(topic, [b"x"], 0)}
        sent = other_link.send(produce(topic, data, transactional_id=racer.name, version=version))
        producer.finish(False)
        (row,) = other_link.receive(sent)
        if not row.error and protocol == 1:
            producer.sequences[topic, 0] = producer.sequences.get((topic, 0), 0) + 1
        assert link.stable(topic) == link.end(topic), row
    assert link.committed(topic) == {}


def test_a_write_in_protocol_2_adds_its_partition(link, new_topic, new_transactor):
    topic, producer = new_topic(2), new_transactor(2)
    for partition, version in enumerate([12, 13]):
        assert producer.send(topic, b"x", partition=partition, version=version).outcome == (0, 0)
    described = producer.describe()
    assert described.transaction_state == "Ongoing"
    assert [(row.topic, sorted(row.partitions)) for row in described.topics] == [(topic, [0, 1])]
    producer.finish(True)
    assert [link.committed(topic, p) for p in (0, 1)] == [{0: b"x"}] * 2


def test_each_transaction_in_protocol_2_has_a_new_epoch(link, topic, new_transactor):
    producer = new_transactor(2)
    first = producer.id
    for epoch, commits in enumerate([True, False, True]):
        assert (producer.id, producer.epoch) == (first, epoch)
        producer.write(topic, b"x")
        producer.finish(commits)
    stored = [b.producer[1:] for b in link.stored(topic)]
    assert stored == [(0, 0), (1, -1), (1, 0), (2, -1), (2, 0), (3, -1)]


def test_a_new_epoch_starts_at_sequence_0(topic, new_transactor):
    producer = new_transactor(2)
    producer.write(topic, b"x")
    producer.finish(True)
    carried_on = producer.copy()
    carried_on.sequences[topic, 0] = 1
    assert carried_on.send(topic, b"x").error == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert producer.write(topic, b"x") == 2


@both_ends
def test_a_late_write_in_protocol_2_joins_no_transaction(link, new_topic, new_transactor, commits):
    topic, producer = new_topic(2), new_transactor(2)
    producer.write(topic, b"first")
    late = producer.copy()
    producer.finish(commits)
    for state in [producer.describe().transaction_state, "Ongoing"]:
        if state == "Ongoing":
            producer.write(topic, b"second")
        assert [late.send(topic, b"late", partition=p).error for p in (0, 1)] == [OLD_EPOCH] * 2
        assert producer.describe().transaction_state == state
    producer.finish(True)
    assert (link.end(topic), link.end(topic, 1)) == (4, 0)


@both_ends
def test_a_late_end_in_protocol_2_does_not_end_the_next(link, topic, new_transactor, commits):
    producer = new_transactor(2)
    producer.write(topic, b"first")
    late = producer.copy()
    producer.finish(commits)
    producer.write(topic, b"second")
    assert [late.end(True), late.end(False)] == [FENCED] * 2
    assert (producer.describe().transaction_state, link.stable(topic)) == ("Ongoing", 2)
    producer.finish(not commits)
    assert late.end(commits) == FENCED
    assert markers(link, topic) == {1: commits, 3: not commits}


def test_protocol_2_may_abort_nothing_but_not_commit_it(link, topic, new_transactor):
    """The client cannot know whether a write that failed has added its partition."""
    producer = new_transactor(2)
    for epoch in (1, 2):
        late = producer.copy()
        assert producer.end(True) == Error.INVALID_TXN_STATE
        producer.finish(False)
        assert (producer.epoch, late.send(topic, b"late").error) == (epoch, OLD_EPOCH)
    assert untouched(link, topic, 0)


def test_a_successor_keeps_the_id_and_aborts_what_is_open(link, topic, new_transactor, protocol):
    old = new_transactor(protocol)
    old.write(topic, b"old")
    new = old.successor()
    assert (new.id, new.epoch, new.describe().transaction_state) == (old.id, 2, "Empty")
    assert [(b.commits, b.producer[1]) for b in link.stored(topic)] == [(None, 0), (False, 1)]
    new.write(topic, b"new")
    assert old.send(topic, b"zombie").outcome == (OLD_EPOCH, -1)
    assert old.end(True) == old.end(False) == FENCED
    new.finish(True)
    assert link.committed(topic) == {2: b"new"}


def test_a_successor_lets_a_commit_finish(link, topic, new_transactor, protocol):
    old = new_transactor(protocol)
    old.write(topic, b"old")
    assert old.end(True) == 0
    assert old.successor().epoch == old.epoch + 1
    assert link.committed(topic) == {0: b"old"}


def test_old_versions_have_another_code_for_a_fenced_producer(link, topic, group, new_transactor):
    old = new_transactor()
    old.successor().successor()
    expected = [OLD_EPOCH] * 2 + [FENCED] * 4
    assert [old.add(topic, 0, version=v)[0] for v in range(4)] == expected[:4]
    assert [old.add_offsets(group.name, v) for v in range(5)] == expected[:5]
    assert [old.end(True, v) for v in range(6)] == expected
    assert [old.init(existing=(old.id, 0), version=v).error for v in (3, 4, 5)] == expected[1:4]
    assert {old.send(topic, b"x", version=v).error for v in range(3, 14)} == {OLD_EPOCH}
    assert {old.commit_offset(group, topic, 1, version=v) for v in range(6)} == {OLD_EPOCH}
    assert (untouched(link, topic, 0), group.offsets()) == (True, {})


def test_an_epoch_from_the_future_is_refused(link, topic, new_transactor):
    producer = new_transactor()
    assert producer.add(topic, 0) == [0]
    early = producer.copy(epoch=5)
    assert (early.add(topic, 0), early.end(True)) == ([FENCED], FENCED)
    assert early.send(topic, b"x").error == OLD_EPOCH
    assert producer.write(topic, b"x") == 0


def test_a_producer_may_raise_its_own_epoch_and_retry_that(new_transactor):
    producer = new_transactor()
    first = producer.id
    answers = [producer.init(existing=(first, epoch)) for epoch in (0, 0, 1, 1)]
    assert [(a.error, a.id, a.epoch) for a in answers] == [(0, first, e) for e in (1, 1, 2, 2)]
    for existing in [(first, 0), (first, 3), (first + 10**6, 2)]:
        assert producer.init(existing=existing).error == FENCED


def test_a_replaced_producer_cannot_raise_its_epoch(new_transactor):
    old = new_transactor()
    new = old.successor()
    assert old.init(existing=(old.id, old.epoch)).error == FENCED
    assert old.describe().producer_epoch == new.epoch


def test_a_timeout_aborts_fences_and_wakes_readers(link, new_topic, group, new_transactor):
    """Both protocols share the wait."""
    topics = {protocol: new_topic() for protocol in (1, 2)}
    producers = {protocol: new_transactor(protocol, timeout_ms=2000) for protocol in topics}
    for protocol, topic in topics.items():
        producers[protocol].write(topic, b"open")
        producers[protocol].stage(group, topic, 1)
    for protocol, topic in topics.items():
        producer = producers[protocol]
        row = link.fetch(topic, 0, committed=True, wait_ms=FOREVER_MS)
        assert (row.stable, row.aborted, row.visible()) == (2, [(producer.id, 0)], [])
        producer.wait_for("CompleteAbort")
        assert (producer.describe().producer_epoch, group.stable(topic)) == (1, (0, -1))
        assert producer.send(topic, b"late").error == OLD_EPOCH
        assert producer.add(topic, 0) == [FENCED]
        assert producer.end(True) == (FENCED if protocol == 1 else Error.INVALID_TXN_STATE)
        assert untouched(link, topic, 2)


def test_a_producer_carries_on_after_its_timeout(link, topic, new_transactor):
    producer = new_transactor(timeout_ms=SHORT_MS)
    assert producer.add(topic, 0) == [0]
    producer.wait_for("CompleteAbort")
    producer.start(existing=(producer.id, producer.epoch))
    producer.write(topic, b"again")
    producer.finish(True)
    assert link.committed(topic) == {1: b"again"}


def test_the_timeout_runs_from_the_first_partition(topic, new_transactor):
    """Idling before that does not count, and adding to the transaction does not put it off."""
    idle, busy = [new_transactor(timeout_ms=SHORT_MS) for _ in range(2)]
    until(lambda: busy.add(topic, 0) == [FENCED], "the timeout")
    assert (idle.describe().transaction_state, idle.add(topic, 0)) == ("Empty", [0])
