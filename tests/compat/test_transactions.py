"""Transactions from start to end: what they write, and what their coordinator answers."""

import pytest

from wire.encoding import i16, i32
from wire.errors import Error
from wire.produce import produce
from wire.records import ABORT, COMMIT, CONTROL, TRANSACTIONAL, batch, now_ms
from wire.transactor import Transactor, markers

both_ends = pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
MAX_TIMEOUT_MS = 900_000


@both_ends
def test_a_marker_has_kafkas_bytes(link, topic, new_transactor, protocol, commits):
    producer, began = new_transactor(protocol), now_ms()
    producer.write(topic, b"a", b"b")
    producer.finish(commits)
    row = link.fetch(topic, 2)
    (marker,) = row.batches
    (described,) = link.producers(topic).active_producers
    assert began <= marker.max_time <= now_ms()
    assert described.coordinator_epoch >= 0
    assert row.data == batch(
        [i16(0) + i32(described.coordinator_epoch)],
        key=COMMIT if commits else ABORT,
        times=[marker.max_time],
        base=2,
        epoch=link.leader_epoch(topic),
        producer=(producer.id, protocol - 1, -1),
        flags=TRANSACTIONAL | CONTROL,
    )


def test_only_records_and_one_marker_take_offsets(link, new_topic, group, new_transactor, protocol):
    topic, producer = new_topic(3), new_transactor(protocol)
    for first, commits in [(0, True), (4, False), (8, True)]:
        assert producer.write(topic, b"a", b"b") == first
        producer.write(topic, b"c", partition=1)
        producer.stage(group, topic, first)
        assert producer.write(topic, b"d") == first + 2
        producer.finish(commits)
    producer.successor()
    assert [link.end(topic, partition) for partition in range(3)] == [12, 6, 0]
    assert markers(link, topic) == {3: True, 7: False, 11: True}
    assert markers(link, topic, 1) == {1: True, 3: False, 5: True}
    assert link.committed(topic, 1) == {0: b"c", 4: b"c"}


def test_a_transactional_batch_is_stored_as_sent(link, topic, new_transactor):
    producer = new_transactor()
    data = producer.batch(topic, [b"value" * 50] * 9, 0, codec="gzip")
    assert producer.add(topic, 0) == [0]
    assert link.produce(topic, data, transactional_id=producer.name).outcome == (0, 0)
    assert link.fetch(topic, 0).data[16:] == data[16:]


@both_ends
def test_a_partition_without_records_gets_a_marker_too(link, topic, new_transactor, commits):
    producer = new_transactor()
    assert producer.add(topic, 0) == [0]
    assert (link.stable(topic), link.end(topic)) == (0, 0)
    producer.finish(commits)
    row = link.fetch(topic, 0, committed=True)
    assert (markers(link, topic), row.stable, row.aborted) == ({0: commits}, 1, [])


def test_one_transaction_spans_topics_and_cores(link, new_topic, new_transactor, protocol):
    topics, producer = [new_topic(8), new_topic(8)], new_transactor(protocol)
    for value, commits in [(b"aborted", False), (b"committed", True)]:
        for topic in topics:
            assert protocol == 2 or producer.add(topic, *range(8)) == [0] * 8
            data = {p: producer.batch(topic, [value], p) for p in range(8)}
            request = produce(topic, data, transactional_id=producer.name, version=10 + protocol)
            assert [row.error for row in link.call(request)] == [0] * 8
            producer.sequences |= {(topic, p): 1 for p in range(8)}
        producer.finish(commits)
    assert [link.committed(t, p) for t in topics for p in range(8)] == [{2: b"committed"}] * 16


def test_every_version_of_every_request(link, topic, group, new_transactor):
    producer = new_transactor()
    for n in range(6):
        producer.start(version=n)
        assert producer.add(topic, 0, version=min(n, 3)) == [0]
        assert producer.add_offsets(group.name, version=min(n, 4)) == 0
        assert producer.commit_offset(group, topic, n, epoch=7, metadata="m", version=n) == 0
        for version in (3 + n, 8 + n):
            assert producer.send(topic, b"x", version=version).error == 0
        producer.finish(True, version=n)
        assert group.committed(topic) == (n, 7 if n >= 2 else -1, "m")
    assert list(link.committed(topic)) == [n for n in range(18) if n % 3 != 2]


def test_pipelined_writes_keep_their_order(link, topic, new_transactor, protocol):
    """The first waits for the coordinator, and the others must not pass it."""
    producer, sent = new_transactor(protocol), []
    assert protocol == 2 or producer.add(topic, 0) == [0]
    for n in range(5):
        producer.sequences[topic, 0] = n
        data = {0: producer.batch(topic, [b"%d" % n], 0)}
        request = produce(topic, data, transactional_id=producer.name, version=10 + protocol)
        sent.append(link.send(request))
    assert [link.receive(pending)[0].outcome for pending in sent] == [(0, n) for n in range(5)]


def test_a_retried_write_is_stored_once(link, topic, new_transactor, protocol):
    producer = new_transactor(protocol)
    retry = producer.copy()
    assert (producer.write(topic, b"a"), producer.write(topic, b"b")) == (0, 1)
    assert retry.send(topic, b"a").outcome == (0, 0)
    assert link.values(topic) == [b"a", b"b"]


def test_sequences_go_on_from_one_transaction_to_the_next(topic, new_transactor):
    producer = new_transactor()
    producer.write(topic, b"a", b"b")
    producer.finish(False)
    assert producer.add(topic, 0) == [0]
    gap = producer.copy()
    gap.sequences[topic, 0] = 3
    assert gap.send(topic, b"c").error == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert producer.send(topic, b"c").outcome == (0, 3)


@both_ends
def test_a_retried_end_succeeds_and_the_opposite_fails(
    link, topic, new_transactor, protocol, commits
):
    producer = new_transactor(protocol)
    producer.write(topic, b"x")
    retry = producer.copy()
    producer.finish(commits)
    assert retry.end(not commits) == Error.INVALID_TXN_STATE
    assert (retry.end(commits), retry.id, retry.epoch) == (0, producer.id, producer.epoch)
    assert markers(link, topic) == {1: commits}


@both_ends
def test_there_is_nothing_to_end_before_the_first_partition(new_transactor, commits):
    assert new_transactor().end(commits) == Error.INVALID_TXN_STATE


@pytest.mark.millrace_only
def test_the_next_transaction_waits_for_the_last_and_is_not_refused(
    link, topic, new_transactor, protocol
):
    """Kafka answers CONCURRENT_TRANSACTIONS until the markers are written."""
    producer = new_transactor(protocol)
    for n in range(20):
        assert producer.write(topic, b"x") == 2 * n
        assert producer.end(n % 2 == 1) == 0
    producer.wait_for("CompleteCommit")
    assert list(link.committed(topic)) == list(range(2, 40, 4))


def test_an_unknown_partition_keeps_the_others_from_being_added(topic, name, new_transactor):
    producer, unknown = new_transactor(), Error.UNKNOWN_TOPIC_OR_PARTITION
    assert producer.add(topic, 0, 1) == [Error.OPERATION_NOT_ATTEMPTED, unknown]
    assert producer.add(name, 0) == [unknown]
    assert producer.describe().transaction_state == "Empty"


@pytest.mark.parametrize("change", ["name", "id"])
def test_a_producer_id_that_is_not_the_transactional_ids(
    link, topic, name, group, new_transactor, protocol, change
):
    producer, wrong = new_transactor(protocol), Error.INVALID_PRODUCER_ID_MAPPING
    producer.write(topic, b"x")
    other = producer.copy(name=name) if change == "name" else producer.copy(id=producer.id + 10**6)
    assert (other.add(topic, 0), other.add_offsets(group.name)) == ([wrong], wrong)
    assert (other.commit_offset(group, topic, 1), other.end(True)) == (wrong, wrong)
    stranger = other.copy(id=link.new_producer().id)
    stranger.sequences.clear()
    assert stranger.send(topic, b"y").outcome == (wrong, -1)
    assert (producer.describe().transaction_state, link.end(topic)) == ("Ongoing", 1)


def test_an_empty_transactional_id(topic, group, new_transactor):
    nameless = new_transactor().copy(name="")
    errors = [*nameless.add(topic, 0), nameless.add_offsets(group.name), nameless.end(True)]
    assert [*errors, nameless.describe().error_code] == [Error.INVALID_REQUEST] * 4


@pytest.mark.parametrize("timeout_ms", [-1, 0, MAX_TIMEOUT_MS + 1, 2**31 - 1])
def test_a_timeout_out_of_range_is_refused(link, new_transactor, timeout_ms):
    producer = new_transactor(timeout_ms=MAX_TIMEOUT_MS)
    answer = Transactor(link, producer.name).init(timeout_ms=timeout_ms)
    assert (answer.error, answer.id, answer.epoch) == (Error.INVALID_TRANSACTION_TIMEOUT, -1, -1)
    assert producer.describe().producer_epoch == 0


def test_a_plain_write_inside_a_transaction_is_refused(link, topic, new_transactor):
    producer = new_transactor()
    producer.write(topic, b"a")
    plain = batch([b"b"], producer=(producer.id, producer.epoch, 1))
    assert link.produce(topic, plain).outcome == (Error.INVALID_TXN_STATE, -1)
    producer.finish(True)
    assert link.produce(topic, plain).outcome == (0, 2)


def test_a_producer_cannot_write_its_own_marker(link, topic, new_transactor):
    producer = new_transactor()
    producer.write(topic, b"a")
    sender = producer.id, producer.epoch, 1
    marker = batch([bytes(6)], key=COMMIT, producer=sender, flags=TRANSACTIONAL | CONTROL)
    row = link.produce(topic, marker, transactional_id=producer.name)
    assert (row.outcome, link.stable(topic)) == ((Error.INVALID_RECORD, -1), 0)


def test_the_state_topic_is_internal(link, new_transactor):
    new_transactor()
    assert link.describe("__transaction_state").internal
    row = link.produce("__transaction_state", batch([b"x"], key=b"k"))
    assert row.outcome == (Error.INVALID_TOPIC_EXCEPTION, -1)
