"""Servers on one network, and the operator's own machine."""

import json
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chaos.network import Network
from operations.manual import commands
from operations.server import COMMAND_SECONDS, Server
from polling import until

FIRST_THREE = ["mill1", "mill2", "mill3"]
AS_ADMIN = ". /etc/millrace/admin.sh\n"


class Site:
    def __init__(self, directory: Path, package: Path) -> None:
        self.directory, self._package = directory, package
        self.desk = directory / "desk"
        self.desk.mkdir()
        self.network = Network([*FIRST_THREE, "mill4", "kafka", "shop"])
        self.servers: dict[str, Server] = {}

    def at_desk(self, script: str) -> None:
        command = ["bash", "-euo", "pipefail", "-c", script]
        subprocess.run(command, cwd=self.desk, check=True, capture_output=True)

    def install(self, name: str) -> Server:
        """On a new server."""
        self.servers[name] = server = Server(name, self.directory, self.network)
        shutil.copy(self._package, server.home)
        server.run(commands("Installing")[1])
        return server

    def set_up(self, name: str) -> Server:
        server = self.install(name)
        shutil.copytree(self.desk / name, server.home / name)
        server.run(commands("Setting a server up")[0])
        return server

    def run(self, name: str, script: str) -> str:
        return self.servers[name].run(AS_ADMIN + script)

    def survey(self) -> Any:
        return json.loads(self.run("mill1", "console --json -c 'LIST ALL'"))

    def destroy(self, name: str) -> None:
        self.servers.pop(name).close()

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """The manual's verified load, from a machine that is no broker."""
        load = commands("Rolling restart")[1].strip()
        shop = self.servers["shop"]
        process = shop.start(f"{AS_ADMIN}echo $$ > load.pid; exec {load} --quiet")
        try:
            self._until_written()
            yield
            self._until_written()
        finally:
            shop.succeeds(f"kill -{signal.SIGINT} $(cat load.pid)")
            report, errors = process.communicate(timeout=COMMAND_SECONDS)
            print(report, errors)
        assert process.returncode == 0

    def close(self) -> None:
        for name in list(self.servers):
            self.destroy(name)
        self.network.close()

    def _until_written(self) -> None:
        def written() -> int:
            describe = "millrace topic describe restart-check --json || echo {}"
            rows = json.loads(self.run("shop", describe)).get("partitions", [])
            return sum(row["end"] or 0 for row in rows)

        before = written()
        until(lambda: written() > before + 200, "the load to be written")
