"""ApiVersions."""

from dataclasses import dataclass

from wire.connection import API_VERSIONS, Request
from wire.encoding import Reader, Writer


@dataclass
class Versions:
    error: int
    ranges: dict[int, tuple[int, int]]


def read_versions(r: Reader) -> Versions:
    versions = Versions(r.i16(), dict(r.structs(lambda: (r.i16(), (r.i16(), r.i16())))))
    r.since(1, r.i32)
    return versions


def api_versions(version: int = 3) -> Request[Versions]:
    w = Writer(version, flexible=version >= 3)
    return Request(API_VERSIONS, w, [w.since(3, w.text("compat") + w.text("1"))], read_versions)
