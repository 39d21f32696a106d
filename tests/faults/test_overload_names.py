"""Requests that name too much, and state that clients can grow."""

from contextlib import closing, suppress
from itertools import count

from overload import pressure
from overload.capped import GROUPS, PRODUCERS, capped_broker, executors
from overload.citizen import Citizen
from overload.crowd import connect, encode, receive
from overload.lists import listings
from overload.pressure import connections, together
from wire.api_versions import api_versions
from wire.borrowed import request
from wire.errors import Error
from wire.group import Group
from wire.produce import produce
from wire.records import batch

# Heartbeat, SASL's two, ApiVersions, InitProducerId, AddOffsetsToTxn, EndTxn, DescribeAcls and
# DescribeCluster.
WITHOUT_LISTS = {12, 17, 18, 22, 25, 26, 29, 36, 60}


def answer(address, frame):
    """None if the broker closes the connection instead."""
    with closing(connect(address)) as peer, suppress(ConnectionError):
        peer.sendall(frame)
        return receive(peer)
    return None


@executors(1)
def test_every_list_is_refused_at_a_million_and_served_below_the_limit(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen, all_listings = Citizen(broker.address), listings("small", "citizens")
        served = set(citizen.link.call(api_versions()).ranges)
        assert {listing.api for listing in all_listings.values()} == served - WITHOUT_LISTS
        for refusals, (name, listing) in enumerate(all_listings.items(), 1):
            assert answer(broker.address, listing.repeated(1_000_000)) is None, name
            for frame in listing.distinct(5000), listing.repeated(5000):
                assert answer(broker.address, frame), name
            assert broker.log.read_text().count("a request names too much") == refusals, name
        # A long name is hashed or copied for each of its partitions.
        assert answer(broker.address, listings("x" * 32_000, "g")["Fetch"].distinct(5000)) is None
        citizen.is_served_in_full()


@executors(2)
def test_many_long_lists_whose_answers_nobody_reads(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen, all_listings = Citizen(broker.address), listings("small", "citizens")
        names = ["ElectLeaders", "OffsetFetch", "Fetch", "DescribeProducers"]
        frames = [all_listings[name].distinct(44_000 // executors) for name in names]
        with together(*(pressure.deaf(broker.address, 4, frame * 2) for frame in frames)):
            broker.until_contended()
            citizen.is_served_in_full()


@executors(2)
def test_groups_grow_to_their_bound_and_their_offsets_are_asked_for(tmp_path, executors):
    with capped_broker(tmp_path, executors, GROUPS) as broker:
        citizen = Citizen(broker.address)
        link, note = citizen.link, "n" * 4000
        assert link.create("wide", 250).error == 0
        own = Group(link, "citizens")
        assert citizen.member.commit(own, "small", 1) == 0

        rows = [{"partition_index": n, "committed_metadata": note} for n in range(250)]
        topics = [{"name": "wide", "partitions": rows}]
        for number in count():
            group = Group(link, f"hoarder-{number}")
            (only,) = link.ask("OffsetCommit", 9, group_id=group.name, topics=topics).topics
            if refusals := {row.error_code for row in only.partitions} - {0}:
                break
            assert number * len(rows) * len(note) < GROUPS
        assert refusals == {Error.INVALID_COMMIT_OFFSET_SIZE}
        assert citizen.member.commit(own, "small", 2) == 0

        groups = [{"group_id": f"hoarder-{n}", "topics": None} for n in range(2)]
        with connections(broker.address, 300, encode(request("OffsetFetch", 8, groups=groups))):
            citizen.is_served()
        assert Group(link, "hoarder-0").delete() == 0
        assert Group(link, "newcomer").commit("wide", 1, metadata=note) == 0


@executors(2)
def test_idempotent_producers_are_forgotten_at_their_bound(tmp_path, executors):
    with capped_broker(tmp_path, executors, PRODUCERS) as broker:
        citizen = Citizen(broker.address)
        link, partitions = citizen.link, 100
        assert link.create("wide", partitions).error == 0
        link.wait_for("wide", partitions)
        with closing(connect(broker.address)) as peer:
            for first in range(0, 1200, 100):
                for producer in range(first, first + 100):
                    data = batch([b""], producer=(producer, 0, 0))
                    peer.sendall(encode(produce("wide", dict.fromkeys(range(partitions), data))))
                for _ in range(100):
                    receive(peer)
        known = [row.producer_id for row in link.producers("wide").active_producers]
        assert 64 < len(known) < 1200
        assert known == list(range(1200 - len(known), 1200))
        assert link.produce("wide", data).outcome == (0, 1199)
        assert broker.has_logged("idempotent producers")
        citizen.is_served()
