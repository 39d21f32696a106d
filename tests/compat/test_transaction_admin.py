"""DescribeTransactions, ListTransactions, DescribeProducers and WriteTxnMarkers."""

from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import AbortTransactionSpec

from polling import until
from segments import HOUR_MS
from wire.errors import Error
from wire.records import batch, now_ms
from wire.transactor import Transactor, markers

pytestmark = pytest.mark.once


def listed(link, producers, version=2, **filters):
    """The states of those of `producers` that the broker lists."""
    answer = link.ask("ListTransactions", version, **{"duration_filter": -1} | filters)
    assert answer.error_code == 0
    ids = {producer.name: producer.id for producer in producers}
    rows = [row for row in answer.transaction_states if row.transactional_id in ids]
    assert all(row.producer_id == ids[row.transactional_id] for row in rows)
    return sorted(row.transaction_state for row in rows)


def mark(producer, topic, coordinator_epoch, partition=0):
    """Writes an abort marker, as an operator does."""
    marker = {
        "producer_id": producer.id,
        "producer_epoch": producer.epoch,
        "transaction_result": False,
        "topics": [{"name": topic, "partition_indexes": [partition]}],
        "coordinator_epoch": coordinator_epoch,
    }
    (only,) = producer.link.ask("WriteTxnMarkers", 1, markers=[marker]).markers
    assert only.producer_id == producer.id
    return only.topics[0].partitions[0].error_code


@pytest.fixture
def in_each_state(topic, new_transactor):
    empty, *others = [new_transactor() for _ in range(4)]
    for producer in others:
        producer.write(topic, b"x")
    others[1].finish(True)
    others[2].finish(False)
    return [empty, *others]


def test_a_transaction_is_described_through_its_life(new_topic, new_transactor, protocol):
    topics, producer = [new_topic(3), new_topic()], new_transactor(protocol, timeout_ms=70_000)

    def described():
        row = producer.describe()
        assert (row.error_code, row.transactional_id) == (0, producer.name)
        assert (row.producer_id, row.producer_epoch) == (producer.id, producer.epoch)
        assert row.transaction_timeout_ms == 70_000
        return row.transaction_state, {t.topic: sorted(t.partitions) for t in row.topics}

    assert (described(), producer.describe().transaction_start_time_ms) == (("Empty", {}), -1)
    before = now_ms()
    producer.write(topics[0], b"x", partition=2)
    began = producer.describe().transaction_start_time_ms
    assert before <= began <= now_ms()
    for topic in topics:
        producer.write(topic, b"x")
    assert described() == ("Ongoing", {topics[0]: [0, 2], topics[1]: [0]})
    assert producer.describe().transaction_start_time_ms == began
    producer.finish(True)
    assert described() == ("CompleteCommit", {})


def test_many_are_described_at_once(link, name, in_each_state):
    names = [producer.name for producer in in_each_state] + [name]
    rows = link.ask("DescribeTransactions", 0, transactional_ids=names).transaction_states
    assert [row.transactional_id for row in rows] == names
    assert [row.error_code for row in rows] == [0] * 4 + [Error.TRANSACTIONAL_ID_NOT_FOUND]
    states = [row.transaction_state for row in rows[:4]]
    assert states == ["Empty", "Ongoing", "CompleteCommit", "CompleteAbort"]


def test_the_list_covers_every_coordinator(link, new_transactor):
    producers = [new_transactor() for _ in range(20)]
    assert [listed(link, producers, version) for version in range(3)] == [["Empty"] * 20] * 3


def test_the_list_is_filtered(link, in_each_state):
    empty, ongoing, committed, _ = in_each_state

    def states(**filters):
        return listed(link, in_each_state, **filters)

    assert states() == ["CompleteAbort", "CompleteCommit", "Empty", "Ongoing"]
    assert states(state_filters=["Ongoing", "Empty"]) == ["Empty", "Ongoing"]
    assert states(producer_id_filters=[empty.id, committed.id]) == ["CompleteCommit", "Empty"]
    assert states(state_filters=["Ongoing"], producer_id_filters=[empty.id]) == []
    assert states(state_filters=["Ongoing"], duration_filter=HOUR_MS) == []
    until(lambda: states(state_filters=["Ongoing"], duration_filter=1) == ["Ongoing"])
    assert states(transactional_id_pattern=f".*{ongoing.name[-12:]}") == ["Ongoing"]
    assert states(transactional_id_pattern=ongoing.name[-12:]) == []
    assert len(states(transactional_id_pattern="")) == 4


def test_filters_that_mean_nothing(link, in_each_state):
    assert listed(link, in_each_state, state_filters=["ongoing"]) == []
    assert listed(link, in_each_state, state_filters=["Odd", "Ongoing"]) == ["Ongoing"]
    answer = link.ask("ListTransactions", 0, state_filters=["Odd", "Ongoing"])
    assert answer.unknown_state_filters == ["Odd"]
    answer = link.ask("ListTransactions", 2, duration_filter=-1, transactional_id_pattern="(")
    assert (answer.error_code, answer.transaction_states) == (Error.INVALID_REGULAR_EXPRESSION, [])


def test_a_partition_describes_its_open_transactions(link, topic, new_transactor, protocol):
    def described():
        (row,) = link.producers(topic).active_producers
        assert row.producer_id == producer.id
        is_marked = row.coordinator_epoch >= 0
        return row.producer_epoch, row.last_sequence, row.current_txn_start_offset, is_marked

    producer = new_transactor(protocol)
    link.produce(topic, batch([b"plain"]))
    producer.write(topic, b"a", b"b")
    producer.write(topic, b"c")
    assert described() == (0, 2, 1, False)
    producer.finish(True)
    assert described() == ((0, 2, -1, True) if protocol == 1 else (1, -1, -1, True))
    producer.write(topic, b"d")
    assert described() == ((0, 3, 5, True) if protocol == 1 else (1, 0, 5, True))


def test_an_operators_marker_frees_readers(link, topic, new_transactor):
    producer = new_transactor()
    producer.write(topic, b"x")
    assert mark(producer, topic, 0) == 0
    row = link.fetch(topic, 0, committed=True)
    assert (row.stable, row.aborted, markers(link, topic)) == (2, [(producer.id, 0)], {1: False})


def test_an_operators_marker_that_is_refused(link, topic, name, new_transactor):
    producer = new_transactor().successor()
    producer.write(topic, b"x")
    producer.finish(True)
    producer.write(topic, b"open")
    epoch = link.producers(topic).active_producers[0].coordinator_epoch
    assert mark(producer.copy(epoch=0), topic, epoch) == Error.INVALID_PRODUCER_EPOCH
    assert mark(producer, topic, epoch - 1) == Error.TRANSACTION_COORDINATOR_FENCED
    for where in [(name, epoch), (topic, epoch, 1)]:
        assert mark(producer, *where) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert (link.stable(topic), link.end(topic)) == (2, 3)


def test_kafka_python_finds_and_aborts_a_transaction(address, link, topic, name):
    producer, place = Transactor(link, name).start(), TopicPartition(topic, 0)
    producer.write(topic, b"x")
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        (rows,) = admin.list_transactions(producer_id_filters=[producer.id]).values()
        assert [row.transactional_id for row in rows] == [name]
        assert admin.describe_transactions([name])[name].topic_partitions == {place}
        (row,) = admin.describe_producers([place])[place].active_producers
        assert (row.producer_id, row.current_transaction_start_offset) == (producer.id, 0)
        spec = AbortTransactionSpec(
            place, row.producer_id, row.producer_epoch, row.coordinator_epoch
        )
        admin.abort_transaction(spec)
    assert (link.stable(topic), link.committed(topic)) == (2, {})
