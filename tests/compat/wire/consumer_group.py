"""ConsumerGroupHeartbeat and ConsumerGroupDescribe, which kafka-python lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from wire.connection import Request
from wire.encoding import Reader, Writer, i8, i32

# Partitions, each with its topic's id.
Share = set[tuple[UUID, int]]


@dataclass
class Beat:
    error: int
    message: str | None
    member: str | None
    epoch: int
    interval_ms: int
    share: Share | None


@dataclass
class DescribedMember:
    id: str | None
    instance: str | None
    rack: str | None
    epoch: int
    client: str | None
    host: str | None
    topics: list[str | None]
    regex: str | None
    share: Share
    target: Share
    kind: int | None


@dataclass
class DescribedGroup:
    error: int
    message: str | None
    name: str | None
    state: str | None
    epoch: int
    assignment_epoch: int
    assignor: str | None
    members: list[DescribedMember]
    operations: int


def read_share(r: Reader, named: bool) -> Share:
    topics = r.structs(lambda: (r.uuid(), named and r.text(), r.array(r.i32)))
    r.skip_tags()
    return {(topic, partition) for topic, _, partitions in topics for partition in partitions}


def read_beat(r: Reader) -> Beat:
    r.i32()
    fields = r.i16(), r.text(), r.text(), r.i32(), r.i32()
    return Beat(*fields, read_share(r, named=False) if r.i8() >= 0 else None)


def heartbeat(
    group: str,
    member: str,
    epoch: int,
    *,
    instance: str | None = None,
    rack: str | None = None,
    rebalance_timeout_ms: int = -1,
    topics: Sequence[str] | None = None,
    regex: str | None = None,
    assignor: str | None = None,
    owned: Share | None = None,
    version: int = 1,
) -> Request[Beat]:
    w = Writer(version, flexible=True)

    def in_topic(topic: UUID) -> bytes:
        return w.struct(topic.bytes, w.array(i32(p) for t, p in owned or () if t == topic))

    fields = [
        w.text(group) + w.text(member) + i32(epoch),
        w.text(instance) + w.text(rack) + i32(rebalance_timeout_ms),
        w.length(-1) if topics is None else w.array(map(w.text, topics)),
        w.since(1, w.text(regex)) + w.text(assignor),
        w.length(-1) if owned is None else w.array(map(in_topic, {t for t, _ in owned})),
    ]
    return Request(68, w, fields, read_beat)


def read_group(r: Reader) -> DescribedGroup:
    def member() -> DescribedMember:
        who = r.text(), r.text(), r.text(), r.i32(), r.text(), r.text()
        wants = r.array(r.text), r.text()
        shares = read_share(r, named=True), read_share(r, named=True)
        return DescribedMember(*who, *wants, *shares, r.since(1, r.i8))

    def group() -> DescribedGroup:
        fields = r.i16(), r.text(), r.text(), r.text(), r.i32(), r.i32(), r.text()
        return DescribedGroup(*fields, r.structs(member), r.i32())

    r.i32()
    (only,) = r.structs(group)
    return only


def describe(group: str, version: int = 1) -> Request[DescribedGroup]:
    w = Writer(version, flexible=True)
    return Request(69, w, [w.array([w.text(group)]), i8(False)], read_group)
