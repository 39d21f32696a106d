"""Connections: order, partial frames and malformed frames."""

import pytest

from wire.api_versions import api_versions
from wire.connection import frame
from wire.encoding import i8, i16, i32
from wire.fetch import FOREVER_MS, fetch
from wire.metadata import metadata
from wire.produce import produce
from wire.records import batch

MALFORMED = {
    "negative-size": i32(-5),
    "empty": i32(0),
    "2GiB": i32(0x7FFFFFFF),
    "over-100MiB": i32((100 << 20) + 1),
    "one-byte": i32(1) + b"\0",
    "http": b"GET / HTTP/1.1\r\n\r\n",
    "unknown-api": frame(999, 0, b""),
    "unknown-version": frame(3, 99, b"\0\0\0\0\0"),
    "huge-array": frame(3, 7, i32(0x7FFFFFFF) + i8(0)),
    "huge-compact-array": frame(3, 12, b"\0\xff\xff\xff\xff\x07"),
    "endless-varint": frame(3, 12, b"\0" + b"\xff" * 20),
    "short-string": frame(3, 7, i32(1) + i16(500) + b"short"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_frame_closes_only_its_connection(link, other_link, topic, case):
    other_link.socket.sendall(MALFORMED[case])
    assert other_link.is_closed()
    assert link.produce(topic, batch([b"x"])).error == 0


def test_a_frame_may_arrive_a_byte_at_a_time(link, other_link):
    for byte in frame(18, 0, b"", correlation=7):
        link.socket.sendall(bytes([byte]))
        assert other_link.call(api_versions()).error == 0
    assert link.receive_frame().startswith(i32(7) + i16(0))


def test_pipelined_produces_keep_their_order(link, new_topic):
    topic = new_topic(4)
    sent = [link.send(produce(topic, {n % 4: batch([b"%d" % n])})) for n in range(200)]
    assert [link.receive(pending)[0].offset for pending in sent] == [n // 4 for n in range(200)]
    assert link.values(topic, 1) == [b"%d" % n for n in range(1, 200, 4)]


def test_a_quick_answer_does_not_overtake_a_waiting_one(link, other_link, topic):
    waiting = link.send(fetch(topic, {0: 0}, wait_ms=FOREVER_MS))
    quick = link.send(metadata([topic]))
    other_link.produce(topic, batch([b"x"]))
    assert link.receive(waiting).bases == {0: [0]}
    assert link.receive(quick).topics[0].name == topic


def test_a_client_may_leave_while_its_fetch_waits(link, other_link, topic):
    other_link.send(fetch(topic, {0: 0}, wait_ms=FOREVER_MS))
    other_link.close()
    assert link.produce(topic, batch([b"x"])).outcome == (0, 0)
    assert link.values(topic) == [b"x"]
