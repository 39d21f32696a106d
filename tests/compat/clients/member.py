"""A real client that consumes in a group, on a thread of its own, and commits as it goes."""

import signal
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Thread

from polling import DEADLINE_SECONDS, until

# How often a client beats, commits and looks whether it should leave. Its defaults are seconds.
PACE_MS = 100


class Member:
    def __init__(self, follow: Callable[["Member"], None], address: str, topic: str, group: str):
        self.address, self.topic, self.group = address, topic, group
        self.partitions: set[int] = set()
        self.rebalances = 0
        # Each is a partition, an offset and a value.
        self.records: list[tuple[int, int, bytes]] = []
        self.leaving = Event()
        self._thread = ThreadPoolExecutor(1)
        self._outcome = self._thread.submit(follow, self)

    def assigned(self, partitions: Iterable[int]) -> None:
        self.partitions = self.partitions | set(partitions)
        self.rebalances += 1

    def revoked(self, partitions: Iterable[int]) -> None:
        self.partitions = self.partitions - set(partitions)
        self.rebalances += 1

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        until(lambda: self._outcome.done() or condition(), what)
        assert not self._outcome.done(), f"the client ended with {self._outcome.result()}"

    def read(self, count: int) -> list[tuple[int, int, bytes]]:
        """All that it has read, sorted, once that is at least `count` records."""
        self.wait_until(lambda: len(self.records) >= count, f"{count} records")
        return sorted(self.records)

    def close(self) -> None:
        self.leaving.set()
        self._outcome.result(DEADLINE_SECONDS)
        self._thread.shutdown()

    def run_program(self, command: Sequence[str], on_line: Callable[[str], None]) -> None:
        """For a client that is a program, and leaves its group on SIGTERM."""
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            lines = process.stdout
            assert lines
            reader = Thread(target=lambda: list(map(on_line, lines)))
            reader.start()
            while process.poll() is None and not self.leaving.wait(PACE_MS / 1000):
                pass
            process.send_signal(signal.SIGTERM)
            try:
                assert process.wait(DEADLINE_SECONDS / 2) == 0
            finally:
                process.kill()
                reader.join()
