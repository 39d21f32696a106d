"""A client that repeats one step in a thread of its own."""

import itertools
import threading
import traceback
from random import Random

from chaos.history import Failed, History, Sent
from chaos.rig import Rig


class Actor(threading.Thread):
    PAUSE_SECONDS = 0.05
    _ids = itertools.count()

    def __init__(self, name: str, rig: Rig, history: History, seed: int) -> None:
        super().__init__(name=name, daemon=True)
        self.rig, self.history, self.random = rig, history, Random(f"{seed} {name}")
        self.stopping = threading.Event()

    def step(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Runs once after the last step."""

    def run(self) -> None:
        try:
            while not self.stopping.wait(self.PAUSE_SECONDS):
                self.step()
            self.finish()
        except Exception:
            self.history.add(Failed(f"{self.name}: {traceback.format_exc()}"))

    def attempt(
        self,
        place: str,
        size: int | None,
        *,
        producer: str | None = None,
        key: str | None = None,
        broker: str | None = None,
        transaction: int | None = None,
    ) -> int:
        """The id of a record that is about to be sent."""
        record = next(self._ids)
        self.history.add(Sent(record, place, producer, key, size, broker, transaction))
        return record
