"""ListOffsets."""

from collections.abc import Sequence
from dataclasses import dataclass

from wire.connection import Request
from wire.encoding import Reader, Writer, i8, i32, i64

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -1, -2, -3, -4, -5


@dataclass
class Listed:
    partition: int
    error: int
    time: int
    offset: int
    epoch: int | None


def read_listed(r: Reader) -> list[Listed]:
    r.since(2, r.i32)
    return r.partitions(lambda: Listed(r.i32(), r.i16(), r.i64(), r.i64(), r.since(4, r.i32)))


def list_offsets(
    topic: str,
    queries: Sequence[tuple[int, int]],
    *,
    epoch: int = -1,
    committed: bool = False,
    version: int = 9,
) -> Request[list[Listed]]:
    """Each query is (partition, timestamp)."""
    w = Writer(version, flexible=version >= 6)
    partitions = w.array(w.struct(i32(p), w.since(4, i32(epoch)), i64(at)) for p, at in queries)
    fields = [
        i32(-1),
        w.since(2, i8(committed)),
        w.array([w.struct(w.text(topic), partitions)]),
        w.since(10, i32(30_000)),
    ]
    return Request(2, w, fields, read_listed)
