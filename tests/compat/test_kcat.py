"""kcat, as typed in a shell."""

import json
import os

import pytest

from clients.kcat import kcat, read, write
from polling import until
from wire.encoding import MIB
from wire.records import CODECS, batch, now_ms

VALUES = [b"value-%06d " % n * 8 for n in range(500)]
LINES = b"\n".join(VALUES) + b"\n"


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(address, link, topic, codec):
    write(address, topic, LINES, "-z", codec, "-X", "linger.ms=200")
    assert read(address, topic) == LINES
    assert CODECS[codec] in {b.codec for b in link.stored(topic)}


@pytest.mark.parametrize("acks", ["0", "1", "all"])
def test_acks(address, link, topic, acks):
    write(address, topic, LINES, "-X", f"acks={acks}")
    until(lambda: link.end(topic) == len(VALUES))
    assert link.values(topic) == VALUES


def test_idempotence(address, link, topic):
    write(address, topic, LINES, "-X", "enable.idempotence=true", "-X", "batch.num.messages=10")
    assert link.values(topic) == VALUES
    assert min(b.producer[0] for b in link.stored(topic)) >= 0


def test_keys_headers_and_null_values(address, topic):
    write(address, topic, b"a:1\nb:\n", "-K:", "-Z", "-H", "trace=1", "-H", "trace=2")
    rows = map(json.loads, read(address, topic, "-J").splitlines())
    headers = ["trace", "1", "trace", "2"]
    assert [(r["key"], r["payload"], r["headers"]) for r in rows] == [
        ("a", "1", headers),
        ("b", None, headers),
    ]


def test_both_timestamp_types(address, link, topic, append_time_topic):
    for target, kind in [(topic, "create"), (append_time_topic, "logappend")]:
        write(address, target, b"x\n")
        row = json.loads(read(address, target, "-J"))
        assert (row["tstype"], row["ts"]) == (kind, link.stored(target)[0].max_time)


def test_offsets_by_time_and_from_the_end(address, link, topic):
    t = now_ms()
    link.produce(topic, batch([b"a", b"b", b"c"], times=[t, t + 10, t + 20]))
    offsets = [kcat(address, "-Q", "-t", f"{topic}:0:{at}").split()[-1] for at in (-2, -1, t + 5)]
    assert offsets == [b"0", b"3", b"1"]
    assert read(address, topic, "-o", f"s@{t + 5}") == b"b\nc\n"
    assert read(address, topic, "-o", "-1") == b"c\n"


def test_listing(address, new_topic):
    topic = new_topic(3)
    listing = json.loads(kcat(address, "-L", "-J"))
    assert len(listing["brokers"]) == 1
    assert [len(t["partitions"]) for t in listing["topics"] if t["topic"] == topic] == [3]


def test_writing_to_a_topic_creates_it(address, name):
    write(address, name, b"hello\n")
    assert read(address, name) == b"hello\n"


def test_a_10_mib_message(address, topic, tmp_path):
    file, value = tmp_path / "message", os.urandom(10 * MIB)
    file.write_bytes(value)
    write(address, topic, b"", "-X", f"message.max.bytes={11 * MIB}", str(file))
    assert read(address, topic, "-f", "%s") == value
