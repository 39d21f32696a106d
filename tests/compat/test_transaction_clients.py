"""Real clients that write in transactions, and that read only what is committed."""

import subprocess

import pytest

from clients import aio, confluent, kafka_python, kafkajs, kcat
from clients.message import Message, Transaction
from polling import DEADLINE_SECONDS, until
from wire.group import Group
from wire.records import batch
from wire.transactor import Transactor, markers

READERS = {"confluent": confluent, "kafka-python": kafka_python, "aiokafka": aio}
CLIENTS = READERS | {"kafkajs": kafkajs}

pytestmark = pytest.mark.once
every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


def on_both(value):
    return [Message(value, partition=partition) for partition in (0, 1)]


@every_client
def test_records_and_offsets_commit_and_abort_together(address, link, new_topic, name, client):
    topic, group, seen = new_topic(2), Group(link, name), []

    def look():
        seen.append((link.stable(topic), link.end(topic), group.committed(topic)[0]))

    plan = [(b"a", False, 5), (b"b", True, 7), (b"c", False, 9), (b"d", True, None)]
    transactions = [Transaction(on_both(value), *rest, look) for value, *rest in plan]
    client.transact(address, topic, name, transactions)
    Transactor(link, name).wait_for("CompleteCommit")
    assert seen == [(0, 1, -1), (2, 3, -1), (4, 5, 7), (6, 7, 7)]
    assert [link.committed(topic, p) for p in (0, 1)] == [{2: b"b", 6: b"d"}] * 2
    assert group.stable(topic) == (0, 7)


@every_client
def test_a_successor_fences_the_client(address, link, topic, name, client):
    usurped = Transaction([Message(b"old")], before_end=Transactor(link, name).start)
    with pytest.raises(Exception, match=r"(?i)fenced|INVALID_PRODUCER_EPOCH"):
        client.transact(address, topic, name, [usurped])
    assert markers(link, topic) == {1: False}


@every_client
def test_the_client_aborts_what_its_predecessor_left_open(address, link, topic, name, client):
    Transactor(link, name).start().write(topic, b"old")
    client.transact(address, topic, name, [Transaction([Message(b"new")])])
    until(lambda: link.committed(topic) == {2: b"new"}, "the commit")


def test_kcat_commits_at_the_end_of_its_input(address, link, topic, name):
    kcat.write(address, topic, b"a\nb\n", "-X", f"transactional.id={name}")
    until(lambda: link.committed(topic) == {0: b"a", 1: b"b"}, "the commit")
    assert markers(link, topic) == {2: True}


def test_kcat_aborts_when_it_is_stopped(address, link, topic, name):
    command = ["kcat", "-b", address, "-P", "-t", topic, "-X", f"transactional.id={name}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        # It reads whole blocks, and does not abort if it is stopped in the middle of one.
        process.stdin.write(b"." * 1023 + b"\n")
        until(lambda: link.end(topic), "the record")
        process.terminate()
        process.communicate(timeout=DEADLINE_SECONDS)
    until(lambda: link.stable(topic), "the abort")
    assert (list(markers(link, topic).values()), link.committed(topic)) == ([False], {})


@pytest.fixture
def mixed(link, topic, new_transactor):
    """Of the records so far a reader gets 1, 4 and 7. Returns the producer that holds the rest."""
    a, b = new_transactor(1), new_transactor(2)
    a.write(topic, b"aborted")
    b.write(topic, b"1")
    a.write(topic, b"aborted", codec="gzip")
    a.finish(False)
    a.write(topic, b"4")
    b.finish(True)
    b.write(topic, b"aborted")
    link.produce(topic, batch([b"7"]))
    a.finish(True)
    b.finish(False)
    a.write(topic, b"held")
    link.produce(topic, batch([b"11"]))
    return a


@pytest.mark.parametrize("client", READERS.values(), ids=READERS)
def test_a_library_reads_only_what_is_committed(address, topic, mixed, client):
    mixed.finish(False)
    for start, offsets in [(0, [1, 4, 7, 11]), (2, [4, 7, 11])]:
        job = address, topic, len(offsets), {0: start}
        received = client.consume(*job, **client.READ_COMMITTED_SETTINGS)
        assert [(r.offset, r.message.value) for r in received] == [(n, b"%d" % n) for n in offsets]


def test_members_wait_for_an_open_transaction(address, topic, mixed, follow):
    """These read only what is committed unless told otherwise."""
    clients = ["confluent-range", "confluent-kip-848", "kafkajs", "kcat"]
    members = [follow(client, address, topic, f"{topic}-{client}") for client in clients]
    expected = [(0, offset, b"%d" % offset) for offset in (1, 4, 7, 11)]
    assert [member.read(3) for member in members] == [expected[:3]] * 4
    mixed.finish(False)
    assert [member.read(4) for member in members] == [expected] * 4
    for member in members:
        member.leaving.set()


def test_kcat_reads_to_the_stable_offset_or_to_the_end(address, topic, mixed):
    assert kcat.read(address, topic).split() == [b"1", b"4", b"7"]
    everything = kcat.read(address, topic, "-X", "isolation.level=read_uncommitted", "-f", "%o ")
    assert list(map(int, everything.split())) == [0, 1, 2, 4, 6, 7, 10, 11]
