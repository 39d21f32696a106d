"""Brokers and observers, each in its own network namespace and perhaps on its own volume."""

import json
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from broker_process import cpu_list
from chaos.network import CLIENT_PORT, INTERNAL_PORT, OBSERVER_PORT, Network
from polling import DEADLINE_SECONDS, until
from volume import Volume

CORES = 2
# The images are sparse.
VOLUME_MEBIBYTES = 4096


def program(name: str) -> str:
    return str(Path(os.environ["MILLRACE_BROKER"]).with_name(name))


def clean_environment() -> dict[str, str]:
    """The programs read their settings from the environment too. Only a secret is passed on."""
    return {
        key: value
        for key, value in os.environ.items()
        if key == "MILLRACE_CLUSTER_SECRET" or not key.startswith("MILLRACE_")
    }


class Node:
    """A broker or an observer, which keeps its flags, data and log from one run to the next."""

    def __init__(self, name: str, directory: Path, command: list[str], volume: Volume | None):
        self.name, self.volume = name, volume
        self.data = (volume.path if volume else directory / name) / "data"
        self.log = directory / f"{name}.log"
        self._command = [*command, "--data-dir", str(self.data)]
        self.process: subprocess.Popen[bytes] | None = None
        self.is_frozen = self.is_dark = False

    def start(self) -> None:
        """Does not wait, since a broker is not ready until it reaches a quorum."""
        if self.volume and self.is_dark:
            self.volume.restore_power()
        self.is_dark = False
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment(),
            )

    def cut_power(self) -> None:
        assert self.volume
        self.volume.cut_power()
        self.is_dark = True

    def freeze(self, is_frozen: bool) -> None:
        assert self.process
        self.process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)
        self.is_frozen = is_frozen

    def end(self, how: signal.Signals = signal.SIGKILL) -> int | None:
        """The exit status, if it was running."""
        process, self.process, self.is_frozen = self.process, None, False
        if process:
            process.send_signal(how)
        return process.wait(DEADLINE_SECONDS) if process else None

    def crash(self) -> str | None:
        """Why it ended by itself, unless that was the orderly stop after a failed write."""
        status = self.process.poll() if self.process else None
        if status is None or (self.is_dark and status == 1):
            return None
        last = self.log.read_text(errors="replace").splitlines()[-5:]
        return "\n".join([f"{self.name} ended with status {status}:", *last])


class Rig:
    """Three brokers and three observers, or one standalone broker.

    With `file_systems` each node has a volume, of those kinds in turn.
    """

    def __init__(self, directory: Path, file_systems: Sequence[str], is_standalone: bool) -> None:
        self.brokers = ["broker1"] if is_standalone else ["broker1", "broker2", "broker3"]
        self.observers = [] if is_standalone else ["observer1", "observer2", "observer3"]
        self.nodes: dict[str, Node] = {}
        with ExitStack() as self._parts:
            network = Network(self.observers + self.brokers)
            self.network = self._parts.enter_context(closing(network))
            for n, name in enumerate(network.names):
                volume = None
                if file_systems:
                    kind = file_systems[n % len(file_systems)]
                    volume = Volume(directory / name, kind, VOLUME_MEBIBYTES)
                    self._parts.callback(volume.close)
                command = [*network.inside(name), *self._command(name), "--allow-unauthenticated"]
                self.nodes[name] = node = Node(name, directory, command, volume)
                self._parts.callback(node.end)
                node.start()
            until(self._is_formed, "the cluster to form")
            self._parts = self._parts.pop_all()

    @property
    def bootstrap(self) -> str:
        return ",".join(map(self.address, self.brokers))

    def address(self, broker: str) -> str:
        return f"{self.network.hosts[broker]}:{CLIENT_PORT}"

    def console(self, command: str, through: str | None = None) -> dict[str, Any] | None:
        """The answer, unless the observer gave none in time."""
        address = self._observer_address(through or (self.observers or self.brokers)[0])
        arguments = [program("observer"), "--connect", address, "--json", "-c", command]
        try:
            ran = subprocess.run(arguments, capture_output=True, timeout=5, env=clean_environment())
        except subprocess.TimeoutExpired:
            return None
        return json.loads(ran.stdout) if ran.stdout else None

    def order(self, command: str, through: str | None = None) -> bool:
        answer = self.console(command, through)
        return bool(answer and answer["ok"])

    def survey(self, through: str | None = None) -> dict[str, Any] | None:
        answer = self.console("LIST ALL", through)
        return answer if answer and answer["ok"] else None

    def leading_observer(self, through: str | None = None) -> str:
        rows = until(lambda: self.survey(through), "an observer to lead")["observers"]
        (address,) = (row["address"] for row in rows if row["role"] == "leader")
        return next(name for name in self.observers if self._observer_address(name) == address)

    def close(self) -> None:
        self._parts.close()

    def _observer_address(self, name: str) -> str:
        return f"{self.network.hosts[name]}:{OBSERVER_PORT}"

    def _command(self, name: str) -> list[str]:
        quorum = [self._observer_address(observer) for observer in self.observers]
        if name in self.observers:
            following = [] if name == self.observers[0] else ["--follow", quorum[0]]
            return [program("observer"), "--listen", self._observer_address(name), *following]
        flags = {
            "--broker-id": name.removeprefix("broker"),
            "--host": self.network.hosts[name],
            "--port": CLIENT_PORT,
            "--internal-port": INTERNAL_PORT,
            "--cores": cpu_list(CORES),
            # Little enough that journals are recycled, and older records come from the disk.
            "--memory": "64MiB",
            "--auto-create-topics": "false",
            "--group-session-timeout": "6s",
            **({"--observers": ",".join(quorum)} if quorum else {"--observer-port": OBSERVER_PORT}),
        }
        return [program("broker"), *(str(word) for flag in flags.items() for word in flag)]

    def _is_formed(self) -> bool:
        for node in self.nodes.values():
            assert not node.crash(), node.crash()
        if not all("is ready on" in self.nodes[name].log.read_text() for name in self.brokers):
            return False
        rows = (self.survey() or {}).get("observers", [])
        return sum(row["role"] != "learner" for row in rows) == max(len(self.observers), 1)
