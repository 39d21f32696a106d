"""Client libraries, producing and reading without a group."""

import os

import pytest

from clients import aio, confluent, kafka_python, kafkajs
from clients.message import Message, Options
from polling import until
from wire.encoding import MIB
from wire.records import CODECS, batch, now_ms

READERS = {"confluent": confluent, "kafka-python": kafka_python, "aiokafka": aio}
CLIENTS = READERS | {"kafkajs": kafkajs}
T = now_ms() - 600_000

every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
every_reader = pytest.mark.parametrize("client", READERS.values(), ids=READERS)


def numbered(count, partition=0):
    return [
        Message(b"value-%06d " % n * 8, b"key-%d" % n, time=T + n, partition=partition)
        for n in range(count)
    ]


def read_back(client, address, topic, count):
    reader = confluent if client is kafkajs else client
    return reader.consume(address, topic, count, {0: 0})


@pytest.mark.parametrize(
    ("client", "codec"),
    [
        pytest.param(client, codec, id=f"{name}-{codec}")
        for name, client in CLIENTS.items()
        for codec in [None, *client.CODECS]
    ],
)
def test_codecs(address, link, topic, client, codec):
    messages = numbered(500)
    assert client.produce(address, topic, messages, Options(codec=codec)) == list(range(500))
    assert [r.message for r in read_back(client, address, topic, 500)] == messages
    assert CODECS[codec or "none"] in {b.codec for b in link.stored(topic)}


@every_client
def test_keys_headers_nulls_and_create_times(address, topic, client):
    messages = [
        Message(b"no key", time=T + 5),
        Message(None, b"tombstone", time=T),
        Message(b"", b"", time=T + 9),
        Message(bytes(range(256)), b"\0\xff", [("trace", b"1"), ("trace", b"2"), ("é", b"\0")], T),
    ]
    client.produce(address, topic, messages, Options())
    received = read_back(client, address, topic, 4)
    assert [r.message for r in received] == messages
    assert [(r.offset, r.log_append_time) for r in received] == [(n, False) for n in range(4)]


@every_client
def test_log_append_time(address, link, append_time_topic, client):
    client.produce(address, append_time_topic, numbered(3), Options(codec="gzip"))
    stamps = [b.max_time for b in link.stored(append_time_topic) for _ in range(b.count)]
    received = read_back(client, address, append_time_topic, 3)
    assert [(r.message.time, r.log_append_time) for r in received] == [(t, True) for t in stamps]
    assert min(stamps) > T + 3


@every_client
@pytest.mark.parametrize("acks", [0, 1, -1])
def test_acks(address, link, topic, client, acks):
    messages = numbered(200)
    offsets = client.produce(address, topic, messages, Options(acks=acks, idempotent=False))
    assert acks == 0 or offsets == list(range(200))
    until(lambda: link.end(topic) == 200)
    assert link.values(topic) == [m.value for m in messages]


@every_client
def test_an_idempotent_producer_over_many_partitions(address, link, new_topic, client):
    topic, messages = new_topic(6), numbered(3000, partition=None)
    client.produce(address, topic, messages, Options(idempotent=True))
    reader = confluent if client is kafkajs else client
    received = reader.consume(address, topic, 3000, dict.fromkeys(range(6), 0))
    assert sorted(r.message.value for r in received) == [m.value for m in messages]
    for partition in range(6):
        values = [r.message.value for r in received if r.message.partition == partition]
        assert values == sorted(values)
        assert min(b.producer[0] for b in link.stored(topic, partition)) >= 0


@every_client
def test_writing_to_a_topic_creates_it(address, link, name, client):
    assert client.produce(address, name, [Message(b"hello")], Options()) == [0]
    assert link.values(name) == [b"hello"]


@every_client
def test_a_10_mib_message(address, topic, client):
    """Only producers need a setting: a fetch always returns at least one batch."""
    message = Message(os.urandom(10 * MIB), time=T)
    options = Options(settings=client.LARGE_MESSAGE_SETTINGS)
    assert client.produce(address, topic, [message], options) == [0]
    assert read_back(client, address, topic, 1)[0].message == message


@every_reader
def test_reading_from_the_middle_of_a_batch(address, link, topic, client):
    link.produce(topic, batch([b"a", b"b", b"c"], codec="xerial"))
    received = client.consume(address, topic, 2, {0: 1})
    assert [(r.offset, r.message.value) for r in received] == [(1, b"b"), (2, b"c")]


@every_reader
def test_watermarks_and_offsets_for_times(address, link, topic, client):
    link.produce(topic, batch([b"a", b"b", b"c"], times=[T, T + 10, T + 20]))
    assert client.watermarks(address, topic) == (0, 3)
    assert client.offset_for_time(address, topic, [1, T + 5, T + 20, T + 21]) == [0, 1, 2, None]


@every_reader
def test_creating_and_deleting_a_topic(address, link, name, client):
    client.create_topic(address, name, 3)
    assert len(until(lambda: link.describe(name).partitions)) == 3
    client.delete_topic(address, name)
    link.wait_until_gone(name)
