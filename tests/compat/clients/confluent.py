"""confluent-kafka, which wraps a recent librdkafka."""

from contextlib import closing
from typing import Any

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from clients.member import PACE_MS, Member
from clients.message import Message, Options, Received, Transaction
from polling import DEADLINE_SECONDS, until

CODECS = ["gzip", "snappy", "lz4", "zstd"]
LARGE_MESSAGE_SETTINGS = {"message.max.bytes": 11 << 20}
READ_COMMITTED_SETTINGS: dict[str, str] = {}


def produce(address: str, topic: str, messages: list[Message], options: Options) -> list[int]:
    settings = options.named("compression.type", "acks", "enable.idempotence")
    producer = Producer({"bootstrap.servers": address, **settings})
    # Otherwise a new producer may wait a second before it asks about the topic.
    producer.list_topics(topic, DEADLINE_SECONDS)
    reports: list[Any] = []
    for m in messages:
        producer.produce(
            topic,
            m.value,
            m.key,
            partition=-1 if m.partition is None else m.partition,
            timestamp=m.time or 0,
            headers=list(m.headers),
            on_delivery=lambda _, report: reports.append(report),
        )
    assert producer.flush(DEADLINE_SECONDS) == 0
    assert not [report.error() for report in reports if report.error()]
    return [report.offset() for report in reports]


def transact(address: str, topic: str, name: str, transactions: list[Transaction]) -> None:
    producer = Producer({"bootstrap.servers": address, "transactional.id": name})
    producer.list_topics(topic, DEADLINE_SECONDS)
    producer.init_transactions(DEADLINE_SECONDS)
    with _consumer(address, name) as consumer:
        group = consumer.consumer_group_metadata()
    for each in transactions:
        producer.begin_transaction()
        for m in each.messages:
            producer.produce(topic, m.value, m.key, partition=m.partition or 0)
        assert producer.flush(DEADLINE_SECONDS) == 0
        if each.offset is not None:
            offsets = [TopicPartition(topic, 0, each.offset)]
            producer.send_offsets_to_transaction(offsets, group, DEADLINE_SECONDS)
        each.before_end()
        end = producer.commit_transaction if each.commits else producer.abort_transaction
        end(DEADLINE_SECONDS)


def _consumer(address: str, group: str = "unused") -> closing[Consumer]:
    # librdkafka insists on a group's name, but joins none when partitions are assigned by hand.
    settings = {"group.id": group, "enable.auto.commit": False, "check.crcs": True}
    return closing(Consumer({"bootstrap.servers": address, **settings}))


def _received(m: Any) -> Received:
    assert not m.error(), m.error()
    kind, time = m.timestamp()
    message = Message(m.value(), m.key(), m.headers() or [], time, m.partition())
    return Received(message, m.offset(), kind == TIMESTAMP_LOG_APPEND_TIME)


def consume(address: str, topic: str, count: int, starts: dict[int, int]) -> list[Received]:
    found: list[Received] = []
    with _consumer(address) as consumer:
        consumer.list_topics(topic, DEADLINE_SECONDS)
        consumer.assign([TopicPartition(topic, p, offset) for p, offset in starts.items()])

        def read_more() -> bool:
            found.extend(map(_received, consumer.consume(count - len(found), 0.2)))
            return len(found) == count

        until(read_more, f"{count} records")
    return found


def watermarks(address: str, topic: str) -> tuple[int, int]:
    with _consumer(address) as consumer:
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), DEADLINE_SECONDS)


def offset_for_time(address: str, topic: str, times: list[int]) -> list[int | None]:
    with _consumer(address) as consumer:
        queries = ([TopicPartition(topic, 0, time)] for time in times)
        offsets = [consumer.offsets_for_times(q, DEADLINE_SECONDS)[0].offset for q in queries]
    return [None if offset == -1 else offset for offset in offsets]


def create_topic(address: str, topic: str, partitions: int) -> None:
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic(topic, partitions)])[topic].result(DEADLINE_SECONDS)


def delete_topic(address: str, topic: str) -> None:
    admin = AdminClient({"bootstrap.servers": address})
    admin.delete_topics([topic])[topic].result(DEADLINE_SECONDS)


def follow(member: Member, strategy: str | None) -> None:
    """With no strategy the broker assigns, under KIP-848."""
    classic = {"partition.assignment.strategy": strategy, "heartbeat.interval.ms": PACE_MS}
    settings = {
        "bootstrap.servers": member.address,
        "group.id": member.group,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": PACE_MS,
        "fetch.wait.max.ms": PACE_MS,
        "check.crcs": True,
        **(classic if strategy else {"group.protocol": "consumer"}),
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe(
            [member.topic],
            on_assign=lambda _, gained: member.assigned(p.partition for p in gained),
            on_revoke=lambda _, lost: member.revoked(p.partition for p in lost),
        )
        while not member.leaving.is_set():
            m: Any = consumer.poll(PACE_MS / 1000)
            if m is not None:
                assert not m.error(), m.error()
                member.records.append((m.partition(), m.offset(), m.value()))
