"""CreateTopics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from wire.connection import Request
from wire.encoding import Reader, Writer, i8, i16, i32


@dataclass
class NewTopic:
    name: str
    partitions: int = 1
    replicas: int = 1
    assignments: Sequence[tuple[int, Sequence[int]]] = ()
    settings: Mapping[str, str | None] = field(default_factory=dict)


@dataclass
class Created:
    name: str | None
    id: UUID | None
    error: int
    message: str | None
    partitions: int | None
    replicas: int | None
    settings: dict[str | None, str | None] | None


def read_created(r: Reader) -> list[Created]:
    def setting() -> tuple[str | None, str | None]:
        name, value, _flags = r.text(), r.text(), r.take(3)
        return name, value

    def topic() -> Created:
        return Created(
            name=r.text(),
            id=r.since(7, r.uuid),
            error=r.i16(),
            message=r.text(),
            partitions=r.since(5, r.i32),
            replicas=r.since(5, r.i16),
            settings=r.since(5, lambda: dict(r.structs(setting))),
        )

    r.i32()
    return r.structs(topic)


def create_topics(
    topics: Sequence[NewTopic], *, validate_only: bool = False, version: int = 7
) -> Request[list[Created]]:
    w = Writer(version, flexible=version >= 5)

    def entry(topic: NewTopic) -> bytes:
        return w.struct(
            w.text(topic.name) + i32(topic.partitions) + i16(topic.replicas),
            w.array(w.struct(i32(p), w.array(map(i32, ids))) for p, ids in topic.assignments),
            w.array(w.struct(w.text(k), w.text(v)) for k, v in topic.settings.items()),
        )

    fields = [w.array(map(entry, topics)), i32(30_000), i8(validate_only)]
    return Request(19, w, fields, read_created)
