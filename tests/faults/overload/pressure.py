"""The kinds of client that press on a broker."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import zstandard

from overload.citizen import large_batch
from overload.crowd import Crowd, connect, encode, is_hung_up, receive
from polling import until
from wire.encoding import MIB, Reader, i32
from wire.errors import Error
from wire.fetch import FOREVER_MS, fetch
from wire.metadata import metadata
from wire.produce import produce, read_produced
from wire.records import COMPRESSORS, batch

FOREVER = FOREVER_MS / 1000
# Beyond the limit for a broker with one executor, and so for one with two.
BOMB_MEBIBYTES = 66


@contextmanager
def together(*crowds: Crowd) -> Iterator[None]:
    with ExitStack() as stack:
        for crowd in crowds:
            stack.enter_context(crowd)
        for crowd in crowds:
            until(crowd.is_assembled, "the crowd")
        yield


@cache
def large_request() -> bytes:
    return encode(produce("heavy", {1: large_batch()}))


def producing(address: str, size: int, request: bytes, outcome: Error) -> Crowd:
    def act(peer: socket.socket) -> None:
        peer.sendall(request)
        (row,) = read_produced(Reader(receive(peer)[4:], 7))
        assert row.error == outcome

    return Crowd(address, size, act)


def large_producers(address: str, size: int) -> Crowd:
    return producing(address, size, large_request(), Error.NONE)


def stalling(address: str, size: int, opening: bytes | memoryview, trickles: bool = False) -> Crowd:
    def act(peer: socket.socket) -> None:
        peer.sendall(opening)
        while not is_hung_up(peer, 0.1 if trickles else FOREVER):
            peer.send(b"\0")

    return Crowd(address, size, act)


def stalled_senders(address: str, scale: int) -> list[Crowd]:
    """They stop after a size, in a small frame, early in a large one, and just before its end."""
    large = memoryview(large_request())
    return [
        stalling(address, 10 * scale, i32(30 * MIB)),
        stalling(address, 15 * scale, i32(60_000) + bytes(50_000)),
        stalling(address, scale, large[:200_000]),
        stalling(address, scale, large[:200_000], trickles=True),
        stalling(address, scale, large[:-1]),
    ]


def deaf(address: str, size: int, requests: bytes) -> Crowd:
    """They ask until the broker stops listening, and never read."""

    def act(peer: socket.socket) -> None:
        peer.sendall(requests)
        # Only a write shows that the broker has closed.
        while not is_hung_up(peer, 0.2):
            peer.send(encode(metadata([])))

    return Crowd(address, size, act, narrow=True)


def non_readers(address: str, scale: int) -> list[Crowd]:
    """Of large answers, of small ones, and with a large request behind a fetch that never ends."""
    endless = encode(fetch("heavy", {3: 0}, wait_ms=FOREVER_MS))
    return [
        deaf(address, 3 * scale, encode(fetch("heavy", {0: 0})) * 20),
        deaf(address, 5 * scale, encode(metadata(None)) * 300),
        deaf(address, scale, endless + large_request()),
    ]


def _with_longest_history(data: bytes) -> bytes:
    parameters = zstandard.ZstdCompressionParameters(window_log=27, write_content_size=False)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return stream.compress(data) + stream.flush()


COMPRESSORS["zstd-long"] = (4, _with_longest_history)
CODECS = [name for name in COMPRESSORS if name != "none"]


@cache
def inflating_request(codec: str, mebibytes: int) -> bytes:
    return encode(produce("heavy", {2: batch([bytes(MIB)] * mebibytes, codec=codec)}))


def bombers(address: str, scale: int) -> list[Crowd]:
    requests = (inflating_request(codec, BOMB_MEBIBYTES) for codec in CODECS)
    return [producing(address, scale, request, Error.MESSAGE_TOO_LARGE) for request in requests]


@contextmanager
def connections(address: str, count: int, *openings: bytes) -> Iterator[list[socket.socket]]:
    """Each sends one of `openings`, and then neither sends nor reads."""
    with ExitStack() as stack:
        peers = []
        for number in range(count):
            peers.append(stack.enter_context(connect(address, narrow=True)))
            try:
                peers[-1].sendall(openings[number % len(openings)])
            except ConnectionError:
                continue
        yield peers
