"""Record batches, format 2."""

import gzip
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import lz4.frame
import snappy
import zstandard
from crc32c import crc32c

from wire.encoding import Reader, Writer, i8, i16, i32, i64, varblob, varint

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20
# The keys of markers: a version, and then a type.
ABORT, COMMIT = b"\0\0\0\0", b"\0\0\0\1"


def xerial(data: bytes) -> bytes:
    """Snappy in the Java client's framing."""
    blocks = (snappy.compress(data[at : at + 32768]) for at in range(0, len(data), 32768))
    return b"\x82SNAPPY\0" + i32(1) + i32(1) + b"".join(map(Writer().blob, blocks))


# Each way to compress, with the codec number that stands for it in a batch.
COMPRESSORS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "none": (0, bytes),
    "gzip": (1, gzip.compress),
    "snappy": (2, snappy.compress),
    "xerial": (2, xerial),
    "lz4": (3, lambda data: lz4.frame.compress(data, block_linked=False)),
    "zstd": (4, zstandard.compress),
}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def batch(
    values: Sequence[bytes | None],
    *,
    key: bytes | None = None,
    keys: Sequence[bytes | None] = (),
    times: Sequence[int] = (),
    max_time: int | None = None,
    base: int = 0,
    epoch: int = -1,
    producer: tuple[int, int, int] = (-1, -1, -1),
    flags: int = 0,
    codec: str = "none",
    count: int | None = None,
    deltas: Sequence[int] = (),
) -> bytes:
    """One batch with a valid checksum. `producer` is (id, epoch, first sequence)."""
    times = times or [now_ms()] * len(values)
    records = b"".join(
        varblob(i8(0) + varint(at - times[0]) + varint(delta) + varblob(k) + varblob(v) + b"\0")
        for k, v, at, delta in zip(
            keys or [key] * len(values), values, times, deltas or range(len(values)), strict=False
        )
    )
    count = len(values) if count is None else count
    number, compress = COMPRESSORS[codec]
    checked = b"".join(
        [
            i16(number | flags) + i32(count - 1),
            i64(times[0]) + i64(max(times) if max_time is None else max_time),
            i64(producer[0]) + i16(producer[1]) + i32(producer[2]),
            i32(count) + compress(records),
        ]
    )
    return i64(base) + Writer().blob(i32(epoch) + i8(2) + crc32c(checked).to_bytes(4) + checked)


@dataclass
class Record:
    time: int
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass
class Batch:
    base: int
    last: int
    epoch: int
    flags: int
    first_time: int
    max_time: int
    producer: tuple[int, int, int]
    count: int
    body: bytes

    @property
    def codec(self) -> int:
        return self.flags & 7

    @property
    def commits(self) -> bool | None:
        """None unless it holds a marker."""
        is_marker = self.flags & CONTROL and self.count
        return {ABORT: False, COMMIT: True}[self.records()[0].key or b""] if is_marker else None

    def records(self) -> list[Record]:
        assert self.codec == 0, "compressed records are left to the real clients"
        body = Reader(self.body)
        return [self._record(Reader(body.take(body.varint()))) for _ in range(self.count)]

    def _record(self, r: Reader) -> Record:
        r.i8()
        return Record(
            self.first_time + r.varint(), self.base + r.varint(), r.varblob(), r.varblob()
        )


def batches(data: bytes) -> list[Batch]:
    """The whole batches in fetched bytes, each with its checksum verified."""
    outer, found = Reader(data), []
    while outer.left() >= 12:
        base, size = outer.i64(), outer.i32()
        if size > outer.left():
            break
        r = Reader(outer.take(size))
        epoch, magic, checksum = r.i32(), r.i8(), int.from_bytes(r.take(4))
        assert (magic, checksum) == (2, crc32c(r.data[r.at :])), f"the batch at {base} is damaged"
        flags, last, first_time, max_time = r.i16(), base + r.i32(), r.i64(), r.i64()
        producer, count, body = (r.i64(), r.i16(), r.i32()), r.i32(), r.take(r.left())
        found.append(Batch(base, last, epoch, flags, first_time, max_time, producer, count, body))
    return found
