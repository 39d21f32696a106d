"""Clients that send too much, stall, never read, or are too many."""

import resource
from contextlib import ExitStack, closing

import pytest

from overload import pressure
from overload.capped import CONNECTION, DECOMPRESSION, capped_broker, executors
from overload.citizen import Citizen
from overload.crowd import encode, receive
from overload.lists import listings
from overload.pressure import connections, together
from polling import until
from wire.encoding import i32
from wire.errors import Error
from wire.fetch import FOREVER_MS, fetch
from wire.link import Link
from wire.metadata import metadata


@executors(2)
def test_a_hundred_producers_of_large_messages(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen, crowd = Citizen(broker.address), pressure.large_producers(broker.address, 100)
        with together(crowd):
            citizen.is_served_in_full()
        assert crowd.finished


@executors(1)
def test_senders_that_stall(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen = Citizen(broker.address)
        with together(*pressure.stalled_senders(broker.address, 10)):
            broker.until_contended()
            citizen.is_served_in_full()


@executors(1)
def test_consumers_that_never_read(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen = Citizen(broker.address)
        with together(*pressure.non_readers(broker.address, 8)):
            broker.until_contended()
            citizen.is_served_in_full()


def fill_up(address, links):
    """More than a few get in only if stalled ones have timed out meanwhile."""
    for _ in range(10_000):
        links.enter_context(closing(Link(address))).call(metadata([]))


@executors(1)
def test_ten_thousand_connections(tmp_path, executors):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    openings = [
        b"",
        encode(fetch("heavy", {3: 0}, wait_ms=FOREVER_MS, session=(0, 0))),
        encode(metadata(None)) * 3,
        i32(60_000) + bytes(100),
        i32(10_000_000),
    ]
    with capped_broker(tmp_path, executors, 10_000 * CONNECTION) as broker:
        citizen = Citizen(broker.address)
        with connections(broker.address, 9990, *openings) as peers:
            assert receive(peers[-3])
            citizen.is_served_in_full()
            with ExitStack() as more, pytest.raises(ConnectionError):
                fill_up(broker.address, more)
            citizen.is_served()


@executors(1)
def test_batches_that_inflate_enormously(tmp_path, executors):
    with capped_broker(tmp_path, executors, DECOMPRESSION) as broker:
        citizen, crowds = Citizen(broker.address), pressure.bombers(broker.address, 3)
        within = pressure.inflating_request("zstd-long", 63 // executors)
        crowds.append(pressure.producing(broker.address, 3, within, Error.NONE))
        with together(*crowds):
            citizen.is_served_in_full()
            until(lambda: all(crowd.finished for crowd in crowds), "an answer for every codec")


@executors(2)
def test_everything_at_once(tmp_path, executors):
    with capped_broker(tmp_path, executors, DECOMPRESSION + 1200 * CONNECTION) as broker:
        citizen, address = Citizen(broker.address), broker.address
        elections = listings("small", "citizens")["ElectLeaders"]
        crowds = [
            pressure.large_producers(address, 8),
            *pressure.stalled_senders(address, 2),
            *pressure.non_readers(address, 2),
            *pressure.bombers(address, 1),
            pressure.deaf(address, 3, elections.distinct(20_000)),
            pressure.stalling(address, 1, elections.repeated(1_000_000)),
        ]
        with connections(address, 1000, b"", i32(60_000)), together(*crowds):
            broker.until_contended()
            citizen.is_served_in_full()
