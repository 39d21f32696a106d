"""One process of the application. It prints the time and the stage of each transaction.

Arguments: the brokers, and a name that is both its transactional id and its static member id.
"""

import logging
import sys
import time
from collections.abc import Callable
from random import Random
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

INPUT, OUTPUT, GROUP = "input", "output", "pipeline"
PARTITIONS = 6
# A transaction is `OPEN` once the brokers have its records, and then has one of the others.
OPEN, COMMITTED, ABORTED, FENCED = "open", "committed", "aborted", "fenced"
FENCING = {KafkaError._FENCED, KafkaError.FENCED_INSTANCE_ID}
SESSION_MS = 6000
BATCH_SECONDS, WORK_SECONDS = 0.03, 0.03


def transform(value: bytes) -> tuple[int, bytes]:
    """The partition and value of the output. Inputs in one partition go to all of them."""
    number = int(value)
    return number // PARTITIONS % PARTITIONS, b"%d squared is %d" % (number, number**2)


def report(stage: str) -> None:
    print(time.monotonic(), stage, flush=True)


def retrying(call: Callable[[], object]) -> None:
    while True:
        try:
            call()
            return
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


class Worker:
    def __init__(self, brokers: str, name: str) -> None:
        common: dict[str, Any] = {
            "bootstrap.servers": brokers,
            "reconnect.backoff.max.ms": 200,
            "retry.backoff.max.ms": 200,
        }
        writing = {
            "transactional.id": name,
            # Longer than a session, so that only its group's generation stops a zombie.
            "transaction.timeout.ms": 5 * SESSION_MS,
            "debug": "eos",
        }
        self.producer = Producer(common | writing)
        self.producer.list_topics(OUTPUT)
        retrying(self.producer.init_transactions)
        reading = {
            "group.id": GROUP,
            "group.instance.id": name,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "session.timeout.ms": SESSION_MS,
            "heartbeat.interval.ms": 200,
            "fetch.wait.max.ms": 50,
            "fetch.error.backoff.ms": 100,
            "coordinator.query.interval.ms": 1000,
        }
        self.consumer = Consumer(common | reading)
        self.batch: list[Any] = []
        self.random = Random()
        self.consumer.subscribe([INPUT], on_assign=self._assigned, on_revoke=self._revoked)

    def run(self) -> None:
        while True:
            self._gather()
            if not self.batch:
                continue
            try:
                self._process()
            except KafkaException as failure:
                if not failure.args[0].txn_requires_abort():
                    raise
                logging.warning("aborting: %s", failure)
                retrying(self.producer.abort_transaction)
                report(ABORTED)
                self._rewind()
            self.batch = []

    def _assigned(self, consumer: Consumer, _: object) -> None:
        # Offsets go with the generation in which their records were read.
        self.generation = consumer.consumer_group_metadata()

    def _revoked(self, *_: object) -> None:
        self.batch = []

    def _gather(self) -> None:
        deadline = time.monotonic() + BATCH_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            message: Any = self.consumer.poll(left)
            if message is not None and not message.error():
                self.batch.append(message)
            elif message is not None and message.error().code() == KafkaError._FATAL:
                raise KafkaException(message.error())

    def _process(self) -> None:
        self.producer.begin_transaction()
        for message in self.batch:
            partition, value = transform(message.value())
            self.producer.produce(OUTPUT, value, partition=partition)
        self.producer.flush()
        report(OPEN)
        # The pauses give a kill time to fall before the offsets, and after them.
        time.sleep(self.random.uniform(0, WORK_SECONDS))
        ends = {message.partition(): message.offset() + 1 for message in self.batch}
        offsets = [TopicPartition(INPUT, partition, end) for partition, end in ends.items()]
        retrying(lambda: self.producer.send_offsets_to_transaction(offsets, self.generation))
        time.sleep(self.random.uniform(0, WORK_SECONDS))
        retrying(self.producer.commit_transaction)
        report(COMMITTED)

    def _rewind(self) -> None:
        """The group's offsets say what was aborted. Assigning again goes back to them."""
        places = [TopicPartition(it.topic, it.partition) for it in self.consumer.assignment()]
        self.consumer.assign(places)


if __name__ == "__main__":
    try:
        Worker(*sys.argv[1:]).run()
    except KafkaException as failure:
        error = failure.args[0]
        if error.code() not in FENCING and "fenced" not in error.str().lower():
            raise
        logging.warning("giving up: %s", failure)
        report(FENCED)
