"""FindCoordinator."""

from dataclasses import dataclass

from wire.connection import Request
from wire.encoding import Reader, Writer, i8

GROUP, TRANSACTION = 0, 1


@dataclass
class Coordinator:
    error: int
    node: int


def read_coordinator(r: Reader) -> Coordinator:
    def keyed() -> Coordinator:
        _key, node, _address = r.text(), r.i32(), (r.text(), r.i32())
        error, _message = r.i16(), r.text()
        return Coordinator(error, node)

    r.since(1, r.i32)
    if r.version >= 4:
        (only,) = r.structs(keyed)
        return only
    error, _message, node, _address = r.i16(), r.since(1, r.text), r.i32(), (r.text(), r.i32())
    return Coordinator(error, node)


def find_coordinator(key: str, kind: int = GROUP, *, version: int) -> Request[Coordinator]:
    w = Writer(version, flexible=version >= 3)
    if version >= 4:
        return Request(10, w, [i8(kind), w.array([w.text(key)])], read_coordinator)
    return Request(10, w, [w.text(key), w.since(1, i8(kind))], read_coordinator)
