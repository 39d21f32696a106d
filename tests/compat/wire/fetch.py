"""Fetch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polling import DEADLINE_SECONDS
from wire.connection import Request
from wire.encoding import MIB, Reader, Topic, Writer, i8, i32, i64
from wire.records import CONTROL, TRANSACTIONAL, Batch, Record, batches

# A wait that outlasts the connection's deadline: if an answer comes, something woke the fetch.
FOREVER_MS = 3 * DEADLINE_SECONDS * 1000


@dataclass
class FetchedPartition:
    partition: int
    error: int
    high: int
    stable: int
    start: int | None
    aborted: list[tuple[int, int]]
    preferred_replica: int | None
    data: bytes | None

    @property
    def batches(self) -> list[Batch]:
        assert self.data is not None, "null records crash some clients"
        return batches(self.data)

    @property
    def bases(self) -> list[int]:
        return [batch.base for batch in self.batches]

    def visible(self) -> list[Record]:
        """What a read_committed consumer keeps."""
        ahead, hidden, found = sorted(self.aborted, key=lambda row: row[1]), set(), []
        for batch in self.batches:
            while ahead and ahead[0][1] <= batch.last:
                hidden.add(ahead.pop(0)[0])
            if batch.commits is False:
                hidden.discard(batch.producer[0])
            is_hidden = batch.flags & TRANSACTIONAL and batch.producer[0] in hidden
            if not is_hidden and not batch.flags & CONTROL:
                found += batch.records()
        return found


@dataclass
class Fetched:
    error: int | None
    session: int | None
    partitions: list[FetchedPartition]

    @property
    def bases(self) -> dict[int, list[int]]:
        """The first offset of each whole batch, for each partition in the response."""
        return {row.partition: row.bases for row in self.partitions}


def read_fetched(r: Reader) -> Fetched:
    def partition() -> FetchedPartition:
        return FetchedPartition(
            partition=r.i32(),
            error=r.i16(),
            high=r.i64(),
            stable=r.i64(),
            start=r.since(5, r.i64),
            aborted=r.structs(lambda: (r.i64(), r.i64())),
            preferred_replica=r.since(11, r.i32),
            data=r.blob(),
        )

    r.i32()
    return Fetched(r.since(7, r.i16), r.since(7, r.i32), r.partitions(partition, r.version >= 13))


def fetch(
    topic: Topic,
    offsets: Mapping[int, int],
    *,
    wait_ms: int = 0,
    min_bytes: int = 1,
    partition_limit: int = MIB,
    response_limit: int = 50 * MIB,
    committed: bool = False,
    epoch: int = -1,
    session: tuple[int, int] = (0, -1),
    forget: Sequence[int] = (),
    version: int = 11,
) -> Request[Fetched]:
    """`session` is (id, epoch); the default asks for none."""
    w = Writer(version, flexible=version >= 12)

    def partition(index: int, offset: int) -> bytes:
        return w.struct(
            i32(index),
            w.since(9, i32(epoch)),
            i64(offset),
            w.since(12, i32(-1)),
            w.since(5, i64(-1)),
            i32(partition_limit),
        )

    def in_topic(rows: list[bytes]) -> bytes:
        return w.array([w.struct(w.topic(topic), w.array(rows))] if rows else [])

    fields = [
        i32(-1) if version < 15 else b"",
        i32(wait_ms) + i32(min_bytes) + i32(response_limit) + i8(committed),
        w.since(7, i32(session[0]) + i32(session[1])),
        in_topic([partition(index, offset) for index, offset in offsets.items()]),
        w.since(7, in_topic([i32(index) for index in forget])),
        w.since(11, w.text("")),
    ]
    return Request(1, w, fields, read_fetched)
