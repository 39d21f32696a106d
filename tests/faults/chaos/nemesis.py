"""Faults drawn from a seed. The seed fixes their order and victims, though not the timing."""

import signal
import time
from collections import Counter
from collections.abc import Callable
from random import Random

from chaos.network import CLIENTS
from chaos.trial import Trial

# Around the 1.2 s of a failover, the 2 s of an eviction and the 5 s of a silent link.
HOLD_SECONDS = [0.3, 1.0, 1.5, 2.5, 4.5, 6.0]
# Long enough for sessions to expire and for TCP to back off. Only a long run has these.
LONG_HOLD_SECONDS, LONG_RUN_SECONDS = 35.0, 300


class Nemesis:
    def __init__(self, trial: Trial, seed: int) -> None:
        self.trial, self.network, self.random = trial, trial.network, Random(seed)
        self.brokers, self.observers = trial.rig.brokers, trial.rig.observers
        self.everyone = self.brokers + self.observers
        self.done: Counter[str] = Counter()
        self.network_faults = [
            self.isolate_from_brokers,
            self.isolate_from_all_but_clients,
            self.isolate_from_observers,
            self.cut_one_direction,
            self.bar_callers,
            self.split_observers,
            self.split_at_random,
            self.lose_answers_to_clients,
            self.strand_connections,
            self.flap,
        ]
        self.node_faults = [self.kill, self.stop, self.freeze, self.cut_power, self.black_out]
        self._decks: dict[int, list[Callable[[], None]]] = {}

    def run(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            # Each kind comes alone too, so that one does not always mask the other.
            both = [self.network_faults, self.node_faults]
            for faults in self.random.choice([both, both, both[::-1], both[:1], both[1:]]):
                self._inflict(faults)
                self._pause(self.random.uniform(0, 1.5))
            is_long = self.random.random() < 0.02 and seconds >= LONG_RUN_SECONDS
            self._pause(LONG_HOLD_SECONDS if is_long else self.random.choice(HOLD_SECONDS))
            # Otherwise the next fault hits a cluster that is still recovering.
            if self.random.random() < 0.5 or is_long:
                self.trial.recover()
            else:
                self.trial.heal()
                self._pause(self.random.uniform(0, 2))

    def isolate_from_brokers(self) -> None:
        self._split([self.random.choice(self.brokers)], self.brokers)

    def isolate_from_all_but_clients(self) -> None:
        self._split([self.random.choice(self.brokers)], self.everyone)

    def isolate_from_observers(self) -> None:
        self._split([self.random.choice(self.brokers)], self._some(self.observers))

    def cut_one_direction(self) -> None:
        sides = [[self.random.choice(self.everyone)], self._some(self.everyone, least=2)]
        self.random.shuffle(sides)
        self.trial.note(f"cut {sides[0]} to {sides[1]}")
        self.network.cut(*sides)

    def bar_callers(self) -> None:
        target = self.random.choice(self.everyone)
        callers = self._some([name for name in self.everyone if name != target])
        self.trial.note(f"bar {callers} from {target}")
        self.network.bar(callers, target)

    def split_observers(self) -> None:
        for observer in self.random.sample(self.observers, self.random.choice([1, 1, 2])):
            self._split([observer], self.observers)

    def split_at_random(self) -> None:
        self._split(self.random.sample(self.everyone, self.random.choice([2, 3])), self.everyone)

    def lose_answers_to_clients(self) -> None:
        broker = self.random.choice(self.brokers)
        self.trial.note(f"cut {broker} to the clients")
        self.network.cut([broker], [CLIENTS])

    def strand_connections(self) -> None:
        names = self._some(self.everyone)
        self.trial.note(f"strand the connections of {names}")
        self.network.strand(names)

    def flap(self) -> None:
        victim = self.random.choice(self.everyone)
        for _ in range(3):
            self._split([victim], self.everyone)
            self._pause(self.random.uniform(0.2, 1.6))
            self.network.heal()
            self._pause(self.random.uniform(0.1, 0.6))

    def kill(self) -> None:
        self.trial.kill(*self.random.sample(self.everyone, self.random.choice([1, 1, 2, 3])))

    def stop(self) -> None:
        self.trial.kill(self.random.choice(self.everyone), how=signal.SIGTERM)

    def freeze(self) -> None:
        for name in self.random.sample(self.everyone, self.random.choice([1, 1, 2])):
            self.trial.freeze(name)

    def cut_power(self) -> None:
        self.trial.cut_power(*self.random.sample(self.everyone, self.random.choice([1, 1, 2, 3])))

    def black_out(self) -> None:
        self.trial.cut_power(*self.everyone)

    def _inflict(self, faults: list[Callable[[], None]]) -> None:
        """Deals from a shuffled deck, so that a short run repeats nothing."""
        deck = self._decks.setdefault(id(faults), [])
        if not deck:
            deck += self.random.sample(faults, len(faults))
        fault = deck.pop()
        self.done[fault.__name__] += 1
        fault()

    def _some(self, names: list[str], least: int = 1) -> list[str]:
        return self.random.sample(names, self.random.randint(least, len(names)))

    def _split(self, some: list[str], among: list[str]) -> None:
        others = [name for name in among if name not in some]
        self.trial.note(f"split {some} from {others}")
        self.network.split(some, others)

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)
        self.trial.assert_running()
