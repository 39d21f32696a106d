"""A server: namespaces with a root of their own, whose first process is systemd."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from chaos.network import Network
from polling import until

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
COMMAND_SECONDS = 200


def _own_cgroup() -> Path:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    top = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    return Path(top + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())


class Server:
    def __init__(self, name: str, directory: Path, network: Network) -> None:
        self.name, self._directory = name, Path(mkdtemp(prefix=name, dir=directory))
        # What is put here is in the folder where commands start.
        self.home = self._directory / "root/root"
        hosts = {"localhost": "127.0.0.1", **network.hosts}
        (self._directory / "hosts").write_text("".join(f"{hosts[it]} {it}\n" for it in hosts))
        self._cgroup = Path(mkdtemp(prefix="millrace-", dir=_own_cgroup()))
        self._cgroup.chmod(0o755)
        enter = ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', str(self._cgroup)]
        apart = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child"]
        boot = [str(Path(__file__).with_name("boot")), str(self._directory), name]
        self._process = subprocess.Popen(
            [*enter, *network.inside(name), *apart, *boot], stdin=subprocess.DEVNULL
        )
        try:
            self._first = until(self._find_systemd, "systemd to start")
            until(lambda: self.succeeds("systemctl is-active drill.target"), "the server to boot")
        except BaseException:
            self.close()
            raise

    def start(self, script: str) -> subprocess.Popen[str]:
        """As root, in a shell that stops at the first failure."""
        spaces = ["--mount", "--pid", "--uts", "--ipc", "--net"]
        shell = ["bash", "-euo", "pipefail", "-c", f"cd; {script}"]
        return subprocess.Popen(
            ["nsenter", "--target", self._first, *spaces, *shell],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=ENVIRONMENT,
            text=True,
        )

    def run(self, script: str) -> str:
        process = self.start(script)
        output, errors = process.communicate(timeout=COMMAND_SECONDS)
        assert process.returncode == 0, f"on {self.name}:\n{script}\n{output}{errors}"
        return output

    def succeeds(self, script: str) -> bool:
        process = self.start(script)
        process.communicate(timeout=COMMAND_SECONDS)
        return process.returncode == 0

    def close(self) -> None:
        """Like a fire: everything stops at once, and the disk is gone."""
        for pid in self._children():
            os.kill(int(pid), signal.SIGKILL)
        self._process.wait()
        until(self._remove_cgroup, "the server's processes to end")
        shutil.rmtree(self._directory, ignore_errors=True)

    def _children(self) -> list[str]:
        found = ["pgrep", "--parent", str(self._process.pid)]
        is_running = self._process.poll() is None
        return subprocess.run(found, capture_output=True, text=True).stdout.split() * is_running

    def _find_systemd(self) -> str | None:
        assert self._process.poll() is None, f"{self.name} did not boot"
        names = {Path(f"/proc/{pid}/comm").read_text(): pid for pid in self._children()}
        return names.get("systemd\n")

    def _remove_cgroup(self) -> bool:
        with suppress(OSError):
            for group, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(group)
        return not self._cgroup.exists()
