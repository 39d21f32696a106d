"""A broker or an observer, run as a child process."""

import os
import re
import select
import subprocess
from pathlib import Path

from polling import DEADLINE_SECONDS


def cpu_list(executors: int) -> str:
    """A value for `--cores`, which repeats the allowed CPUs if there are too few."""
    allowed = sorted(os.sched_getaffinity(0))
    return ",".join(str(allowed[n % len(allowed)]) for n in range(executors))


class Program:
    """Keeps its data directory and its log from one run to the next."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        self.data = directory / "data"
        self.log = directory / "stderr.log"

    def run(self, command: list[str], greeting: str) -> str:
        """Waits for a line that matches `greeting`, and returns the pattern's group."""
        # Settings come from the environment too, and the tests expect the defaults.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("MILLRACE_")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "--data-dir", str(self.data)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                bufsize=0,
            )
        line = self._read_line()
        if line.startswith("Millrace is joining a cluster"):
            line = self._read_line()
        if not (ready := re.fullmatch(greeting + "\n", line)):
            self.kill()
            raise AssertionError(f"{command[0]} printed {line!r} at start-up\n{self.log_tail()}")
        return ready[1]

    def _read_line(self) -> str:
        output = self.process.stdout
        assert output
        readable = select.select([output], [], [], DEADLINE_SECONDS)[0]
        return output.readline().decode() if readable else ""

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def stop(self) -> None:
        """Sends SIGTERM. Fails unless the program then exits 0, as one that crashed cannot."""
        self.process.terminate()
        try:
            self.process.communicate(timeout=DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
        status = self.process.returncode
        assert status == 0, f"the exit status was {status}\n{self.log_tail()}"

    def log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-40:])


class Broker(Program):
    """Keeps its port and its flags too."""

    def __init__(self, directory: Path, executors: int, *flags: str) -> None:
        super().__init__(directory)
        self.port, self.flags = 0, flags
        self.start(executors)

    @property
    def address(self) -> str:
        return f"localhost:{self.port}"

    def start(self, executors: int) -> None:
        program = os.environ.get("MILLRACE_BROKER")
        assert program, "MILLRACE_BROKER is not set: start the suite with tests/compat/run"
        command = [program, "--port", str(self.port), "--cores", cpu_list(executors), *self.flags]
        self.port = int(self.run(command, r"Millrace is ready on localhost:(\d+)"))
