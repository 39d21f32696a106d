"""Kills drawn from a seed, each aimed at a transaction that is open."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from random import Random

from chaos.probes import Line
from pipeline.application import WORKERS, Application, Process
from pipeline.worker import ABORTED, FENCED, GROUP, OUTPUT, PARTITIONS, WORK_SECONDS
from wire.find_coordinator import TRANSACTION

# A kill misses if its transaction ends first.
MOST_MISSES = 10


class Killer:
    """Each kind of kill takes a worker, and says whether it hit that worker's transaction."""

    def __init__(self, application: Application, seed: int) -> None:
        self.application, self.rig, self.random = application, application.rig, Random(seed)
        self.kinds = [
            self.kill_worker,
            self.replace_frozen_worker,
            self.freeze_worker_past_its_session,
            self.kill_transaction_coordinator,
            self.kill_group_coordinator,
            self.kill_leader,
        ]
        self.hits: Counter[str] = Counter()
        self.misses: Counter[str] = Counter()

    def run(self, seconds: float) -> None:
        """Deals whole decks, and repeats a kill that missed."""
        # Then a broker keeps a role until it is killed.
        self.application.wait(lambda: self.rig.order("BALANCE PAUSE"), "the balancer to pause")
        self.application.await_commits()
        deadline = time.monotonic() + seconds
        while not self.hits or time.monotonic() < deadline:
            for kind in self.random.sample(self.kinds, len(self.kinds)):
                self._land(kind, self.random.choice(WORKERS), self.random.getrandbits(64))

    def kill_worker(self, worker: Process, random: Random) -> bool:
        span = self._strike(worker, random, lambda: worker.signal(signal.SIGKILL))
        worker.kill()
        self.application.start(worker.name)
        return worker.was_open(*span)

    def replace_frozen_worker(self, worker: Process, random: Random) -> bool:
        """The zombie wakes after its successor has committed."""
        span = self._strike(worker, random, lambda: worker.signal(signal.SIGSTOP))
        self.application.start(worker.name)
        self.application.await_commits(worker.name)
        woken = time.monotonic()
        worker.signal(signal.SIGCONT)
        self.application.wait(lambda: FENCED in worker.after(woken), "the zombie to be fenced")
        return worker.was_open(*span) and worker.after(woken)[0] in (ABORTED, FENCED)

    def freeze_worker_past_its_session(self, worker: Process, random: Random) -> bool:
        """It wakes with its epoch still good, after the others have been given its partitions."""
        span = self._strike(worker, None, lambda: worker.signal(signal.SIGSTOP))
        self.application.wait(self._has_lost_a_member, "the session to expire", 0.2)
        woken = time.monotonic()
        worker.signal(signal.SIGCONT)
        stages = self.application.wait(lambda: worker.after(woken), "the zombie to go on")
        return worker.was_open(*span) and stages[0] == ABORTED

    def kill_transaction_coordinator(self, worker: Process, random: Random) -> bool:
        return self._kill_broker(
            worker, random, lambda it: it.coordinator(worker.name, TRANSACTION)
        )

    def kill_group_coordinator(self, worker: Process, random: Random) -> bool:
        return self._kill_broker(worker, random, lambda it: it.coordinator(GROUP))

    def kill_leader(self, worker: Process, random: Random) -> bool:
        """Of the output, to every partition of which each transaction writes."""
        index = random.randrange(PARTITIONS)

        def leader(line: Line) -> int:
            return next(it.leader for it in line.describe(OUTPUT).partitions if it.index == index)

        return self._kill_broker(worker, random, leader)

    def _land(self, kind: Callable[[Process, Random], bool], name: str, seed: int) -> None:
        """Has a generator of its own, so that a miss does not change the kills after it."""
        random = Random(seed)
        for _ in range(MOST_MISSES):
            began, is_hit = time.monotonic(), kind(self.application.current[name], random)
            self.application.await_commits()
            (self.hits if is_hit else self.misses)[kind.__name__] += 1
            outcome, seconds = "hit" if is_hit else "missed", time.monotonic() - began
            print(f"{kind.__name__} {outcome} {name}, and all went on after {seconds:.1f} s")
            if is_hit:
                return
        raise AssertionError(f"{kind.__name__} never met an open transaction")

    def _strike(
        self, worker: Process, random: Random | None, blow: Callable[[], object]
    ) -> tuple[float, float]:
        """The times between which the blow fell. Without `random` it falls as early as it can."""
        now = time.monotonic()
        self.application.wait(lambda: worker.after(now) and worker.is_open, "a transaction", 0.001)
        time.sleep(random.uniform(0, WORK_SECONDS) if random else 0)
        start = time.monotonic()
        blow()
        return start, time.monotonic()

    def _kill_broker(
        self, worker: Process, random: Random, role: Callable[[Line], int | None]
    ) -> bool:
        self.application.wait(self._is_healthy, "every replica to be in sync", 0.2)
        node = self.rig.nodes[self.application.wait(lambda: self._agreed(role), "one answer")]
        assert node.process
        span = self._strike(worker, random, node.process.kill)
        node.end()
        if random.random() < 0.3:
            # Its successor must then fence it while the cluster is failing over.
            worker.kill()
            self.application.start(worker.name)
        if random.random() < 0.5:
            self.application.await_commits()
        node.start()
        return worker.was_open(*span)

    def _agreed(self, role: Callable[[Line], int | None]) -> str | None:
        """The broker in that role, if all of them name the same."""
        named = set()
        for broker in self.rig.brokers:
            try:
                with closing(Line(self.rig.address(broker))) as line:
                    named.add(f"broker{role(line)}")
            except OSError:
                return None
        return named.pop() if len(named) == 1 and named <= set(self.rig.brokers) else None

    def _is_healthy(self) -> bool:
        survey = self.rig.survey()
        return bool(survey and all(row["state"] == "healthy" for row in survey["partitions"]))

    def _has_lost_a_member(self) -> bool:
        if not (broker := self._agreed(lambda line: line.coordinator(GROUP))):
            return False
        with closing(Line(self.rig.address(broker))) as line:
            (group,) = line.ask("DescribeGroups", 5, groups=[GROUP]).groups
        return bool(group.group_state == "Stable" and len(group.members) < len(WORKERS))
