"""Clients that send each request once, so that its answer has an exact meaning."""

import itertools
import socket
import struct
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from chaos.actor import Actor
from chaos.history import (
    Acked,
    Committed,
    Committing,
    Created,
    Deleting,
    History,
    Recalled,
    Refused,
)
from chaos.rig import CORES, Rig
from chaos.topics import (
    BULK,
    KEYED,
    PLAIN,
    ROAMING,
    ROAMING_KEYED,
    STRICT,
    split,
    value_of,
)
from wire.errors import Error
from wire.group import Group, rows_by_place
from wire.link import Link
from wire.records import batch

PATIENCE_SECONDS = 3
# With these a broker says that it has not appended the batch. Others leave that open.
REFUSALS = {
    Error.UNKNOWN_TOPIC_OR_PARTITION,
    Error.NOT_LEADER_OR_FOLLOWER,
    Error.MESSAGE_TOO_LARGE,
    Error.NOT_ENOUGH_REPLICAS,
}
LIVING_TOPICS = 6


class Line(Link):
    """Gives up soon, and leaves the kernel nothing to send after it is closed."""

    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=PATIENCE_SECONDS)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sent = 0


class Probe(Actor):
    @contextmanager
    def line(self, broker: str | None = None) -> Iterator[Line]:
        address = self.rig.address(broker or self.random.choice(self.rig.brokers))
        with closing(Line(address)) as line:
            yield line

    def step(self) -> None:
        with suppress(OSError):
            self.probe()

    def probe(self) -> None:
        raise NotImplementedError

    def produce(self, broker: str, place: str) -> None:
        with self.line(broker) as line:
            record, (topic, partition) = self.attempt(place, 30, broker=broker), split(place)
            answer = line.produce(topic, batch([value_of(record, 30)]), partition)
        if not answer.error:
            self.history.add(Acked(record, answer.offset))
        elif answer.error in REFUSALS:
            self.history.add(Refused(record, answer.error))


class Loyalist(Probe):
    """Writes to the broker that it is named after, whoever leads. So it finds a stale leader."""

    PAUSE_SECONDS = 0.1

    def probe(self) -> None:
        self.produce(self.name, self.random.choice(PLAIN.places + ROAMING.places + STRICT.places))


class Ledger(Group):
    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name = link, name


class Bookkeeper(Probe):
    """Reads its group's offset, then commits a higher one, before which no loss can hide."""

    PAUSE_SECONDS = 0.1
    offset = 0

    def probe(self) -> None:
        with self.line() as line:
            coordinator = line.coordinator(self.name)
        if coordinator is None:
            return
        place = PLAIN.places[0]
        with self.line(f"broker{coordinator}") as line:
            group = Ledger(line, self.name)
            answer = group.fetch(split(place))
            row = rows_by_place(answer.topics).get(split(place))
            if answer.error_code or not row or row.error_code:
                return
            self.offset += 1
            self.history.add(Committing(self.name, place, self.offset))
            # As in Kafka, a deposed coordinator may answer a read. It cannot commit.
            if not group.commit(PLAIN.name, self.offset):
                self.history.add(Recalled(self.name, place, row.committed_offset))
                self.history.add(Committed(self.name, place, self.offset))


class Founder(Probe):
    """Creates topics and writes to them. It deletes the oldest, once it is sure of that one."""

    PAUSE_SECONDS = 0.3

    def __init__(self, name: str, rig: Rig, history: History, seed: int) -> None:
        super().__init__(name, rig, history, seed)
        self.count = 0
        self.living: deque[str] = deque()
        self.doomed: list[str] = []

    def probe(self) -> None:
        with self.line() as line:
            self.doomed = [name for name in self.doomed if not self._remove(line, name)]
            if len(self.living) > LIVING_TOPICS:
                # This succeeds only if the topic was lost.
                if self._create(line, self.living[0]) != Error.TOPIC_ALREADY_EXISTS:
                    return
                self.history.add(Deleting(self.living[0]))
                self.doomed.append(self.living.popleft())
            self.count += 1
            name = f"new-{self.count}"
            self.doomed.append(name)
            if self._create(line, name):
                return
            self.living.append(self.doomed.pop())
            leaders = [partition.leader for partition in line.describe(name).partitions]
        if leaders and leaders[0] >= 0:
            self.produce(f"broker{leaders[0]}", f"{name}/0")

    def _create(self, line: Line, name: str) -> int:
        if not (error := line.create(name, 1, -1).error):
            self.history.add(Created(name))
        return error

    def _remove(self, line: Line, name: str) -> bool:
        return line.delete(name).error in (Error.NONE, Error.UNKNOWN_TOPIC_OR_PARTITION)


class Mover(Actor):
    """Moves replicas between cores and between brokers."""

    PAUSE_SECONDS = 0.3

    def __init__(self, name: str, rig: Rig, history: History, seed: int) -> None:
        super().__init__(name, rig, history, seed)
        self.kinds = ["cores", "brokers"] if len(rig.brokers) > 1 else ["cores"]
        # Those that the observer accepted, by kind.
        self.moves: Counter[str] = Counter()
        self._turns = itertools.cycle(self.kinds)

    def step(self) -> None:
        kind, ids = next(self._turns), range(1, len(self.rig.brokers) + 1)
        if kind == "brokers":
            place = self.random.choice(ROAMING.places + ROAMING_KEYED.places)
            target = "TO {},{}".format(*self.random.sample(ids, 2))
        else:
            place = self.random.choice(PLAIN.places + KEYED.places + BULK.places)
            target = f"BROKER {self.random.choice(ids)} CORE {self.random.randrange(CORES)}"
        through = self.random.choice(self.rig.observers or self.rig.brokers)
        self.moves[kind] += self.rig.order("MOVE {} {} {}".format(*split(place), target), through)
