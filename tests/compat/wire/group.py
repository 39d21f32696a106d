"""A group and its offsets, as a tool sees them from outside."""

from typing import Any

from polling import until
from wire.link import Link

# A topic and a partition.
Place = tuple[str, int]


def rows_by_place(topics: Any) -> dict[Place, Any]:
    return {(topic.name, row.partition_index): row for topic in topics for row in topic.partitions}


class Group:
    def __init__(self, link: Link, name: str) -> None:
        """Waits until the broker at `link` is ready to coordinate the group."""
        self.link, self.name = link, name
        until(lambda: link.coordinator(name) is not None and not self.fetch().error_code, name)

    def commit(
        self,
        topic: str,
        offset: int,
        partition: int = 0,
        *,
        epoch: int = -1,
        metadata: str | None = "",
        version: int = 9,
        **sender: Any,
    ) -> int:
        """The error. With no `sender`, this is a commit from a consumer that is no member."""
        row = {"partition_index": partition, "committed_offset": offset}
        details = {"committed_leader_epoch": epoch, "committed_metadata": metadata}
        topics = [{"name": topic, "partitions": [row | details]}]
        answer = self.link.ask("OffsetCommit", version, group_id=self.name, topics=topics, **sender)
        return int(rows_by_place(answer.topics)[topic, partition].error_code)

    def fetch(
        self, place: Place | None = None, version: int = 9, *, stable: bool = False, **sender: Any
    ) -> Any:
        """The part of the answer that has the group's `error_code` and `topics`."""
        topics = place and [{"name": place[0], "partition_indexes": [place[1]]}]
        query = {"group_id": self.name, "topics": topics}
        if version < 8:
            return self.link.ask("OffsetFetch", version, require_stable=stable, **query)
        groups = [query | sender]
        (only,) = self.link.ask("OffsetFetch", version, groups=groups, require_stable=stable).groups
        return only

    def committed(self, topic: str, partition: int = 0, version: int = 9) -> tuple[int, int, str]:
        """The offset, its leader epoch and its metadata."""
        answer = self.fetch((topic, partition), version)
        row = rows_by_place(answer.topics)[topic, partition]
        assert (answer.error_code, row.error_code) == (0, 0)
        return row.committed_offset, row.committed_leader_epoch, row.metadata

    def stable(self, topic: str, partition: int = 0, version: int = 9) -> tuple[int, int]:
        """The error and the offset, for a consumer that sets `require_stable`."""
        answer = self.fetch((topic, partition), version, stable=True)
        if answer.error_code:
            return answer.error_code, -1
        row = rows_by_place(answer.topics)[topic, partition]
        return row.error_code, row.committed_offset

    def offsets(self, version: int = 9) -> dict[Place, int]:
        answer = self.fetch(None, version)
        assert answer.error_code == 0
        return {place: row.committed_offset for place, row in rows_by_place(answer.topics).items()}

    def delete_offset(self, topic: str, partition: int = 0) -> int:
        """The group's error, or else the partition's."""
        topics = [{"name": topic, "partitions": [{"partition_index": partition}]}]
        answer = self.link.ask("OffsetDelete", 0, group_id=self.name, topics=topics)
        return int(answer.error_code or rows_by_place(answer.topics)[topic, partition].error_code)

    def describe(self, version: int = 6) -> Any:
        (only,) = self.link.ask("DescribeGroups", version, groups=[self.name]).groups
        return only

    def listed(self, version: int = 5, **filters: list[str]) -> Any:
        """The group's row in the broker's list, or None."""
        answer = self.link.ask("ListGroups", version, **filters)
        assert answer.error_code == 0
        return next((row for row in answer.groups if row.group_id == self.name), None)

    def delete(self, version: int = 2) -> int:
        (only,) = self.link.ask("DeleteGroups", version, groups_names=[self.name]).results
        assert only.group_id == self.name
        return int(only.error_code)
