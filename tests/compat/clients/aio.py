"""aiokafka."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from clients.kafka_python import group_settings, listener, note, received
from clients.member import PACE_MS, Member
from clients.message import Message, Options, Received, Transaction
from polling import DEADLINE_SECONDS

T = TypeVar("T")

CODECS = ["gzip", "snappy", "lz4", "zstd"]
LARGE_MESSAGE_SETTINGS = {"max_request_size": 11 << 20}
READ_COMMITTED_SETTINGS = {"isolation_level": "read_committed"}


def run(kind: Any, address: str, work: Callable[[Any], Awaitable[T]], **settings: Any) -> T:
    async def with_client() -> T:
        client = kind(bootstrap_servers=address, **settings)
        try:
            await client.start()
            return await work(client)
        finally:
            await (client.close() if kind is AIOKafkaAdminClient else client.stop())

    return asyncio.run(asyncio.wait_for(with_client(), DEADLINE_SECONDS))


def produce(address: str, topic: str, messages: list[Message], options: Options) -> list[int]:
    async def send(producer: Any) -> list[int]:
        sent = [
            await producer.send(topic, m.value, m.key, m.partition, m.time, m.headers)
            for m in messages
        ]
        return [report.offset if report else -1 for report in await asyncio.gather(*sent)]

    settings = options.named("compression_type", "acks", "enable_idempotence")
    return run(AIOKafkaProducer, address, send, **settings)


def transact(address: str, topic: str, name: str, transactions: list[Transaction]) -> None:
    async def send(producer: Any) -> None:
        for each in transactions:
            await producer.begin_transaction()
            sent = [await producer.send(topic, m.value, m.key, m.partition) for m in each.messages]
            await asyncio.gather(*sent)
            if each.offset is not None:
                offsets = {TopicPartition(topic, 0): each.offset}
                await producer.send_offsets_to_transaction(offsets, name)
            each.before_end()
            await (producer.commit_transaction() if each.commits else producer.abort_transaction())

    run(AIOKafkaProducer, address, send, transactional_id=name)


def consume(
    address: str, topic: str, count: int, starts: dict[int, int], **settings: str
) -> list[Received]:
    async def read(consumer: Any) -> list[Received]:
        consumer.assign([TopicPartition(topic, p) for p in starts])
        for p, offset in starts.items():
            consumer.seek(TopicPartition(topic, p), offset)
        return [received(await consumer.getone()) for _ in range(count)]

    return run(AIOKafkaConsumer, address, read, **settings)


def watermarks(address: str, topic: str) -> tuple[int, int]:
    async def ask(consumer: Any) -> tuple[int, int]:
        p = TopicPartition(topic, 0)
        return (await consumer.beginning_offsets([p]))[p], (await consumer.end_offsets([p]))[p]

    return run(AIOKafkaConsumer, address, ask)


def offset_for_time(address: str, topic: str, times: list[int]) -> list[int | None]:
    async def ask(consumer: Any) -> list[int | None]:
        p = TopicPartition(topic, 0)
        found = [(await consumer.offsets_for_times({p: time}))[p] for time in times]
        return [row and row.offset for row in found]

    return run(AIOKafkaConsumer, address, ask)


def create_topic(address: str, topic: str, partitions: int) -> None:
    new = NewTopic(topic, partitions, 1)
    run(AIOKafkaAdminClient, address, lambda admin: admin.create_topics([new]))


def delete_topic(address: str, topic: str) -> None:
    run(AIOKafkaAdminClient, address, lambda admin: admin.delete_topics([topic]))


def follow(member: Member) -> None:
    async def read() -> None:
        consumer = AIOKafkaConsumer(**group_settings(member))
        consumer.subscribe([member.topic], listener=listener(ConsumerRebalanceListener, member))
        async with consumer:
            while not member.leaving.is_set():
                note(member, await consumer.getmany(timeout_ms=PACE_MS))

    asyncio.run(read())
