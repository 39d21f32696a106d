"""What the clients did and saw, as lines of JSON.

An attempt is written before its request is sent, and an outcome after its answer came. So if an
outcome precedes an attempt in the file, it did so in time. A place is `topic/partition`.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

# An offset, and the id of the record there.
Entry = tuple[int, int]
# The id of a record whose bytes no producer wrote.
GARBLED = -1


@dataclass(slots=True)
class Planned:
    """A partition that lasts the whole run."""

    place: str
    is_compacted: bool = False
    retention_bytes: int | None = None
    needs_every_broker: bool = False


@dataclass(slots=True)
class Sent:
    """Ids rise. Only an idempotent producer is named, since only its order is promised."""

    id: int
    place: str
    producer: str | None = None
    key: str | None = None
    size: int | None = 0
    broker: str | None = None
    transaction: int | None = None

    @property
    def is_tombstone(self) -> bool:
        return self.size is None


@dataclass(slots=True)
class Acked:
    """librdkafka knows no offset for a batch that only a later one's answer confirmed."""

    id: int
    offset: int | None


@dataclass(slots=True)
class Refused:
    id: int
    error: int


@dataclass(slots=True)
class Assigned:
    group: str
    member: str
    place: str


@dataclass(slots=True)
class Polled:
    group: str
    member: str
    place: str
    entries: list[Entry]


@dataclass(slots=True)
class Committing:
    group: str
    place: str
    offset: int


@dataclass(slots=True)
class Committed:
    """`may_repeat` if the client may have sent it twice, so that a copy can still arrive."""

    group: str
    place: str
    offset: int
    may_repeat: bool = False


@dataclass(slots=True)
class Recalled:
    """A committed offset as its true coordinator gave it, while no commit was under way."""

    group: str
    place: str
    offset: int


@dataclass(slots=True)
class Staged:
    """The transaction's id was taken, in that transaction, as the group's offset."""

    transaction: int
    group: str


@dataclass(slots=True)
class Resumed:
    """That offset, or -1, as the group's true coordinator gave it under `require_stable`."""

    group: str
    transaction: int


@dataclass(slots=True)
class Ending:
    """A commit is asked for, with every write acknowledged. Without this none may take effect."""

    transaction: int


@dataclass(slots=True)
class Ended:
    """Only an outcome that is certain."""

    transaction: int
    producer: str
    is_committed: bool


@dataclass(slots=True)
class Stable:
    """A stable offset, once it has reached an earlier high watermark or the wait has ended."""

    place: str
    offset: int
    awaited: int


@dataclass(slots=True)
class Created:
    topic: str


@dataclass(slots=True)
class Deleting:
    topic: str


@dataclass(slots=True)
class Failed:
    """A program crashed, or a client gave up."""

    cause: str


@dataclass(slots=True)
class Fault:
    what: str


@dataclass(slots=True)
class Power:
    """A history begins with each broker's power coming on."""

    broker: str
    is_on: bool


@dataclass(slots=True)
class Healed:
    """From here to the next `Judged`, all the work must be seen to go on."""

    groups: list[str]
    transactors: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Judged:
    pass


@dataclass(slots=True)
class Log:
    """A whole partition at the end. Its `source` is a broker's disk, or `None` for a consumer."""

    place: str
    source: str | None
    start: int
    end: int
    entries: list[Entry]


@dataclass(slots=True)
class Listed:
    """The topics at the end."""

    topics: list[str]


Event = (
    Planned
    | Sent
    | Acked
    | Refused
    | Assigned
    | Polled
    | Committing
    | Committed
    | Recalled
    | Staged
    | Resumed
    | Ending
    | Ended
    | Stable
    | Created
    | Deleting
    | Failed
    | Fault
    | Power
    | Healed
    | Judged
    | Log
    | Listed
)
KINDS: dict[str, Callable[..., Event]] = {kind.__name__: kind for kind in get_args(Event)}


class History:
    """Keeps nothing in memory. `watcher` sees each event, in the file's order."""

    def __init__(self, path: Path, watcher: Callable[[Event], None]) -> None:
        self._file, self._watcher = path.open("w"), watcher
        self._lock = threading.Lock()

    def add(self, event: Event) -> None:
        fields = [getattr(event, name) for name in event.__match_args__]
        with self._lock:
            # After a failure, a client may outlive the run.
            if self._file.closed:
                return
            line = json.dumps([round(time.time(), 3), type(event).__name__, *fields])
            self._file.write(line + "\n")
            self._watcher(event)

    def close(self) -> None:
        with self._lock:
            self._file.close()


def read(path: Path) -> Iterator[Event]:
    with path.open() as lines:
        for line in lines:
            _, kind, *fields = json.loads(line)
            yield KINDS[kind](*fields)
