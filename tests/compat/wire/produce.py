"""Produce."""

from collections.abc import Mapping
from dataclasses import dataclass

from wire.connection import Request
from wire.encoding import Reader, Topic, Writer, i16, i32


@dataclass
class Produced:
    partition: int
    error: int
    offset: int
    append_time: int
    start: int | None
    message: str | None = None

    @property
    def outcome(self) -> tuple[int, int]:
        return self.error, self.offset


def read_produced(r: Reader) -> list[Produced]:
    def partition() -> Produced:
        row = Produced(r.i32(), r.i16(), r.i64(), r.i64(), r.since(5, r.i64))
        r.since(8, lambda: r.structs(lambda: (r.i32(), r.text())))
        row.message = r.since(8, r.text)
        return row

    rows = r.partitions(partition, by_id=r.version >= 13)
    r.i32()
    return rows


def produce(
    topic: Topic,
    by_partition: Mapping[int, bytes | None],
    *,
    acks: int = -1,
    transactional_id: str | None = None,
    version: int = 7,
) -> Request[list[Produced]]:
    w = Writer(version, flexible=version >= 9)
    partitions = w.array(w.struct(i32(p), w.blob(data)) for p, data in by_partition.items())
    topics = w.array([w.struct(w.topic(topic), partitions)])
    fields = [w.since(3, w.text(transactional_id)), i16(acks), i32(30_000), topics]
    return Request(0, w, fields, read_produced)
