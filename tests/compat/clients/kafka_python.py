"""kafka-python."""

from contextlib import closing
from itertools import islice
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
)
from kafka.admin import NewTopic

from clients.member import PACE_MS, Member
from clients.message import Message, Options, Received, Transaction
from polling import DEADLINE_SECONDS

CODECS = ["gzip", "snappy", "lz4", "zstd"]
LARGE_MESSAGE_SETTINGS = {"max_request_size": 11 << 20}
READ_COMMITTED_SETTINGS = {"isolation_level": "read_committed"}


def produce(address: str, topic: str, messages: list[Message], options: Options) -> list[int]:
    settings = options.named("compression_type", "acks", "enable_idempotence")
    with closing(KafkaProducer(bootstrap_servers=address, **settings)) as producer:
        sent = [
            producer.send(topic, m.value, m.key, m.headers, m.partition, m.time) for m in messages
        ]
        return [future.get(DEADLINE_SECONDS).offset for future in sent]


def transact(address: str, topic: str, name: str, transactions: list[Transaction]) -> None:
    with closing(KafkaProducer(bootstrap_servers=address, transactional_id=name)) as producer:
        producer.init_transactions()
        for each in transactions:
            producer.begin_transaction()
            sent = [producer.send(topic, m.value, m.key, [], m.partition) for m in each.messages]
            for future in sent:
                future.get(DEADLINE_SECONDS)
            if each.offset is not None:
                offsets = {TopicPartition(topic, 0): OffsetAndMetadata(each.offset, "", -1)}
                producer.send_offsets_to_transaction(offsets, name)
            each.before_end()
            (producer.commit_transaction if each.commits else producer.abort_transaction)()


def _consumer(address: str, **settings: str) -> closing[Any]:
    timeout = DEADLINE_SECONDS * 1000
    return closing(
        KafkaConsumer(bootstrap_servers=address, consumer_timeout_ms=timeout, **settings)
    )


def received(m: Any) -> Received:
    message = Message(m.value, m.key, list(m.headers), m.timestamp, m.partition)
    return Received(message, m.offset, m.timestamp_type == 1)


def consume(
    address: str, topic: str, count: int, starts: dict[int, int], **settings: str
) -> list[Received]:
    with _consumer(address, **settings) as consumer:
        consumer.assign([TopicPartition(topic, p) for p in starts])
        for p, offset in starts.items():
            consumer.seek(TopicPartition(topic, p), offset)
        return [received(m) for m in islice(consumer, count)]


def watermarks(address: str, topic: str) -> tuple[int, int]:
    p = TopicPartition(topic, 0)
    with _consumer(address) as consumer:
        return consumer.beginning_offsets([p])[p], consumer.end_offsets([p])[p]


def offset_for_time(address: str, topic: str, times: list[int]) -> list[int | None]:
    p = TopicPartition(topic, 0)
    with _consumer(address) as consumer:
        found = [consumer.offsets_for_times({p: time})[p] for time in times]
    return [row and row.offset for row in found]


def create_topic(address: str, topic: str, partitions: int) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        admin.create_topics([NewTopic(topic, partitions, 1)])


def delete_topic(address: str, topic: str) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
        admin.delete_topics([topic])


def group_settings(member: Member) -> dict[str, Any]:
    paced = ["heartbeat_interval_ms", "auto_commit_interval_ms", "fetch_max_wait_ms"]
    return {
        "bootstrap_servers": member.address.split(","),
        "group_id": member.group,
        "auto_offset_reset": "earliest",
        **dict.fromkeys(paced, PACE_MS),
    }


def listener(base: type, member: Member) -> Any:
    callbacks = {
        "on_partitions_assigned": lambda _, gained: member.assigned(p.partition for p in gained),
        "on_partitions_revoked": lambda _, lost: member.revoked(p.partition for p in lost),
    }
    return type("Listener", (base,), callbacks)()


def note(member: Member, polled: dict[Any, list[Any]]) -> None:
    member.records += [(m.partition, m.offset, m.value) for some in polled.values() for m in some]


def follow(member: Member) -> None:
    with closing(KafkaConsumer(**group_settings(member))) as consumer:
        consumer.subscribe([member.topic], listener=listener(ConsumerRebalanceListener, member))
        while not member.leaving.is_set():
            note(member, consumer.poll(PACE_MS))
