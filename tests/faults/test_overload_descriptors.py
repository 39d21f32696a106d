"""Too few file descriptors, and stray callers on the internal ports."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from overload.capped import capped_broker, executors
from overload.citizen import Citizen
from overload.crowd import connect, is_hung_up
from overload.pressure import FOREVER, connections
from polling import until
from wire.encoding import MIB, i16, i32
from wire.fetch import fetch
from wire.link import Link
from wire.produce import produce
from wire.records import batch

PARTITIONS = 400


def hello(service):
    return b"MILLRACE" + bytes([service]) + i16(1) + i16(1)


STRAYS = [b"", b"MILL", b"GET / HTTP/1.1\r\n\r\n", hello(1), hello(2), hello(1) + i32(16_000)]


def write_everywhere(link, value):
    rows = link.call(produce("wide", dict.fromkeys(range(PARTITIONS), batch([value]))))
    assert {row.error for row in rows} == {0}


def read_everything(link):
    unread = dict.fromkeys(range(PARTITIONS), 0)
    while unread:
        for row in link.call(fetch("wide", unread, wait_ms=100)).partitions:
            assert row.error == 0
            if row.bases:
                del unread[row.partition]


@executors(2)
def test_a_low_limit_with_many_partitions_and_every_port_crowded(tmp_path, executors):
    with capped_broker(tmp_path, executors, open_files=400) as broker, ExitStack() as stack:
        with closing(Link(broker.address)) as link:
            assert link.create("wide", PARTITIONS).error == 0
            link.wait_for("wide", PARTITIONS)
            write_everywhere(link, b"cold")
        broker.stop()
        broker.start(executors)

        citizen = Citizen(broker.address)
        readers = [stack.enter_context(closing(Link(broker.address))) for _ in range(8)]
        until(lambda: all(reader.describe("wide") for reader in readers))
        crowd = stack.enter_context(connections(broker.address, 400, b""))
        assert is_hung_up(crowd[-1], FOREVER)
        for address in broker.internal_addresses():
            stack.enter_context(connections(address, 400, *STRAYS))
        with ThreadPoolExecutor(len(readers)) as pool:
            reads = pool.map(read_everything, readers)
            write_everywhere(citizen.link, b"warm")
            assert citizen.link.create("late", 20).error == 0
            list(reads)
        citizen.is_served()


@executors(1)
def test_with_no_descriptor_at_all_files_and_callers_wait(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen, pid, files = Citizen(broker.address), broker.process.pid, resource.RLIMIT_NOFILE
        assert citizen.link.create("unopened").error == 0
        citizen.link.wait_for("unopened")
        with closing(Link(broker.address)) as writer:
            writer.describe("unopened")
            usual = resource.prlimit(pid, files)
            resource.prlimit(pid, files, (3, usual[1]))
            with closing(Link(broker.address)) as late:
                pending = writer.send(produce("unopened", {0: batch([bytes(MIB)])}))
                until(lambda: broker.has_logged("waiting to open a file"))
                until(lambda: broker.has_logged("refusing connections"))
                # A busy machine can only make a thread that spins look better.
                began, used = time.monotonic(), broker.control_thread_seconds()
                time.sleep(1)
                assert broker.control_thread_seconds() - used < (time.monotonic() - began) / 2
                assert citizen.member.heartbeat() == 0

                resource.prlimit(pid, files, usual)
                assert writer.receive(pending)[0].outcome == (0, 0)
                assert late.end("unopened") == 1
        citizen.is_served_in_full()


@executors(1)
def test_strays_on_the_internal_ports_keep_nobody_out(tmp_path, executors):
    with capped_broker(tmp_path, executors) as broker:
        citizen = Citizen(broker.address)
        for address, service in zip(broker.internal_addresses(), (2, 1), strict=True):
            with connections(address, 900, *STRAYS), closing(connect(address)) as caller:
                caller.settimeout(FOREVER)
                caller.sendall(hello(service))
                assert caller.recv(8) == b"MILLRACE"
                caller.sendall(i32(4 * MIB))
                assert is_hung_up(caller, FOREVER)
                assert citizen.link.create(f"during-{service}").error == 0
                citizen.is_served()
        assert broker.has_logged(str(4 * MIB))
