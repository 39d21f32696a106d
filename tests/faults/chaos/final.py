"""What is left at the end: as a consumer reads it, and on each broker's disk."""

import json
import subprocess
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from chaos.clients import entry_of, settings
from chaos.history import Entry, Event, Failed, Log, Recalled
from chaos.rig import Node, Rig, program
from chaos.topics import TOPICS, id_of, split
from polling import DEADLINE_SECONDS


def read_logs(rig: Rig, places: list[str]) -> Iterator[Log]:
    """Leaves out a partition that cannot be read to its end."""
    own = {
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "check.crcs": True,
        "fetch.wait.max.ms": 20,
    }
    entries: dict[str, list[Entry]] = {place: [] for place in places}
    with closing(Consumer(settings(rig) | own)) as consumer:
        consumer.list_topics(timeout=DEADLINE_SECONDS)
        consumer.assign([TopicPartition(*split(place), OFFSET_BEGINNING) for place in places])
        deadline = time.monotonic() + DEADLINE_SECONDS
        while entries and time.monotonic() < deadline:
            message: Any = consumer.poll(0.1)
            if (
                message is None
                or (place := f"{message.topic()}/{message.partition()}") not in entries
            ):
                continue
            if not message.error():
                entries[place].append(entry_of(message))
                deadline = time.monotonic() + DEADLINE_SECONDS
            elif message.error().code() == KafkaError._PARTITION_EOF:
                found, end = entries.pop(place), message.offset()
                yield Log(place, None, found[0][0] if found else end, end, found)


def read_commits(rig: Rig, group: str) -> Iterator[Recalled]:
    wanted = [TopicPartition(*split(place)) for topic in TOPICS for place in topic.places]
    with closing(Consumer(settings(rig) | {"group.id": group})) as consumer:
        for row in consumer.committed(wanted, DEADLINE_SECONDS):
            assert not row.error, row.error
            yield Recalled(group, f"{row.topic}/{row.partition}", max(row.offset, -1))


def inspect(node: Node, *arguments: str) -> Iterator[Any]:
    command = [program("millrace"), "log", *arguments, str(node.data), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield from map(json.loads, process.stdout)


def read_disk(node: Node, places: list[str]) -> Iterator[Event]:
    """The stopped broker's replicas of `places`, and any damage."""
    for finding in inspect(node, "verify"):
        if finding.get("severity") == "damage":
            yield Failed(f"{node.name} has damage: {finding}")
    batches, records = dump(node, "--batches"), dump(node, "--records")
    for place in places:
        if place.startswith("__"):
            found = [(row["offset"], checksum(row)) for row in records[place]]
        else:
            found = [entry_in(row) for row in committed(batches[place], records[place])]
        start, end = (found[0][0], found[-1][0] + 1) if found else (0, 0)
        yield Log(place, node.name, start, end, found)


def dump(node: Node, what: str) -> dict[str, list[Any]]:
    rows = defaultdict(list)
    for row in inspect(node, "dump", what):
        rows[f"{row['topic']}/{row['partition']}"].append(row)
    return rows


def committed(batches: list[Any], records: list[Any]) -> list[Any]:
    """Goes by this replica's own markers, and not by the broker's list of aborted transactions."""
    by_offset = {row["offset"]: row for row in records}
    found: list[Any] = []
    unended: dict[int, list[Any]] = defaultdict(list)
    for batch in batches:
        rows = [by_offset[n] for n in range(batch["start"], batch["end"]) if n in by_offset]
        if not batch["transactional"]:
            found += rows
        elif not batch["control"]:
            unended[batch["producer"]["id"]] += rows
        else:
            ended = unended.pop(batch["producer"]["id"], [])
            found += ended if batch["marker"] and batch["marker"]["outcome"] == "commit" else []
    return sorted(found, key=lambda row: row["offset"])


def checksum(row: Any) -> int:
    return zlib.crc32(json.dumps([row["key"], row["value"]]).encode())


def entry_in(row: Any) -> Entry:
    header = next((header["value"] for header in row.get("headers") or []), None)
    return row["offset"], id_of(as_bytes(row["value"]), as_bytes(header))


def as_bytes(data: str | dict[str, str] | None) -> bytes | None:
    """The workload writes only text, so whatever else is there need not come out right."""
    return None if data is None else str(data).encode()
