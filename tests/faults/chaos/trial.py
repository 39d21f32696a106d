"""One run: a rig under the workload, the faults done to it, and the verdict."""

import logging
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from chaos import final, history
from chaos.actor import Actor
from chaos.checker import check
from chaos.clients import LOGGER, Reader, Writer
from chaos.history import (
    Created,
    Ended,
    Event,
    Failed,
    Fault,
    Healed,
    History,
    Judged,
    Listed,
    Power,
)
from chaos.probes import Bookkeeper, Founder, Line, Loyalist, Mover
from chaos.progress import Progress
from chaos.rig import Rig
from chaos.stability import Stability
from chaos.topics import TOPICS, split
from chaos.transactors import Clerk, Teller
from chaos.verdict import Verdict
from polling import DEADLINE_SECONDS
from wire.errors import Error

T = TypeVar("T")

# Enough for six debug programs to recover on a busy machine.
PATIENCE_SECONDS = 60
CONSUMER_GROUPS = ["classic", "consumer"]
# These fall on different partitions of the offsets topic.
LEDGERS = ["ledger-a", "ledger-b"]
TRANSACTORS = {"teller": Teller, "clerk-1": Clerk, "clerk-2": Clerk}


class Trial:
    def __init__(self, rig: Rig, directory: Path, seed: int, has_transactions: bool) -> None:
        self.rig, self.network, self.path = rig, rig.network, directory / "history.jsonl"
        self.progress = Progress()
        # Events by kind, and aborts.
        self.tally: Counter[str] = Counter()
        self.history = History(self.path, self._watch)
        self._client_log = logging.FileHandler(directory / "clients.log")
        self._client_log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        LOGGER.addHandler(self._client_log)
        self._seed = seed
        self._transactors = TRANSACTORS if has_transactions else {}
        self._actors: list[Actor] = []
        self.mover = Mover("mover", rig, self.history, seed)

    def begin(self) -> None:
        for broker in self.rig.brokers:
            self.history.add(Power(broker, is_on=True))
        self._create_topics()
        common = self.rig, self.history, self._seed
        self._actors = [
            *(Writer(f"writer-{n}", *common) for n in (1, 2)),
            *(Reader(group, n, *common) for group in CONSUMER_GROUPS for n in (1, 2)),
            *(Loyalist(broker, *common) for broker in self.rig.brokers),
            *(Bookkeeper(group, *common) for group in LEDGERS),
            *(kind(name, *common) for name, kind in self._transactors.items()),
            Founder("founder", *common),
            self.mover,
        ]
        for actor in self._actors:
            actor.start()
        self.recover()

    def note(self, what: str) -> None:
        self.history.add(Fault(what))

    def partition(self, place: str, broker: str) -> Any:
        """The partition in that broker's Metadata, if it answers."""
        topic, index = split(place)
        with suppress(OSError), closing(Line(self.rig.address(broker))) as line:
            return next((it for it in line.describe(topic).partitions if it.index == index), None)
        return None

    def leader(self, place: str, asking: Iterable[str] = ()) -> str | None:
        """By the latest metadata that these brokers, or else any, have."""
        rows = (self.partition(place, broker) for broker in asking or self.rig.brokers)
        latest = max(filter(None, rows), key=lambda row: row.epoch, default=None)
        return f"broker{latest.leader}" if latest and latest.leader >= 0 else None

    def await_acks(self, place: str) -> None:
        """Waits until a record that is sent from now on is acknowledged."""
        self.await_work(f"an acknowledgement in {place}")

    def await_work(self, work: str) -> None:
        """Demands one kind of progress, whatever faults are in force."""
        self.history.add(Healed([]))
        self.wait(lambda: work not in self.progress.owed, work)

    def settle(self) -> dict[str, Any]:
        """Pauses the balancer, and gives the console's tables once every replica is in sync."""
        self.wait(lambda: self.rig.order("BALANCE PAUSE"), "the balancer to pause")
        return self.wait(self._settled, "every replica to be in sync")

    def wait(self, probe: Callable[[], T | None], what: str) -> T:
        """The first true value of `probe`. A crash ends the wait."""

        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := probe()):
            self.assert_running()
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(0.1)
        return value

    def assert_running(self) -> None:
        for node in self.rig.nodes.values():
            assert not node.crash(), node.crash()
        assert not self.tally["Failed"], "a client failed"

    def kill(self, *names: str, how: signal.Signals = signal.SIGKILL) -> None:
        self.assert_running()
        self.note(f"{how.name} {' '.join(names)}")
        for name in names:
            status = self.rig.nodes[name].end(how)
            assert how == signal.SIGKILL or status in (0, -how), f"{name} stopped with {status}"

    def freeze(self, name: str) -> None:
        self.note(f"freeze {name}")
        self.rig.nodes[name].freeze(True)

    def cut_power(self, *names: str) -> None:
        """The programs run on, so that nothing that they do on their way out reaches a disk."""
        self.note(f"cut the power of {' '.join(names)}")
        with ThreadPoolExecutor(len(names)) as threads:
            list(threads.map(lambda name: self.rig.nodes[name].cut_power(), names))
        for name in set(names).intersection(self.rig.brokers):
            self.history.add(Power(name, is_on=False))

    def heal(self) -> None:
        """Undoes every fault, and does not wait."""
        self.assert_running()
        self.note("heal")
        self.network.heal()
        for node in self.rig.nodes.values():
            if node.is_dark:
                node.end()
                if node.name in self.rig.brokers:
                    self.history.add(Power(node.name, is_on=True))
            if node.is_frozen:
                node.freeze(False)
        for node in self.rig.nodes.values():
            if not node.process:
                node.start()

    def recover(self) -> None:
        """Heals, and demands that every kind of work succeeds again."""
        self.heal()
        self.history.add(Healed(CONSUMER_GROUPS + LEDGERS, list(self._transactors)))
        try:
            self._await_stability()
            self.wait(lambda: not self.progress.owed, "progress after healing")
        finally:
            self.history.add(Judged())

    def conclude(self) -> None:
        """Stops everything, and adds to the history what is left."""
        if self._actors:
            self.recover()
        self.stop_clients()
        self._await_stability()
        survey = self.settle()
        self.history.add(Listed([topic["name"] for topic in survey["topics"]]))
        places = [row["id"] for row in survey["partitions"] if not row["id"].startswith("__")]
        for event in final.read_logs(self.rig, places):
            self.history.add(event)
        for group in CONSUMER_GROUPS + LEDGERS:
            for recalled in final.read_commits(self.rig, group):
                self.history.add(recalled)
        self.survey = self.settle()
        self.kill(*self.rig.nodes)
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._read_disk, self.rig.brokers))

    def judge(self) -> Verdict:
        self.close()
        return check(history.read(self.path))

    def close(self) -> None:
        for actor in self._actors:
            actor.stopping.set()
        self.history.close()
        LOGGER.removeHandler(self._client_log)
        self._client_log.close()

    def _watch(self, event: Event) -> None:
        self.progress.see(event)
        self.tally[type(event).__name__] += 1
        if isinstance(event, Ended) and not event.is_committed:
            self.tally["aborts"] += 1

    def _await_stability(self) -> None:
        """Waits for the end of every transaction that is open now, though nobody may own it."""
        if not self._transactors:
            return
        stability = Stability(self.rig, [topic.name for topic in TOPICS])
        try:
            self.wait(stability.is_reached, "the stable offsets")
        finally:
            for event in stability.events():
                self.history.add(event)

    def _create_topics(self) -> None:
        brokers = len(self.rig.brokers)
        with closing(Line(self.rig.address(self.rig.brokers[0]))) as line:
            line.socket.settimeout(DEADLINE_SECONDS)
            for topic in TOPICS:
                shape = topic.name, topic.partitions, min(topic.replicas, brokers)
                done = Error.NONE, Error.TOPIC_ALREADY_EXISTS
                while line.create(*shape, settings=topic.settings).error not in done:
                    self.assert_running()
                    time.sleep(0.1)
                self.history.add(Created(topic.name))
                for plan in topic.plans():
                    self.history.add(plan)

    def stop_clients(self) -> None:
        for actor in self._actors:
            actor.stopping.set()
        for actor in self._actors:
            actor.join(2 * DEADLINE_SECONDS)
            if actor.is_alive():
                self.history.add(Failed(f"{actor.name} does not stop"))
        self._actors = []

    def _settled(self) -> dict[str, Any] | None:
        survey = self.rig.survey()
        is_whole = survey and all(row["state"] == "healthy" for row in survey["partitions"])
        return survey if is_whole else None

    def _read_disk(self, broker: str) -> None:
        number = int(broker.removeprefix("broker"))
        places = [row["id"] for row in self.survey["partitions"] if number in row["replicas"]]
        for event in final.read_disk(self.rig.nodes[broker], places):
            self.history.add(event)
