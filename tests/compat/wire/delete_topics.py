"""DeleteTopics."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from wire.connection import Request
from wire.encoding import NO_ID, Reader, Writer, i32


@dataclass
class Deleted:
    name: str | None
    id: UUID | None
    error: int
    message: str | None


def read_deleted(r: Reader) -> list[Deleted]:
    r.i32()
    return r.structs(lambda: Deleted(r.text(), r.since(6, r.uuid), r.i16(), r.since(5, r.text)))


def named(name: str) -> tuple[str, UUID]:
    return name, NO_ID


def delete_topics(
    topics: Sequence[tuple[str | None, UUID]], *, version: int = 6
) -> Request[list[Deleted]]:
    """Each topic is (name, id), of which a valid request sets exactly one."""
    w = Writer(version, flexible=version >= 4)
    entries = (
        w.struct(w.text(name), topic_id.bytes) if version >= 6 else w.text(name)
        for name, topic_id in topics
    )
    return Request(20, w, [w.array(entries), i32(30_000)], read_deleted)
