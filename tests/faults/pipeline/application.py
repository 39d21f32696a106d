"""The application's processes, the input that they are fed, and the output that they leave."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from chaos.clients import settings
from chaos.rig import Rig
from chaos.trial import PATIENCE_SECONDS
from pipeline.worker import COMMITTED, FENCED, GROUP, INPUT, OPEN, OUTPUT, PARTITIONS
from polling import DEADLINE_SECONDS

T = TypeVar("T")

WORKERS = ["worker-1", "worker-2", "worker-3"]
# Enough for each transaction to reach every partition of the output.
RECORDS_PER_STEP, STEP_SECONDS = PARTITIONS**2, 0.1


class Process:
    def __init__(self, name: str, brokers: str, log: Path) -> None:
        self.name, self.log = name, log
        # Each is a time and a stage.
        self.stages: list[tuple[float, str]] = []
        self.is_killed = False
        command = [sys.executable, "-m", "pipeline.worker", brokers, name]
        with log.open("wb") as errors:
            self._child = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, cwd=Path(__file__).parents[1]
            )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def is_open(self) -> bool:
        return bool(self.stages) and self.stages[-1][1] == OPEN

    def after(self, moment: float) -> list[str]:
        return [stage for at, stage in self.stages if at > moment]

    def was_open(self, start: float, end: float) -> bool:
        """Whether one transaction was open for all of that time."""
        earlier = [(at, stage) for at, stage in self.stages if at <= end]
        return bool(earlier) and earlier[-1][0] < start and earlier[-1][1] == OPEN

    def signal(self, how: signal.Signals) -> None:
        self._child.send_signal(how)

    def kill(self) -> None:
        self.is_killed = True
        self._child.kill()
        self._listener.join()

    def failure(self) -> str | None:
        """Why it ended by itself, unless a successor fenced it."""
        if self.is_killed or self._listener.is_alive() or self.after(0)[-1:] == [FENCED]:
            return None
        last = self.log.read_text(errors="replace").splitlines()[-8:]
        return "\n".join([f"{self.name} ended with status {self._child.returncode}:", *last])

    def _listen(self) -> None:
        with self._child:
            for line in self._child.stdout or []:
                at, stage = line.decode().split()
                self.stages.append((float(at), stage))


class Application:
    def __init__(self, rig: Rig, directory: Path) -> None:
        self.rig, self._directory = rig, directory
        self.processes: list[Process] = []
        self.current: dict[str, Process] = {}
        self.inputs = 0
        self._refused: list[Any] = []
        own = {"enable.idempotence": True, "message.timeout.ms": 0}
        self._producer = Producer(settings(rig) | own)
        self._has_enough = threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)
        self._feeder.start()
        for name in WORKERS:
            self.start(name)

    def start(self, name: str) -> None:
        log = self._directory / f"{name}.{len(self.processes)}.log"
        self.current[name] = Process(name, self.rig.bootstrap, log)
        self.processes.append(self.current[name])

    def wait(self, probe: Callable[[], T | None], what: str, pause: float = 0.05) -> T:
        """The first true value of `probe`. A crash ends the wait."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := probe()):
            failures = [node.crash() for node in self.rig.nodes.values()]
            failures += [process.failure() for process in self.processes]
            assert not any(failures), next(filter(None, failures))
            for name, process in self.current.items():
                assert process.after(0)[-1:] != [FENCED], f"{name} was fenced without a successor"
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(pause)
        return value

    def await_commits(self, *names: str) -> None:
        """Waits until each of these, or else of all, has opened and committed a transaction."""
        now, processes = time.monotonic(), [self.current[name] for name in names or WORKERS]
        self.wait(lambda: all(COMMITTED in it.after(now)[1:] for it in processes), "commits")

    def drain(self) -> None:
        """Ends the input, and waits until the group has committed all of it."""
        self._has_enough.set()
        self._feeder.join()
        assert not self._producer.flush(DEADLINE_SECONDS)
        assert not self._refused, self._refused[0]
        places = [TopicPartition(INPUT, partition) for partition in range(PARTITIONS)]
        with closing(Consumer(settings(self.rig) | {"group.id": GROUP})) as consumer:

            def is_drained() -> bool:
                rows = consumer.committed(places, DEADLINE_SECONDS)
                return sum(max(row.offset, 0) for row in rows) >= self.inputs

            self.wait(is_drained, "the input to be consumed")

    def output(self, isolation: str) -> dict[int, list[bytes]]:
        own = {"group.id": "unused", "isolation.level": isolation, "enable.partition.eof": True}
        values: dict[int, list[bytes]] = {partition: [] for partition in range(PARTITIONS)}
        unread = set(values)
        with closing(Consumer(settings(self.rig) | own | {"fetch.wait.max.ms": 20})) as consumer:
            consumer.list_topics(OUTPUT, DEADLINE_SECONDS)
            consumer.assign([TopicPartition(OUTPUT, p, OFFSET_BEGINNING) for p in unread])
            while unread:
                message: Any = consumer.poll(DEADLINE_SECONDS)
                assert message is not None, f"partitions {unread} could not be read"
                if not message.error():
                    values[message.partition()].append(message.value())
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        return values

    def close(self) -> None:
        self._has_enough.set()
        for process in self.processes:
            process.kill()

    def _feed(self) -> None:
        def answered(error: Any, _: object) -> None:
            self._refused += [error] if error else []

        while not self._has_enough.wait(STEP_SECONDS):
            for number in range(self.inputs, self.inputs + RECORDS_PER_STEP):
                partition = number % PARTITIONS
                self._producer.produce(
                    INPUT, b"%d" % number, partition=partition, on_delivery=answered
                )
            self.inputs += RECORDS_PER_STEP
            self._producer.poll(0)
