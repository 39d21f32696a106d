"""Producer ids, epochs and sequence numbers."""

import pytest

from wire.errors import Error
from wire.init_producer_id import init_producer_id
from wire.produce import produce
from wire.records import TRANSACTIONAL, batch

OUT_OF_ORDER = (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, -1)
OLD_EPOCH = (Error.INVALID_PRODUCER_EPOCH, -1)
LAST_SEQUENCE = 2**31 - 1

# Each step sends (epoch, first sequence, records) and expects (error, offset).
HISTORIES = {
    "retry": [((0, 0, 2), (0, 0)), ((0, 2, 2), (0, 2)), ((0, 0, 2), (0, 0)), ((0, 4, 1), (0, 4))],
    "gap": [((0, 0, 2), (0, 0)), ((0, 3, 1), OUT_OF_ORDER), ((0, 2, 1), (0, 2))],
    "overlap": [((0, 0, 3), (0, 0)), ((0, 0, 2), OUT_OF_ORDER), ((0, 2, 2), OUT_OF_ORDER)],
    "only-the-last-five-are-remembered": [
        *[((0, n, 1), (0, n)) for n in range(6)],
        *[((0, n, 1), (0, n)) for n in range(1, 6)],
        ((0, 0, 1), OUT_OF_ORDER),
    ],
    "old-epoch": [((3, 0, 1), (0, 0)), ((2, 1, 1), OLD_EPOCH), ((2, 0, 1), OLD_EPOCH)],
    "bumped-epoch-starts-at-0": [
        ((0, 0, 2), (0, 0)),
        ((1, 2, 1), OUT_OF_ORDER),
        ((1, 0, 2), (0, 2)),
        ((0, 0, 2), OLD_EPOCH),
    ],
    "a-refused-bump-fences-nobody": [
        ((0, 0, 1), (0, 0)),
        ((1, 5, 1), OUT_OF_ORDER),
        ((0, 1, 1), (0, 1)),
    ],
    "unknown-producer-starts-anywhere": [((0, 17, 2), (0, 0)), ((0, 19, 1), (0, 2))],
    "wrap-between-batches": [((0, LAST_SEQUENCE, 1), (0, 0)), ((0, 0, 1), (0, 1))],
    "wrap-inside-a-batch": [((0, LAST_SEQUENCE, 3), (0, 0)), ((0, 2, 1), (0, 3))],
}


@pytest.mark.parametrize("case", HISTORIES)
def test_sequence_rules(link, topic, case):
    producer, stored = link.new_producer().id, set()
    for step, ((epoch, first, count), expected) in enumerate(HISTORIES[case]):
        data = batch([b"x"] * count, producer=(producer, epoch, first))
        assert link.produce(topic, data).outcome == expected, f"at step {step}"
        if expected[0] == 0:
            stored.add(expected[1])
    assert [b.base for b in link.stored(topic)] == sorted(stored)


def test_sequences_are_per_producer_and_partition(link, new_topic):
    topic, ids = new_topic(2), [link.new_producer().id for _ in range(2)]
    rows = [link.produce(topic, batch([b"x"], producer=(i, 0, 0)), p) for p in (0, 1) for i in ids]
    assert [row.outcome for row in rows] == [(0, 0), (0, 1), (0, 0), (0, 1)]


def test_a_retry_may_overlap_its_original_on_another_connection(link, other_link, topic):
    producer = link.new_producer().id
    requests = [
        produce(topic, {0: batch([b"%d" % n], producer=(producer, 0, n))}) for n in range(5)
    ]
    sent = [(via, via.send(request)) for request in requests for via in (link, other_link)]
    assert [via.receive(p)[0].outcome for via, p in sent] == [(0, n // 2) for n in range(10)]
    assert link.values(topic) == [b"0", b"1", b"2", b"3", b"4"]


def test_a_retry_gets_the_original_append_time(link, append_time_topic):
    data = batch([b"x"], times=[1000], producer=(link.new_producer().id, 0, 0))
    first = link.produce(append_time_topic, data)
    assert first.error == 0
    assert link.produce(append_time_topic, data) == first


def test_every_version_of_init_producer_id_gives_a_new_id(link):
    answers = [link.new_producer()] + [link.call(init_producer_id(version=v)) for v in range(6)]
    assert {(p.error, p.epoch) for p in answers} == {(0, 0)}
    assert len({p.id for p in answers if p.id >= 0}) == len(answers)


def test_an_existing_id_is_replaced_and_not_bumped(link):
    old = link.new_producer()
    new = link.call(init_producer_id(existing=(old.id, old.epoch)))
    assert (new.error, new.epoch) == (0, 0)
    assert new.id != old.id


@pytest.mark.parametrize(
    "options",
    [{"existing": (5, -1)}, {"existing": (-1, 0)}, {"transactional_id": ""}],
    ids=["id-without-epoch", "epoch-without-id", "empty-transactional-id"],
)
def test_an_invalid_init_producer_id(link, options):
    answer = link.call(init_producer_id(**options))
    assert (answer.error, answer.id, answer.epoch) == (Error.INVALID_REQUEST, -1, -1)


def test_a_transactional_batch_without_a_transactional_id_fails_the_request(link, new_topic):
    topic = new_topic(2)
    data = batch([b"x"], producer=(link.new_producer().id, 0, 0), flags=TRANSACTIONAL)
    rows = link.call(produce(topic, {0: data, 1: batch([b"x"])}))
    assert [row.outcome for row in rows] == [(Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, -1)] * 2
    assert (link.end(topic, 0), link.end(topic, 1)) == (0, 0)
