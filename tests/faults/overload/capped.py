"""A broker with a small budget, in a cgroup that holds it to what docs/limits.md says."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from broker_process import Broker
from overload.cgroup import MemoryCap
from polling import until
from wire.encoding import MIB

BUDGET = 256 * MIB
# The overhead, in the parts that docs/limits.md names.
PROGRAM = 96 * MIB
DECOMPRESSION = BUDGET // 4
GROUPS = PRODUCERS = BUDGET // 8
CONNECTION = 16 << 10
# A cgroup counts the kernel's memory for sockets too, which is not resident in the process.
KERNEL = 128 * MIB


def executors(usual: int) -> pytest.MarkDecorator:
    """With MILLRACE_OVERLOAD_LONG set, every scene runs with one executor and with two."""
    counts = [1, 2] if os.environ.get("MILLRACE_OVERLOAD_LONG") else [usual]
    return pytest.mark.parametrize("executors", counts)


class CappedBroker(Broker):
    def __init__(
        self, directory: Path, executors: int, cap: MemoryCap, open_files: int | None
    ) -> None:
        self.cap, self.open_files = cap, open_files
        super().__init__(directory, executors, "--memory", f"{BUDGET // MIB}MiB")

    def run(self, command: list[str], greeting: str) -> str:
        limit = ["prlimit", f"--nofile={self.open_files}"] if self.open_files else []
        return super().run(self.cap.around([*limit, *command]), greeting)

    def _proc(self, name: str) -> str:
        return Path(f"/proc/{self.process.pid}/{name}").read_text()

    def peak_bytes(self) -> int:
        peak = re.search(r"VmHWM:\s*(\d+) kB", self._proc("status"))
        assert peak, f"the broker has ended with {self.process.poll()}\n{self.log_tail()}"
        return int(peak[1]) << 10

    def control_thread_seconds(self) -> float:
        """The processor time of the thread that accepts connections."""
        fields = self._proc(f"task/{self.process.pid}/stat").split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def internal_addresses(self) -> list[str]:
        """The internal listener's and the embedded observer's."""
        identity = (self.data / "identity.toml").read_text()
        ports = re.findall(r"(?:internal|observer).port = (\d+)", identity)
        assert len(ports) == 2
        return [f"127.0.0.1:{port}" for port in ports]

    def has_logged(self, words: str) -> bool:
        return words in self.log.read_text()

    def until_contended(self) -> None:
        until(lambda: self.has_logged("others wait for its memory"), "a client to be cut off")


@contextmanager
def capped_broker(
    directory: Path, executors: int, overhead: int = 0, open_files: int | None = None
) -> Iterator[CappedBroker]:
    """Fails unless it keeps to its budget, the program's size and `overhead`, and stops well."""
    allowed = BUDGET + PROGRAM + overhead
    with closing(MemoryCap(allowed + KERNEL)) as cap:
        broker = CappedBroker(directory, executors, cap, open_files)
        try:
            yield broker
            peak = broker.peak_bytes()
            print(f"\npeak {peak // MIB} MiB of {allowed // MIB} MiB")
            assert peak <= allowed
            broker.stop()
        except BaseException:
            print(f"the broker's status is {broker.process.poll()}\n{broker.log_tail()}")
            raise
        finally:
            broker.kill()
            shutil.rmtree(broker.data)
