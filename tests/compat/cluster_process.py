"""An observer and three brokers, run as child processes."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from broker_process import Broker, Program
from polling import until
from wire.link import Link
from wire.metadata import metadata


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.brokers: dict[int, Broker] = {}
        with ExitStack() as self.running:
            observer = Program(directory / "observer")
            program = Path(os.environ["MILLRACE_BROKER"]).with_name("observer")
            command = [str(program), "--listen", "localhost:0"]
            target = observer.run(command, r"Observer is listening on (\S+)")
            self.running.callback(observer.kill)
            self.running.callback(self._stop_brokers)
            for node in (1, 2, 3):
                flags = ["--broker-id", str(node), "--observers", target]
                self.brokers[node] = Broker(directory / f"broker-{node}", 1, *flags)
            for broker in self.brokers.values():
                with closing(Link(broker.address)) as link:
                    self._wait_for_brokers(link)
            self.running = self.running.pop_all()

    @property
    def addresses(self) -> str:
        return ",".join(broker.address for broker in self.brokers.values())

    def kill(self, node: int) -> None:
        self.brokers.pop(node).kill()

    def close(self) -> None:
        self.running.close()

    def _wait_for_brokers(self, link: Link) -> None:
        until(lambda: len(link.call(metadata([])).brokers) == len(self.brokers), "every broker")

    def _stop_brokers(self) -> None:
        """Nobody is left to take over, so a clean stop would only wait."""
        crashed = [b.log_tail() for b in self.brokers.values() if b.process.poll() is not None]
        for node in list(self.brokers):
            self.kill(node)
        assert not crashed, crashed[0]
