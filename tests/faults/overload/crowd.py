"""Many clients that do the same thing over and over, and come back whenever they are closed."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from wire.connection import Request, frame


def encode(request: Request[Any]) -> bytes:
    w = request.writer
    return frame(request.api, w.version, w.struct() + w.struct(*request.fields))


def connect(address: str, narrow: bool = False) -> socket.socket:
    """A narrow connection has the packets of a real network, so its kernel buffers fill sooner."""
    peer = socket.socket()
    if narrow:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    try:
        peer.connect(("127.0.0.1", int(address.rsplit(":", 1)[1])))
    except OSError:
        peer.close()
        raise
    return peer


def is_hung_up(peer: socket.socket, seconds: float) -> bool:
    """Waits without reading. The end of the stream is not seen behind a full buffer."""
    events = select.poll()
    events.register(peer, select.POLLRDHUP)
    return bool(events.poll(seconds * 1000))


def receive(peer: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        if len(data := peer.recv(count, socket.MSG_WAITALL)) < count:
            raise ConnectionError("the broker closed the connection")
        return data

    return exactly(int.from_bytes(exactly(4)))


class Crowd:
    """`act` runs on a new connection each time, for as long as the crowd is entered."""

    def __init__(
        self, address: str, size: int, act: Callable[[socket.socket], None], narrow: bool = False
    ) -> None:
        self.address, self.act, self.narrow = address, act, narrow
        self.finished = 0
        self._ending, self._lock = threading.Event(), threading.Lock()
        self._open: set[socket.socket] = set()
        self._faults: list[Exception] = []
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(size)]

    def _run(self) -> None:
        while not self._ending.wait(0.05):
            try:
                with connect(self.address, self.narrow) as peer:
                    self._visit(peer)
            except OSError:
                pass
            except Exception as fault:
                self._faults.append(fault)
                return

    def _visit(self, peer: socket.socket) -> None:
        with self._lock:
            if self._ending.is_set():
                return
            self._open.add(peer)
        try:
            self.act(peer)
            with self._lock:
                self.finished += 1
        finally:
            with self._lock:
                self._open.remove(peer)

    def is_assembled(self) -> bool:
        return len(self._open) + self.finished >= len(self._threads)

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._ending.set()
            for peer in self._open:
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        if self._faults:
            raise self._faults[0]
