"""A full disk refuses writes and nothing else, whoever filled it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from broker_process import Broker, Program
from filling import (
    BEGINS,
    ENDS,
    Hog,
    count_lines,
    place_on,
    produce_until_refused,
    produce_when_possible,
)
from polling import DEADLINE_SECONDS, until
from volume import FILE_SYSTEMS
from wire.encoding import MIB
from wire.errors import Error
from wire.group import Group
from wire.link import Link
from wire.produce import produce
from wire.records import batch

FULL = Error.KAFKA_STORAGE_ERROR
each_file_system = pytest.mark.parametrize("file_system", FILE_SYSTEMS)


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack


class Site:
    """A standalone broker on a volume, with a client and another program."""

    def __init__(self, volume, directory, cores=2):
        self.volume, self.hog = volume, Hog(volume.path)
        self.broker = Broker(place_on(volume.path, directory / "broker"), cores)
        self.link = Link(self.broker.address)

    def create(self, topic, partitions=1, **settings):
        assert self.link.create(topic, partitions, settings=settings).error == 0
        self.link.wait_for(topic, partitions)

    def alter(self, topic, name, value):
        configs = [{"name": name, "config_operation": 0, "value": value}]
        resources = [{"resource_type": 2, "resource_name": topic, "configs": configs}]
        (row,) = self.link.ask("IncrementalAlterConfigs", 1, resources=resources).responses
        return row.error_code

    def fill(self, topic, partitions=1, size=MIB // 2):
        return produce_until_refused(self.broker.address, topic, partitions, size)

    def start(self, cores=2):
        self.link.close()
        self.broker.start(cores)
        self.link = Link(self.broker.address)

    def until_refused(self, topic):
        until(lambda: count_lines(self.broker, BEGINS) > count_lines(self.broker, ENDS), "refusal")
        assert self.link.produce(topic, batch([b"refused"])).error == FULL

    def close(self):
        self.link.close()
        status = self.broker.process.poll()
        self.broker.kill()
        assert status is None, self.broker.log_tail()


@pytest.fixture
def new_site(new_volume, tmp_path, running):
    def start(file_system, mebibytes=320, cores=2):
        site = Site(new_volume(file_system, mebibytes), tmp_path, cores)
        return running.enter_context(closing(site))

    return start


def reserved_bytes(program):
    return (program.data / "reserve" / "blocks").stat().st_size


@each_file_system
def test_records_take_most_of_a_volume(new_site, file_system):
    mebibytes = int(os.environ.get("MILLRACE_VOLUME_MIB", 320))
    site = new_site(file_system, mebibytes, cores=4)
    free = site.volume.free_bytes() + reserved_bytes(site.broker)
    site.create("bulk", 8)
    counts = site.fill("bulk", 8)
    held = sum(counts) * MIB // 2
    print(f"{file_system}: {held / 1e6:.0f} MB of records on {mebibytes} MiB")
    assert held > 0.75 * free
    assert site.volume.free_bytes() > 4 * MIB

    site.broker.kill()
    site.start(cores=1)
    assert [site.link.end("bulk", p) for p in range(8)] == counts


@each_file_system
def test_all_but_producing_goes_on_and_each_way_of_deleting_ends_it(new_site, file_system):
    site = new_site(file_system)
    link = site.link
    ways = {
        "trimmed": lambda topic: link.delete_records(topic, -1)[0],
        "expired": lambda topic: site.alter(topic, "retention.ms", "1"),
        "deleted": lambda topic: link.delete(topic).error,
    }
    for topic in ("probe", *ways):
        site.create(topic)
    site.hog.take_bytes(leaving=50 * MIB)
    for episode, (topic, delete) in enumerate(ways.items(), 1):
        (count,) = site.fill(topic)
        assert count * MIB // 2 > 20 * MIB, "all of it is in the active segment"
        site.until_refused("probe")
        assert link.end(topic) == count
        assert link.fetch(topic, 0).bases[0] == 0
        # The first group of all comes only now, and brings the offsets topic into being.
        until(lambda: link.create("new", validate_only=True).error, "the observer to hear of it")
        assert Group(link, "readers").commit(topic, count) == 0
        assert delete(topic) == 0
        assert produce_when_possible(link, "probe", b"taken").offset == episode - 1
        assert [count_lines(site.broker, line) for line in (BEGINS, ENDS)] == [episode] * 2


def test_a_refusal_says_why_and_keeps_an_idempotent_producer_in_order(new_site):
    site = new_site("ext4")
    link = site.link
    site.create("events")
    old, new = link.new_producer(), link.new_producer()

    def send(producer, sequence):
        data = batch([b"x"], producer=(producer.id, producer.epoch, sequence))
        return link.produce("events", data).outcome

    assert send(old, 0) == (0, 0)
    site.hog.take_bytes()
    site.until_refused("events")
    assert send(old, 0) == (0, 0), "a duplicate needs no space"
    assert [send(old, 1), send(old, 2), send(new, 0)] == [(FULL, -1)] * 3
    assert "disk is full" in link.produce("events", batch([b"x"]), version=9).message

    site.hog.leave()
    until(lambda: send(old, 1) == (0, 1), "writes to resume")
    # The code depends on how long ago the last refusal was.
    assert send(new, 1)[0] in (Error.NOT_ENOUGH_REPLICAS, Error.OUT_OF_ORDER_SEQUENCE_NUMBER)
    assert [send(new, 0), send(new, 1)] == [(0, 2), (0, 3)]


@pytest.mark.parametrize(
    ("file_system", "resource"), [("ext4", "bytes"), ("xfs", "bytes"), ("ext4", "inodes")]
)
def test_another_program_takes_everything(new_site, file_system, resource):
    """First while the broker runs, and again after each way of stopping it."""
    site = new_site(file_system, 320 if resource == "bytes" else 128)
    take = site.hog.take_bytes if resource == "bytes" else site.hog.take_inodes
    site.create("small", 20)
    site.create("bulk", **{"segment.bytes": str(MIB)})
    for _ in range(30):
        assert site.link.produce("bulk", batch([bytes(MIB * 3 // 4)])).error == 0
    Group(site.link, "readers")
    # The broker owes the disk these records, and their logs' files. Large records soon get
    # checkpoints, which would make those files before any inodes are reserved for them.
    values = [os.urandom(30_000 if resource == "bytes" else 100) for _ in range(5)]
    for value in values:
        rows = site.link.call(produce("small", dict.fromkeys(range(20), batch([value]))))
        assert not any(row.error for row in rows)
    if resource == "inodes":
        until(lambda: (site.broker.data / "reserve" / "90").exists(), "inodes to be reserved")

    def check(offset):
        site.until_refused("small")
        assert all(site.link.values("small", p) == values for p in range(20))
        assert Group(site.link, "readers").commit("small", offset) == 0

    take()
    check(1)
    for offset, stop in enumerate([site.broker.kill, site.broker.stop], 1):
        stop()
        take()
        site.start(cores=offset + 2)
        assert Group(site.link, "readers").committed("small")[0] == offset
        take()
        check(offset + 1)

    take()
    assert site.link.delete_records("bulk", 2) == (0, 2)
    assert site.link.delete("bulk").error == 0
    if resource == "bytes":
        until(lambda: reserved_bytes(site.broker) >= 13 * MIB, "the reserve to be retaken")
    site.hog.leave()
    assert produce_when_possible(site.link, "small", b"next").offset == len(values)


def stall(site, topics):
    """Leaves each topic with a checkpoint that waits for space, and with b"kept" in the journal."""
    for topic in topics:
        for value in (bytes(100_000), b"kept"):
            assert site.link.produce(topic, batch([value])).error == 0

    def take_the_reserve():
        shutil.rmtree(site.broker.data / "reserve", ignore_errors=True)
        site.hog.take_bytes()
        # The broker may have made the directory again, and found no room for the file.
        blocks = site.broker.data / "reserve" / "blocks"
        return not blocks.exists() or not reserved_bytes(site.broker)

    until(take_the_reserve, "the reserve to go")
    for topic in topics:
        rows = [{"name": topic, "partitions": [{"partition_index": 0, "offset": 1}]}]
        assert site.link.ask("DeleteRecords", 2, topics=rows, timeout_ms=200).topics
    until(lambda: count_lines(site.broker, "its reserve is spent"), "a write to wait")


@each_file_system
def test_writes_wait_when_the_reserve_is_gone_too_and_deletion_frees_them(new_site, file_system):
    site = new_site(file_system, cores=1)
    link = site.link
    for topic in ("doomed", "other"):
        site.create(topic)
    for _ in range(80):
        assert link.produce("doomed", batch([bytes(MIB // 2)])).error == 0
    stall(site, ["doomed", "other"])
    site.until_refused("other")
    assert link.fetch("doomed", 2).bases[0] == 2
    assert link.delete("doomed").error == 0
    assert produce_when_possible(link, "other", b"next").offset == 2
    assert link.values("other") == [b"kept", b"next"]


def test_a_stop_does_not_wait_for_space_and_a_start_does(new_site):
    site = new_site("ext4", 64, cores=1)
    site.create("events")
    stall(site, ["events"])
    site.broker.process.terminate()
    site.broker.process.communicate(timeout=DEADLINE_SECONDS)
    assert site.broker.process.returncode == 1

    site.hog.take_bytes()
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(site.start)
        until(lambda: count_lines(site.broker, "its reserve is spent") == 2, "the replay to wait")
        site.hog.leave()
        starting.result()
    assert site.link.values("events")[-1] == b"kept"


def test_small_records_in_many_partitions_stop_short_of_the_last_inode(new_site):
    site = new_site("ext4", 64)
    site.create("wide", 200)
    # A start measures the disk. A running broker might go by what it saw 100 ms ago.
    site.broker.stop()
    site.hog.take_inodes(leaving=500)
    site.start()
    site.link.wait_for("wide", 200)
    counts = site.fill("wide", 200, size=10)
    assert 20 < sum(counts) < 125
    site.broker.stop()
    assert os.statvfs(site.volume.path).f_favail > 0
    site.start()
    assert [site.link.end("wide", p) for p in range(200)] == counts


def test_compaction_runs_where_producers_are_refused(new_site):
    site = new_site("ext4")
    site.hog.take_bytes(leaving=40 * MIB)
    settings = {"cleanup.policy": "compact", "segment.bytes": str(4 * MIB)}
    site.create("table", **settings, **{"min.compaction.lag.ms": "3600000"})
    data = batch([bytes(MIB // 2)], key=b"same")
    until(lambda: site.link.produce("table", data).error == FULL, "the disk to fill")
    assert site.alter("table", "min.compaction.lag.ms", "0") == 0
    until(lambda: site.link.produce("table", data).error == 0, "writes to resume")


def start_observer(directory, running):
    observer = Program(directory)
    program = Path(os.environ["MILLRACE_BROKER"]).with_name("observer")

    def run(address):
        return observer.run([str(program), "--listen", address], r"Observer is listening on (\S+)")

    address = run("localhost:0")
    running.callback(observer.kill)
    return observer, address, run


def start_broker(directory, node, observers, running):
    broker = Broker(directory, 1, "--broker-id", str(node), "--observers", observers)
    running.callback(broker.kill)
    return broker


@each_file_system
def test_an_observer_goes_on_and_restarts_on_a_full_disk(
    new_volume, tmp_path, running, file_system
):
    volume = new_volume(file_system, 320)
    hog = Hog(volume.path)
    observer, address, run = start_observer(place_on(volume.path, tmp_path / "observer"), running)
    broker = start_broker(tmp_path / "broker", 1, address, running)
    link = running.enter_context(closing(Link(broker.address)))
    whole, names = reserved_bytes(observer), [f"{n}-{'x' * 200}" for n in range(60)]
    hog.take_bytes()
    assert all(link.create(name).error == 0 for name in names)
    assert reserved_bytes(observer) < whole

    observer.kill()
    hog.take_bytes()
    run(address)
    until(lambda: link.create(names[0]).error == Error.TOPIC_ALREADY_EXISTS, "the observer")
    assert all(link.delete(name).error == 0 for name in names)
    hog.leave()
    fresh = (f"later-{n}" for n in range(10_000))
    until(lambda: link.create(next(fresh)) and reserved_bytes(observer) == whole, "a new reserve")


def test_a_full_follower_leaves_the_in_sync_set_deletes_and_returns(new_volume, tmp_path, running):
    volume = new_volume("xfs", 320)
    Hog(volume.path).take_bytes(leaving=50 * MIB)
    _, address, _ = start_observer(tmp_path / "observer", running)
    directories = [tmp_path / "1", tmp_path / "2", place_on(volume.path, tmp_path / "3")]
    brokers = [start_broker(path, n, address, running) for n, path in enumerate(directories, 1)]
    links = [running.enter_context(closing(Link(broker.address))) for broker in brokers]
    for topic in ("busy", "idle"):
        layout = {"partitions": -1, "replicas": -1, "assignments": [(0, [1, 2, 3])]}
        until(lambda t=topic, layout=layout: links[0].create(t, **layout).error == 0, topic)

    def partition(topic):
        rows = links[0].describe(topic).partitions
        return rows[0] if rows else None

    def leader(topic):
        return links[until(lambda: (p := partition(topic)) and p.leader > 0 and p).leader - 1]

    def in_sync(topic):
        return sorted(until(lambda: partition(topic)).isr)

    def send(topic, size):
        until(lambda: leader(topic).produce(topic, batch([bytes(size)])).error == 0, "an answer")

    send("idle", 10)
    for _ in range(100):
        send("busy", MIB // 2)
    until(lambda: in_sync("busy") == [1, 2], "the follower to leave")
    assert count_lines(brokers[2], BEGINS) == 1
    assert volume.free_bytes() > 4 * MIB

    # The shared link is not held up: the follower stays in this set, and hears of deletions.
    assert leader("idle").delete_records("idle", 1) == (0, 1)
    until(lambda: in_sync("idle") == [1, 2, 3], "the idle partition to be whole")

    end = leader("busy").end("busy")
    assert leader("busy").delete_records("busy", end - 2) == (0, end - 2)
    assert leader("busy").delete_records("busy", end) == (0, end)
    send("busy", 10)
    until(lambda: in_sync("busy") == [1, 2, 3], "the follower to return")
    assert count_lines(brokers[2], ENDS) == 1
    assert all(broker.process.poll() is None for broker in brokers)
