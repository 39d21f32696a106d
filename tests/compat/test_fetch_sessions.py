"""Incremental fetch sessions. Each stays on one connection, to which Millrace ties it."""

import pytest

from wire.errors import Error
from wire.fetch import FOREVER_MS, fetch
from wire.records import batch

BATCH = batch([b"x"])


class Session:
    """Follows partitions 0 to 2 of a topic that has four."""

    def __init__(self, link, topic, version):
        self.link, self.topic, self.version = link, topic, version
        self.target = link.topic_id(topic) if version >= 13 else topic
        self.first = self.call((0, 0), {0: 0, 1: 0, 2: 0})
        self.id, self.epoch = self.first.session, 0

    def request(self, session, offsets=None, **options):
        return fetch(self.target, offsets or {}, session=session, version=self.version, **options)

    def call(self, session, offsets=None, **options):
        return self.link.call(self.request(session, offsets, **options))

    def next(self, offsets=None, **options):
        self.epoch += 1
        answer = self.call((self.id, self.epoch), offsets, **options)
        assert (answer.error, answer.session) == (0, self.id)
        return answer

    def append(self, *partitions):
        for partition in partitions:
            assert self.link.produce(self.topic, BATCH, partition).error == 0


@pytest.fixture(params=[7, 17], ids=["names", "ids"])
def session(request, link, new_topic):
    return Session(link, new_topic(4), request.param)


def refusal(answer):
    assert (answer.session, answer.partitions) == (0, [])
    return answer.error


def test_a_session_is_made_only_when_asked_for(session):
    assert (session.first.error, session.first.bases) == (0, {0: [], 1: [], 2: []})
    assert session.id != 0
    assert session.call((0, -1), {0: 0}).session == 0


def test_only_changed_partitions_are_returned(session):
    assert session.next().bases == {}
    session.append(1, 3)
    assert session.next().bases == {1: [0]}
    assert session.next({1: 1}).bases == {}


def test_records_are_sent_again_until_the_client_moves_on(session):
    session.append(1)
    assert [session.next().bases for _ in range(2)] == [{1: [0]}] * 2


def test_a_moved_watermark_is_reported_once_without_records(session):
    session.append(1)
    assert [(r.partition, r.high, r.data) for r in session.next({1: 1}).partitions] == [(1, 1, b"")]
    assert session.next().bases == {}


def test_an_added_partition_is_reported_even_if_empty(session):
    assert session.next({3: 0}).bases == {3: []}
    session.append(3)
    assert session.next().bases == {3: [0]}


def test_a_forgotten_partition_is_left_out(session):
    session.append(0, 1)
    assert session.next(forget=[1, 3]).bases == {0: [0]}


def test_forgetting_every_partition_ends_the_session(session):
    answer = session.call((session.id, 1), forget=[0, 1, 2])
    assert refusal(answer) == 0
    assert refusal(session.call((session.id, 2))) == Error.FETCH_SESSION_ID_NOT_FOUND


def test_an_error_is_reported_every_time(session):
    answers = [session.next({1: 99, 9: 0}), session.next()]
    expected = {1: Error.OFFSET_OUT_OF_RANGE, 9: Error.UNKNOWN_TOPIC_OR_PARTITION}
    assert [{r.partition: r.error for r in a.partitions} for a in answers] == [expected] * 2


def test_partitions_take_turns_at_a_small_response_limit(session):
    session.append(0, 1, 2)
    answers = [session.next(response_limit=1) for _ in range(6)]
    served = [row.partition for answer in answers for row in answer.partitions if row.bases]
    assert sorted(served) == [0, 0, 1, 1, 2, 2]


def test_a_wait_covers_partitions_that_the_request_does_not_name(session, link, other_link):
    waiting = link.send(session.request((session.id, 1), wait_ms=FOREVER_MS))
    other_link.produce(session.topic, BATCH, 2)
    assert link.receive(waiting).bases == {2: [0]}


@pytest.mark.parametrize("epoch", [1, 3], ids=["repeated", "skipped"])
def test_a_wrong_epoch_is_refused_and_the_session_lives(session, epoch):
    session.next()
    answer = session.call((session.id, epoch), wait_ms=FOREVER_MS)
    assert refusal(answer) == Error.INVALID_FETCH_SESSION_EPOCH
    assert session.next().bases == {}


def test_an_unknown_id_is_refused(session):
    for unknown in (session.id ^ 0x5555, 0):
        answer = session.call((unknown, 1), {0: 0}, wait_ms=FOREVER_MS)
        assert refusal(answer) == Error.FETCH_SESSION_ID_NOT_FOUND


def test_epoch_minus_1_closes_the_session_and_fetches_in_full(session):
    answer = session.call((session.id, -1), {0: 0})
    assert (answer.error, answer.session, answer.bases) == (0, 0, {0: []})
    assert refusal(session.call((session.id, 1))) == Error.FETCH_SESSION_ID_NOT_FOUND


def test_epoch_0_replaces_the_session(session):
    answer = session.call((session.id, 0), {3: 0})
    assert (answer.error, answer.bases) == (0, {3: []})
    session.append(0, 3)
    assert session.call((answer.session, 1)).bases == {3: [0]}


def test_a_session_cannot_switch_between_names_and_ids(session, link):
    other = 12 if session.version >= 13 else 13
    answer = link.call(fetch(session.topic, {}, session=(session.id, 1), version=other))
    assert refusal(answer) == Error.FETCH_SESSION_TOPIC_ID_ERROR


@pytest.mark.millrace_only
def test_a_session_belongs_to_its_connection(session, other_link):
    answer = other_link.call(session.request((session.id, 1)))
    assert refusal(answer) == Error.FETCH_SESSION_ID_NOT_FOUND
