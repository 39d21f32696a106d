"""The protocol's primitive types, in their classic and flexible encodings."""

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar
from uuid import UUID

T = TypeVar("T")

MIB = 1 << 20
NO_ID = UUID(int=0)

# Later versions of a request name a topic by its id.
Topic = str | UUID

i8 = struct.Struct(">b").pack
i16 = struct.Struct(">h").pack
i32 = struct.Struct(">i").pack
i64 = struct.Struct(">q").pack


def uvarint(n: int) -> bytes:
    out = bytearray()
    while n > 0x7F:
        out.append(n & 0x7F | 0x80)
        n >>= 7
    return bytes([*out, n])


def varint(n: int) -> bytes:
    return uvarint((n << 1) ^ (n >> 63))


def varblob(data: bytes | None) -> bytes:
    return varint(-1) if data is None else varint(len(data)) + data


@dataclass(frozen=True)
class Writer:
    """Encodes the fields of one version of a message."""

    version: int = 0
    flexible: bool = False

    def since(self, version: int, field: bytes) -> bytes:
        return field if self.version >= version else b""

    def length(self, n: int, classic: Callable[[int], bytes] = i32) -> bytes:
        return uvarint(n + 1) if self.flexible else classic(n)

    def text(self, value: str | None) -> bytes:
        if value is None:
            return self.length(-1, i16)
        return self.length(len(value.encode()), i16) + value.encode()

    def topic(self, topic: Topic) -> bytes:
        return topic.bytes if isinstance(topic, UUID) else self.text(topic)

    def blob(self, data: bytes | None) -> bytes:
        return self.length(-1) if data is None else self.length(len(data)) + data

    def array(self, items: Iterable[bytes]) -> bytes:
        items = list(items)
        return self.length(len(items)) + b"".join(items)

    def struct(self, *fields: bytes) -> bytes:
        return b"".join(fields) + (b"\0" if self.flexible else b"")


class Reader:
    """Decodes the fields of one version of a message."""

    def __init__(self, data: bytes, version: int = 0, flexible: bool = False) -> None:
        self.data, self.version, self.flexible = data, version, flexible
        self.at = 0

    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, n: int) -> bytes:
        assert 0 <= n <= self.left(), "the message ends early"
        self.at += n
        return self.data[self.at - n : self.at]

    def since(self, version: int, field: Callable[[], T]) -> T | None:
        return field() if self.version >= version else None

    def i8(self) -> int:
        return int.from_bytes(self.take(1), signed=True)

    def i16(self) -> int:
        return int.from_bytes(self.take(2), signed=True)

    def i32(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def i64(self) -> int:
        return int.from_bytes(self.take(8), signed=True)

    def uuid(self) -> UUID:
        return UUID(bytes=self.take(16))

    def uvarint(self) -> int:
        n = shift = 0
        while (byte := self.take(1)[0]) >= 0x80:
            n |= (byte & 0x7F) << shift
            shift += 7
        return n | byte << shift

    def varint(self) -> int:
        n = self.uvarint()
        return (n >> 1) ^ -(n & 1)

    def varblob(self) -> bytes | None:
        return None if (n := self.varint()) < 0 else self.take(n)

    def length(self, classic: Callable[[], int]) -> int:
        return self.uvarint() - 1 if self.flexible else classic()

    def text(self) -> str | None:
        return None if (n := self.length(self.i16)) < 0 else self.take(n).decode()

    def blob(self) -> bytes | None:
        return None if (n := self.length(self.i32)) < 0 else self.take(n)

    def array(self, item: Callable[[], T]) -> list[T]:
        """A null array reads as an empty one."""
        return [item() for _ in range(self.length(self.i32))]

    def skip_tags(self) -> None:
        for _ in range(self.uvarint() if self.flexible else 0):
            self.uvarint()
            self.take(self.uvarint())

    def structs(self, item: Callable[[], T]) -> list[T]:
        def tagged() -> T:
            value = item()
            self.skip_tags()
            return value

        return self.array(tagged)

    def partitions(self, item: Callable[[], T], by_id: bool = False) -> list[T]:
        """Every partition's row of a topics-then-partitions response, flattened."""
        topics = self.structs(lambda: (self.uuid() if by_id else self.text(), self.structs(item)))
        return [row for _, rows in topics for row in rows]
