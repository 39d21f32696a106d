"""Network namespaces on a bridge, between which packets can be dropped."""

import json
import os
import socket
import subprocess
from collections.abc import Iterable

BRIDGE = "millrace0"
SUBNET = "10.77.0"
# The clients run in the test's own namespace, which holds the bridge.
CLIENTS = "clients"
CLIENT_PORT, INTERNAL_PORT, OBSERVER_PORT = 9092, 9093, 5555

TABLE = """
table ip faults {
    counter dropped {}
    chain stranded { type filter hook input priority 0; }
    chain incoming { type filter hook input priority 1; }
    chain outgoing { type filter hook postrouting priority 1; }
}
"""
DROP = "counter name dropped drop"


def ip(commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


class Network:
    """Every drop is silent: neither end is told."""

    def __init__(self, names: Iterable[str]) -> None:
        # `run` starts the tests in a pid namespace of their own, under its shell.
        is_confined = os.getppid() <= 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
        assert is_confined, "start these tests with tests/faults/run"
        self.names = list(names)
        self.hosts = {name: f"{SUBNET}.{n}" for n, name in enumerate([CLIENTS, *self.names], 1)}
        self._ruled: set[str] = set()
        ip(f"link add {BRIDGE} up type bridge\naddress add {self.hosts[CLIENTS]}/24 dev {BRIDGE}")
        for name in self.names:
            link = f"link add {name} up master {BRIDGE} type veth peer name eth0 netns {name}"
            ip(f"netns add {name}\n{link}")
            address = f"address add {self.hosts[name]}/24 dev eth0"
            self._run(name, f"{address}\nlink set eth0 up\nlink set lo up", "ip", "-batch", "-")
            self._nft(name, TABLE)

    def inside(self, name: str) -> list[str]:
        """A command's prefix. `ip netns exec` would copy the mounts, and so keep volumes alive."""
        return ["nsenter", f"--net=/run/netns/{name}"]

    def cut(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        """Drops the packets that go from any source to any target, and not their answers."""
        sources = list(sources)
        for target in targets:
            others = [source for source in sources if source != target]
            if target == CLIENTS:
                for source in others:
                    self._drop(source, "outgoing", f"ip daddr {self.hosts[CLIENTS]}")
            elif others:
                self._drop(target, "incoming", f"ip saddr {self._set(others)}")

    def split(self, some: Iterable[str], others: Iterable[str]) -> None:
        some, others = list(some), list(others)
        self.cut(some, others)
        self.cut(others, some)

    def bar(self, callers: Iterable[str], target: str) -> None:
        """Like a firewall: the callers cannot connect to the target, which can connect to them."""
        ports = f"tcp dport {{ {CLIENT_PORT}, {INTERNAL_PORT}, {OBSERVER_PORT} }}"
        self._drop(target, "incoming", f"ip saddr {self._set(callers)} {ports}")

    def strand(self, names: Iterable[str]) -> int:
        """Silences for good the connections that these have to other nodes, and counts them.

        New connections work. So it is after a long cut, while TCP waits out its back-off.
        """
        names, count = set(names), 0
        chosen = {self.hosts[name] for name in names}
        for name in self.names:
            pairs = []
            for line in self._run(name, "", "ss", "-Htn4", "state", "established").splitlines():
                (here, port), (there, peer_port) = (end.split(":") for end in line.split()[2:4])
                is_inner = there != self.hosts[CLIENTS] and there != here
                if is_inner and chosen & {here, there}:
                    pairs.append(f"{there} . {peer_port} . {port}")
            if pairs:
                match = f"ip saddr . tcp sport . tcp dport {{ {', '.join(pairs)} }}"
                self._nft(name, f"add rule ip faults stranded {match} {DROP}")
            count += len(pairs)
        return count

    def heal(self) -> None:
        while self._ruled:
            flushes = "flush chain ip faults incoming\nflush chain ip faults outgoing"
            self._nft(self._ruled.pop(), flushes)

    def dropped(self) -> int:
        """The packets dropped so far."""
        command = ["nft", "--json", "list", "counter", "ip", "faults", "dropped"]
        lists = (json.loads(self._run(name, "", *command))["nftables"] for name in self.names)
        return sum(items[-1]["counter"]["packets"] for items in lists)

    def close(self) -> None:
        lines = [f"link delete {name}\nnetns delete {name}" for name in self.names]
        ip("\n".join([*lines, f"link delete {BRIDGE}"]))

    def _set(self, names: Iterable[str]) -> str:
        return f"{{ {', '.join(self.hosts[name] for name in names)} }}"

    def _drop(self, name: str, chain: str, match: str) -> None:
        self._ruled.add(name)
        self._nft(name, f"add rule ip faults {chain} {match} {DROP}")

    def _nft(self, name: str, script: str) -> None:
        self._run(name, script, "nft", "--file", "-")

    def _run(self, name: str, script: str, *command: str) -> str:
        command = (*self.inside(name), *command)
        return subprocess.check_output(command, input=script + "\n", text=True)
