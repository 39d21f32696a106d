"""Framing: requests out, and their responses back in order."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from polling import DEADLINE_SECONDS
from wire.encoding import Reader, Writer, i16, i32

T = TypeVar("T")

API_VERSIONS = 18


@dataclass(frozen=True)
class Request(Generic[T]):
    api: int
    writer: Writer
    fields: list[bytes]
    read_response: Callable[[Reader], T]


@dataclass(frozen=True)
class Pending(Generic[T]):
    request: Request[T]
    correlation: int


def frame(
    api: int, version: int, rest: bytes, correlation: int = 0, client: str | None = "compat"
) -> bytes:
    return Writer().blob(i16(api) + i16(version) + i32(correlation) + Writer().text(client) + rest)


class Connection:
    def __init__(self, address: str) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), timeout=DEADLINE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent = 0

    def close(self) -> None:
        self.socket.close()

    def send(self, request: Request[T], client: str | None = "compat") -> Pending[T]:
        self.sent += 1
        header_tags, body = request.writer.struct(), request.writer.struct(*request.fields)
        self.socket.sendall(
            frame(request.api, request.writer.version, header_tags + body, self.sent, client)
        )
        return Pending(request, self.sent)

    def receive(self, pending: Pending[T]) -> T:
        request = pending.request
        r = Reader(self.receive_frame(), request.writer.version, request.writer.flexible)
        assert r.i32() == pending.correlation, "responses are out of order"
        # This one response keeps the classic header, so that any client can read its error.
        if request.api != API_VERSIONS:
            r.skip_tags()
        response = request.read_response(r)
        r.skip_tags()
        assert r.left() == 0, "the response has bytes left over"
        return response

    def call(self, request: Request[T], client: str | None = "compat") -> T:
        return self.receive(self.send(request, client))

    def receive_frame(self) -> bytes:
        return self._exactly(int.from_bytes(self._exactly(4)))

    def is_closed(self) -> bool:
        """Waits for the broker to send a byte or to hang up."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionError:
            return True

    def _exactly(self, n: int) -> bytes:
        view = memoryview(data := bytearray(n))
        while view:
            if not (got := self.socket.recv_into(view)):
                raise ConnectionError("the broker closed the connection")
            view = view[got:]
        return bytes(data)
