"""What survives when the broker is killed or stopped."""

import os
from pathlib import Path

import pytest
from confluent_kafka import Producer

from clients import kcat
from polling import DEADLINE_SECONDS, until
from segments import COMPACTED, kept, seal
from wire.configs import Configs
from wire.errors import Error
from wire.metadata import metadata
from wire.records import LOG_APPEND_TIME, batch

SYSTEM_LOGS = ["/var/log/dpkg.log", "/var/log/bootstrap.log", "/var/log/dnf.log"]


def log_lines(broker):
    """A real log file's lines, less the empty ones, which kcat does not send."""
    readable = [Path(path) for path in SYSTEM_LOGS if os.access(path, os.R_OK)]
    file = next((path for path in readable if path.stat().st_size), broker.log)
    return b"".join(line + b"\n" for line in file.read_bytes().split(b"\n") if line)


def test_a_log_file_written_with_kcat_survives_sigkill(broker, connect, executors):
    lines = log_lines(broker)
    assert lines
    kcat.write(broker.address, "logs", lines)
    broker.kill()
    broker.start(executors)
    connect(broker.address).wait_for("logs")
    assert kcat.read(broker.address, "logs") == lines


def test_an_idempotent_producer_writes_exactly_once_through_sigkills(broker, connect, executors):
    partitions, per_round, rounds = 4, 4000, 3
    assert connect(broker.address).create("orders", partitions).error == 0
    settings = {"enable.idempotence": True, "batch.num.messages": 20, "linger.ms": 0}
    backoff = {"reconnect.backoff.max.ms": 200}
    producer = Producer({"bootstrap.servers": broker.address, **settings, **backoff})
    values, reports = [b"%06d" % n * 20 for n in range(per_round * rounds)], []

    for first in range(0, len(values), per_round):
        for n in range(first, first + per_round):
            producer.produce(
                "orders",
                values[n],
                partition=n % partitions,
                on_delivery=lambda _, m: reports.append(m),
            )
        # The kill comes when some of the round is acknowledged and more is in flight.
        until(lambda first=first: producer.poll(0) >= 0 and len(reports) > first, "a delivery")
        broker.kill()
        broker.start(executors)

    assert producer.flush(DEADLINE_SECONDS) == 0
    assert not [m.error() for m in reports if m.error()]
    link = connect(broker.address)
    link.wait_for("orders", partitions)
    stored = [link.values("orders", p) for p in range(partitions)]
    assert stored == [values[p::partitions] for p in range(partitions)]
    assert len(reports) == len(values)
    assert all(stored[m.partition()][m.offset()] == m.value() for m in reports)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_topics_and_producers_survive_a_change_of_core_count(broker, connect, executors, end):
    link, partitions = connect(broker.address), range(6)
    created = link.create("kept", 6, settings={"message.timestamp.type": "LogAppendTime"})
    assert (created.error, link.create("deleted").error, link.delete("deleted").error) == (0, 0, 0)
    link.wait_for("kept", 6)
    cluster, producer = link.call(metadata([])).id, link.new_producer().id
    # Small and large appends take different paths to the disk.
    values = [b"small", os.urandom(300_000), b"small again", b"after"]
    sent = [batch([value], producer=(producer, 0, n)) for n, value in enumerate(values)]
    for p in partitions:
        assert [link.produce("kept", data, p).offset for data in sent[:3]] == [0, 1, 2]

    getattr(broker, end)()
    broker.start(executors=4 if executors == 1 else 1)

    link = connect(broker.address)
    link.wait_for("kept", 6)
    assert (link.call(metadata([])).id, link.topic_id("kept")) == (cluster, created.id)
    assert link.describe("deleted").error == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert link.new_producer().id != producer
    for p in partitions:
        assert [link.produce("kept", data, p).outcome for data in sent[2:]] == [(0, 2), (0, 3)]
        assert link.values("kept", p) == values
        assert link.stored("kept", p)[-1].flags & LOG_APPEND_TIME


@pytest.mark.millrace_only
@pytest.mark.parametrize("end", ["kill", "stop"])
def test_all_five_recent_batches_can_be_retried_after_a_restart(broker, connect, executors, end):
    """Kafka's snapshots keep only the last, though a producer may have five in flight."""
    link = connect(broker.address)
    assert link.create("retried").error == 0
    link.wait_for("retried")
    producer = link.new_producer().id
    sent = [batch([b"x"], producer=(producer, 0, n)) for n in range(5)]
    expected = [(0, n) for n in range(5)]
    assert [link.produce("retried", data).outcome for data in sent] == expected

    getattr(broker, end)()
    broker.start(executors)

    link = connect(broker.address)
    link.wait_for("retried")
    assert [link.produce("retried", data).outcome for data in sent] == expected
    assert link.end("retried") == 5


def test_a_restart_fences_the_old_leader_epoch(broker, connect, executors):
    link = connect(broker.address)
    assert link.create("fenced").error == 0
    link.wait_for("fenced")
    link.produce("fenced", batch([b"before"]))
    old = link.leader_epoch("fenced")

    broker.kill()
    broker.start(executors)

    link = connect(broker.address)
    link.wait_for("fenced")
    link.produce("fenced", batch([b"after"]))
    assert [b.epoch for b in link.stored("fenced")] == [old, link.leader_epoch("fenced")]
    assert link.fetch("fenced", 0, epoch=old).error == Error.FENCED_LEADER_EPOCH
    assert link.offset("fenced", epoch=old).error == Error.FENCED_LEADER_EPOCH


@pytest.mark.millrace_only
def test_administration_and_cleaning_survive_sigkill(broker, connect, executors):
    """Kafka saves a partition's start once a minute, so deleted records can come back."""
    link = connect(broker.address)
    assert (link.create("cut").error, link.create("compacted", settings=COMPACTED).error) == (0, 0)
    assert link.grow("cut", 2).error_code == 0
    assert Configs(link, "cut").replace({"max.message.bytes": "1000"}).error_code == 0
    link.wait_for("cut", 2)
    link.wait_for("compacted")
    producer = link.new_producer().id
    sent = [batch([b"mine"], key=b"k", producer=(producer, 0, n)) for n in range(3)]
    link.produce("compacted", sent[0])
    link.produce("compacted", batch([b"theirs"], key=b"k"))
    seal(link, "compacted")
    until(lambda: kept(link, "compacted") == {1: b"theirs"})
    link.produce("cut", batch([b"a", b"b", b"c"]))
    assert link.delete_records("cut", 2) == (0, 2)

    broker.kill()
    broker.start(executors)

    link = connect(broker.address)
    link.wait_for("cut", 2)
    link.wait_for("compacted")
    assert (link.start("cut"), link.end("cut")) == (2, 3)
    assert link.produce("cut", batch([b"x" * 2000]), 1).error == Error.MESSAGE_TOO_LARGE
    assert kept(link, "compacted") == {1: b"theirs"}
    assert link.produce("compacted", sent[2]).error == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [link.produce("compacted", data).outcome for data in sent[:2]] == [(0, 0), (0, 4)]
