"""InitProducerId."""

from dataclasses import dataclass

from wire.connection import Request
from wire.encoding import Reader, Writer, i16, i32, i64


@dataclass
class Producer:
    error: int
    id: int
    epoch: int


def read_producer(r: Reader) -> Producer:
    r.i32()
    return Producer(r.i16(), r.i64(), r.i16())


def init_producer_id(
    *,
    transactional_id: str | None = None,
    timeout_ms: int = 60_000,
    existing: tuple[int, int] = (-1, -1),
    version: int = 4,
) -> Request[Producer]:
    """`existing` is (id, epoch)."""
    w = Writer(version, flexible=version >= 2)
    fields = [
        w.text(transactional_id),
        i32(timeout_ms),
        w.since(3, i64(existing[0]) + i16(existing[1])),
    ]
    return Request(22, w, fields, read_producer)
