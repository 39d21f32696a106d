"""Idempotent producers and group consumers, which retry as applications do."""

import logging
import time
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from chaos.actor import Actor
from chaos.history import (
    Acked,
    Assigned,
    Committed,
    Committing,
    Entry,
    Failed,
    History,
    Polled,
)
from chaos.rig import Rig
from chaos.topics import BULK, LARGE_BYTES, STRICT, TOPICS, Topic, id_of, split, value_of
from polling import DEADLINE_SECONDS

# Unlike one from `getLogger`, pytest does not capture it.
LOGGER = logging.Logger("librdkafka")
LOGGER.addHandler(logging.NullHandler())

# Unanswered records for one partition. At the limit the producer leaves that partition out.
WINDOW, BULK_WINDOW = 100, 4
HOT_KEYS = 20
# A commit that took longer may have been sent twice.
PROMPT_SECONDS = 0.5


def settings(rig: Rig) -> dict[str, Any]:
    """Short timeouts, so that the clients' own patience hides no slow recovery."""
    return {
        "bootstrap.servers": rig.bootstrap,
        "logger": LOGGER,
        "socket.timeout.ms": 3000,
        "socket.connection.setup.timeout.ms": 2000,
        "reconnect.backoff.max.ms": 300,
        "retry.backoff.max.ms": 300,
        "topic.metadata.refresh.interval.ms": 1000,
        "metadata.max.age.ms": 900_000,
    }


def entry_of(message: Any) -> Entry:
    return message.offset(), id_of(message.value(), dict(message.headers() or []).get("id"))


class Writer(Actor):
    """It never gives a record up, so each must be in the log exactly once, and in order."""

    def __init__(self, name: str, rig: Rig, history: History, seed: int) -> None:
        super().__init__(name, rig, history, seed)
        own = {
            "enable.idempotence": True,
            "acks": "all",
            "message.timeout.ms": 0,
            "request.timeout.ms": 2000,
            # Says why it raised its epoch, which is the usual cause of a duplicate.
            "debug": "eos",
        }
        self.producer = Producer(settings(rig) | own)
        self.unanswered: Counter[str] = Counter()

    def step(self) -> None:
        for topic in self.random.choices([it for it in TOPICS if it not in (BULK, STRICT)], k=3):
            self._send(topic, self.random.randrange(20, 200), WINDOW)
        if self.random.random() < 0.06:
            self._send(BULK, LARGE_BYTES + self.random.randrange(4096), BULK_WINDOW)
        if self.random.random() < 0.2:
            self._send(STRICT, 20, WINDOW)
        self.producer.poll(0)

    def finish(self) -> None:
        assert not self.producer.flush(DEADLINE_SECONDS), f"unanswered: {+self.unanswered}"

    def _send(self, topic: Topic, size: int, window: int) -> None:
        place = self.random.choice(topic.places)
        if self.unanswered[place] >= window:
            return
        key, is_tombstone = None, False
        if topic.is_compacted:
            # Nothing hides the loss of a key that is written once.
            is_hot = self.random.random() < 0.95
            key = f"k{self.random.randrange(HOT_KEYS if is_hot else 1 << 60)}"
            is_tombstone = is_hot and self.random.random() < 0.1
        record = self.attempt(place, None if is_tombstone else size, producer=self.name, key=key)
        self.unanswered[place] += 1
        self.producer.produce(
            topic.name,
            None if is_tombstone else value_of(record, size),
            key,
            partition=split(place)[1],
            headers={"id": str(record)} if is_tombstone else {},
            on_delivery=partial(self._answered, record, place),
        )

    def _answered(self, record: int, place: str, error: Any, message: Any) -> None:
        self.unanswered[place] -= 1
        if error:
            self.history.add(Failed(f"{self.name} gave up record {record} in {place}: {error}"))
        else:
            offset = message.offset()
            self.history.add(Acked(record, offset if offset is not None and offset >= 0 else None))


class Reader(Actor):
    """A member of a group, named after the group's protocol, that commits what it has polled."""

    PAUSE_SECONDS = 0

    def __init__(self, group: str, number: int, rig: Rig, history: History, seed: int) -> None:
        super().__init__(f"{group}-{number}", rig, history, seed)
        self.group = group
        own = {
            "group.id": group,
            "group.protocol": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
            "fetch.wait.max.ms": 200,
            "fetch.error.backoff.ms": 100,
            "coordinator.query.interval.ms": 1000,
        }
        if group == "classic":
            own |= {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
        self.consumer = Consumer(settings(rig) | own)
        self.uncommitted: dict[str, int] = {}
        self.consumer.subscribe(
            [topic.name for topic in TOPICS], on_assign=self._assigned, on_revoke=self._revoked
        )

    def step(self) -> None:
        # One at a time, since a batch can span a rebalance.
        deadline = time.monotonic() + 0.3
        self.polled: dict[str, list[Entry]] = defaultdict(list)
        while (left := deadline - time.monotonic()) > 0:
            message: Any = self.consumer.poll(left)
            if message is not None and not message.error():
                self.polled[f"{message.topic()}/{message.partition()}"].append(entry_of(message))
            elif message is not None:
                error = message.error()
                assert not error.fatal(), error
                assert error.code() != KafkaError._BAD_MSG, error
        self._record_polls()
        self._commit()

    def finish(self) -> None:
        self.consumer.close()

    def _record_polls(self) -> None:
        while self.polled:
            place, entries = self.polled.popitem()
            self.history.add(Polled(self.group, self.name, place, entries))
            self.uncommitted[place] = entries[-1][0] + 1

    def _commit(self) -> None:
        offsets, self.uncommitted = self.uncommitted, {}
        if not offsets:
            return
        for place, offset in offsets.items():
            self.history.add(Committing(self.group, place, offset))
        began = time.monotonic()
        try:
            wanted = [TopicPartition(*split(place), offset) for place, offset in offsets.items()]
            rows = self.consumer.commit(offsets=wanted, asynchronous=False)
        except KafkaException:
            return
        may_repeat = time.monotonic() - began > PROMPT_SECONDS
        for row in rows:
            if not row.error:
                place = f"{row.topic}/{row.partition}"
                self.history.add(Committed(self.group, place, offsets[place], may_repeat))

    def _assigned(self, _: Consumer, gained: list[TopicPartition]) -> None:
        for row in gained:
            self.history.add(Assigned(self.group, self.name, f"{row.topic}/{row.partition}"))

    def _revoked(self, _: Consumer, lost: list[TopicPartition]) -> None:
        self._record_polls()
        for row in lost:
            self.uncommitted.pop(f"{row.topic}/{row.partition}", None)
