"""A connection with short forms for requests about one topic or partition."""

from typing import Any
from uuid import UUID

from polling import until
from wire.borrowed import request
from wire.connection import Connection
from wire.create_topics import Created, NewTopic, create_topics
from wire.delete_topics import Deleted, delete_topics, named
from wire.encoding import Topic
from wire.errors import Error
from wire.fetch import FetchedPartition, fetch
from wire.find_coordinator import GROUP, find_coordinator
from wire.init_producer_id import Producer, init_producer_id
from wire.list_offsets import EARLIEST, LATEST, Listed, list_offsets
from wire.metadata import Described, metadata
from wire.produce import Produced, produce
from wire.records import Batch, Record


class Link(Connection):
    def ask(self, api: str, version: int, **fields: Any) -> Any:
        return self.call(request(api, version, **fields))

    def coordinator(self, key: str, kind: int = GROUP) -> int | None:
        answer = self.call(find_coordinator(key, kind, version=6))
        return None if answer.error else answer.node

    def grow(self, topic: str, count: int, version: int = 3, **fields: Any) -> Any:
        rows = [{"name": topic, "count": count, "assignments": fields.pop("assignments", None)}]
        answer = self.ask("CreatePartitions", version, topics=rows, timeout_ms=30_000, **fields)
        (row,) = answer.results
        return row

    def create(
        self, name: str, *shape: Any, validate_only: bool = False, **options: Any
    ) -> Created:
        topic = NewTopic(name, *shape, **options)
        (row,) = self.call(create_topics([topic], validate_only=validate_only))
        return row

    def delete(self, name: str) -> Deleted:
        (row,) = self.call(delete_topics([named(name)]))
        return row

    def delete_records(
        self, topic: str, offset: int, partition: int = 0, version: int = 2
    ) -> tuple[int, int]:
        """The error and the new start."""
        topics = [{"name": topic, "partitions": [{"partition_index": partition, "offset": offset}]}]
        (only,) = self.ask("DeleteRecords", version, topics=topics, timeout_ms=30_000).topics
        (row,) = only.partitions
        return row.error_code, row.low_watermark

    def producers(self, topic: str, partition: int = 0) -> Any:
        topics = [{"name": topic, "partition_indexes": [partition]}]
        (only,) = self.ask("DescribeProducers", 0, topics=topics).topics
        (row,) = only.partitions
        return row

    def describe(self, topic: Topic, **options: Any) -> Described:
        (row,) = self.call(metadata([topic], **options)).topics
        return row

    def produce(
        self, topic: Topic, data: bytes | None, partition: int = 0, **options: Any
    ) -> Produced:
        (row,) = self.call(produce(topic, {partition: data}, **options))
        return row

    def fetch(
        self, topic: Topic, offset: int, partition: int = 0, **options: Any
    ) -> FetchedPartition:
        (row,) = self.call(fetch(topic, {partition: offset}, **options)).partitions
        return row

    def offset(self, topic: str, when: int = LATEST, partition: int = 0, **options: Any) -> Listed:
        (row,) = self.call(list_offsets(topic, [(partition, when)], **options))
        return row

    def end(self, topic: str, partition: int = 0) -> int:
        row = self.offset(topic, LATEST, partition)
        assert row.error == 0
        return row.offset

    def stable(self, topic: str, partition: int = 0) -> int:
        row = self.offset(topic, LATEST, partition, committed=True)
        assert row.error == 0
        return row.offset

    def start(self, topic: str, partition: int = 0) -> int:
        row = self.offset(topic, EARLIEST, partition)
        assert row.error == 0
        return row.offset

    def topic_id(self, name: str) -> UUID:
        topic_id = self.describe(name).id
        assert topic_id
        return topic_id

    def leader_epoch(self, topic: str) -> int | None:
        return self.describe(topic).partitions[0].epoch

    def new_producer(self) -> Producer:
        """Retries, since Kafka is not ready until it has been given a block of ids."""
        return until(lambda: None if (p := self.call(init_producer_id())).error else p, "an id")

    def wait_for(self, topic: str, partitions: int = 1) -> None:
        """Kafka answers CreateTopics before the new partitions have leaders."""
        request = list_offsets(topic, [(p, LATEST) for p in range(partitions)])
        until(lambda: not any(row.error for row in self.call(request)), f"{topic} to be ready")

    def wait_until_gone(self, topic: str) -> None:
        gone = Error.UNKNOWN_TOPIC_OR_PARTITION
        until(lambda: self.describe(topic).error == gone, f"{topic} to go")

    def stored(self, topic: str, partition: int = 0) -> list[Batch]:
        at, end = self.start(topic, partition), self.end(topic, partition)
        found: list[Batch] = []
        while at < end:
            more = self.fetch(topic, at, partition).batches
            assert more, f"nothing was returned at {at}, below the end {end}"
            found += more
            at = more[-1].last + 1
        return found

    def records(self, topic: str, partition: int = 0) -> list[Record]:
        return [record for batch in self.stored(topic, partition) for record in batch.records()]

    def values(self, topic: str, partition: int = 0) -> list[bytes | None]:
        return [record.value for record in self.records(topic, partition)]

    def committed(self, topic: str, partition: int = 0, **options: Any) -> dict[int, bytes | None]:
        """The value at each offset that a read_committed consumer gets, from the start on."""
        at, stable = self.start(topic, partition), self.stable(topic, partition)
        found: dict[int, bytes | None] = {}
        while at < stable:
            row = self.fetch(topic, at, partition, committed=True, **options)
            assert row.batches, f"nothing was returned at {at}, below the stable offset {stable}"
            found |= {r.offset: r.value for r in row.visible() if r.offset >= at}
            at = row.batches[-1].last + 1
        return found
