"""Metadata."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from wire.connection import Request
from wire.encoding import NO_ID, Reader, Topic, Writer, i8


@dataclass
class Node:
    id: int
    host: str | None
    port: int
    rack: str | None


@dataclass
class Partition:
    error: int
    index: int
    leader: int
    epoch: int | None
    replicas: list[int]
    isr: list[int]
    offline: list[int] | None


@dataclass
class Described:
    error: int
    name: str | None
    id: UUID | None
    internal: int | None
    partitions: list[Partition]
    operations: int | None


@dataclass
class Cluster:
    brokers: list[Node]
    id: str | None
    controller: int | None
    topics: list[Described]


def read_cluster(r: Reader) -> Cluster:
    def ids() -> list[int]:
        return r.array(r.i32)

    def partition() -> Partition:
        return Partition(
            r.i16(), r.i32(), r.i32(), r.since(7, r.i32), ids(), ids(), r.since(5, ids)
        )

    def topic() -> Described:
        return Described(
            error=r.i16(),
            name=r.text(),
            id=r.since(10, r.uuid),
            internal=r.since(1, r.i8),
            partitions=r.structs(partition),
            operations=r.since(8, r.i32),
        )

    r.since(3, r.i32)
    brokers = r.structs(lambda: Node(r.i32(), r.text(), r.i32(), r.since(1, r.text)))
    cluster = Cluster(brokers, r.since(2, r.text), r.since(1, r.i32), r.structs(topic))
    if 8 <= r.version <= 10:
        r.i32()
    assert not r.since(13, r.i16), "the whole request failed"
    return cluster


def metadata(
    topics: Sequence[Topic] | None, *, auto_create: bool = False, version: int = 12
) -> Request[Cluster]:
    w = Writer(version, flexible=version >= 9)

    def entry(topic: Topic) -> bytes:
        if isinstance(topic, UUID):
            return w.struct(topic.bytes, w.text(None))
        return w.struct(w.since(10, NO_ID.bytes), w.text(topic))

    fields = [
        w.length(-1) if topics is None else w.array(map(entry, topics)),
        w.since(4, i8(auto_create)),
        i8(False) if 8 <= version <= 10 else b"",
        w.since(8, i8(False)),
    ]
    return Request(3, w, fields, read_cluster)
