"""Millrace's own producer, as `millrace produce`, places keys where librdkafka does."""

import json
import random
import subprocess
from base64 import b64encode

import pytest
from confluent_kafka import Producer

from polling import DEADLINE_SECONDS


@pytest.mark.parametrize("partitions", [7, 64])
@pytest.mark.parametrize("executors", ["one-core"], indirect=True)
def test_keys_go_where_librdkafkas_murmur2_sends_them(program, address, new_topic, partitions):
    topic = new_topic(partitions)
    source = random.Random(partitions)
    keys = [source.randbytes(length) for length in [*range(40), 1000] for _ in range(25)]

    expected = {}
    producer = Producer({"bootstrap.servers": address, "partitioner": "murmur2_random"})
    producer.list_topics(topic, DEADLINE_SECONDS)
    for number, key in enumerate(keys):
        producer.produce(
            topic,
            str(number),
            key,
            on_delivery=lambda _, it: expected.update({it.value().decode(): it.partition()}),
        )
    assert producer.flush(DEADLINE_SECONDS) == 0

    def millrace(*words, lines=()):
        command = [program, "--brokers", address, *words, "--json"]
        text = "\n".join(map(json.dumps, lines))
        return subprocess.check_output(command, input=text, text=True, timeout=DEADLINE_SECONDS)

    own = new_topic(partitions)
    records = [
        {"key": {"base64": b64encode(key).decode()}, "value": str(number)}
        for number, key in enumerate(keys)
    ]
    millrace("produce", own, lines=records)
    found = map(json.loads, millrace("consume", own).rstrip("\n").split("\n"))
    assert {record["value"]: record["partition"] for record in found} == expected
    assert len(expected) == len(keys)
    assert len(set(expected.values())) == partitions
