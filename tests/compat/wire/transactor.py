"""A transactional producer whose every request the test decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from polling import until
from wire.errors import Error
from wire.find_coordinator import TRANSACTION
from wire.group import Group, rows_by_place
from wire.init_producer_id import Producer, init_producer_id
from wire.link import Link
from wire.produce import Produced
from wire.records import TRANSACTIONAL, batch

# The last versions of each protocol. In the second (KIP-890), a write adds its own partition and
# every transaction has a new epoch.
PRODUCE, TXN_OFFSET_COMMIT, END_TXN = {1: 11, 2: 12}, {1: 4, 2: 5}, {1: 4, 2: 5}
NOT_READY = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.CONCURRENT_TRANSACTIONS,
}


@dataclass
class Transactor:
    """`link` leads to its coordinator. `start`, `write`, `stage` and `finish` must succeed.

    The other methods send one request, and return its error or its answer.
    """

    link: Link
    name: str
    protocol: int = 1
    id: int = -1
    epoch: int = -1
    sequences: dict[tuple[str, int], int] = field(default_factory=dict)

    def start(self, **options: Any) -> Self:
        def is_started() -> bool:
            self.link.coordinator(self.name, TRANSACTION)
            error = self.init(**options).error
            assert not error or error in NOT_READY, Error(error)
            return not error

        until(is_started, f"an epoch for {self.name}")
        return self

    def write(self, topic: str, *values: bytes | None, partition: int = 0, **options: Any) -> int:
        """The offset of the first value."""
        if self.protocol == 1:
            assert self.add(topic, partition) == [0]
        row = self.send(topic, *values, partition=partition, **options)
        assert row.error == 0, row
        return row.offset

    def stage(self, group: Group, topic: str, offset: int, **options: Any) -> None:
        if self.protocol == 1:
            assert self.add_offsets(group.name) == 0
        assert self.commit_offset(group, topic, offset, **options) == 0

    def finish(self, commits: bool, **options: Any) -> None:
        """Waits for the markers too, which are written after the answer."""
        assert self.end(commits, **options) == 0
        self.wait_for("CompleteCommit" if commits else "CompleteAbort")

    def wait_for(self, state: str) -> None:
        until(lambda: self.describe().transaction_state == state, f"{self.name} to be {state}")

    def copy(self, **changes: Any) -> Self:
        """Sends later what this one would send now, as a delayed request or a zombie does."""
        return replace(self, sequences=dict(self.sequences), **changes)

    def successor(self) -> "Transactor":
        return Transactor(self.link, self.name, self.protocol).start()

    def init(self, **options: Any) -> Producer:
        answer = self.link.call(init_producer_id(transactional_id=self.name, **options))
        if not answer.error:
            self.id, self.epoch, self.sequences = answer.id, answer.epoch, {}
        return answer

    def add(self, topic: str, *partitions: int, version: int = 3) -> list[int]:
        fields = self._identity() | {"topics": [{"name": topic, "partitions": list(partitions)}]}
        fields = {f"v3_and_below_{name}": value for name, value in fields.items()}
        answer = self.link.ask("AddPartitionsToTxn", version, **fields)
        (only,) = answer.results_by_topic_v3_and_below
        rows = {row.partition_index: row.partition_error_code for row in only.results_by_partition}
        return [rows[partition] for partition in partitions]

    def add_offsets(self, group: str, version: int = 4) -> int:
        answer = self.link.ask("AddOffsetsToTxn", version, group_id=group, **self._identity())
        return int(answer.error_code)

    def batch(
        self, topic: str, values: Sequence[bytes | None], partition: int, **how: Any
    ) -> bytes:
        producer = self.id, self.epoch, self.sequences.get((topic, partition), 0)
        return batch(values, producer=producer, flags=TRANSACTIONAL, **how)

    def send(
        self,
        topic: str,
        *values: bytes | None,
        partition: int = 0,
        version: int | None = None,
        via: Link | None = None,
        **how: Any,
    ) -> Produced:
        """`via` leads to the partition's leader, and `how` shapes the batch."""
        data, version = (
            self.batch(topic, values, partition, **how),
            version or PRODUCE[self.protocol],
        )
        link = via or self.link
        target = link.topic_id(topic) if version >= 13 else topic
        row = link.produce(target, data, partition, transactional_id=self.name, version=version)
        if not row.error:
            self.sequences[topic, partition] = self.sequences.get((topic, partition), 0) + len(
                values
            )
        return row

    def commit_offset(
        self,
        group: Group,
        topic: str,
        offset: int,
        partition: int = 0,
        *,
        epoch: int = -1,
        metadata: str = "",
        version: int | None = None,
        **member: Any,
    ) -> int:
        row = {"partition_index": partition, "committed_offset": offset}
        details = {"committed_leader_epoch": epoch, "committed_metadata": metadata}
        fields = self._identity() | member | {"group_id": group.name}
        topics = [{"name": topic, "partitions": [row | details]}]
        version = TXN_OFFSET_COMMIT[self.protocol] if version is None else version
        answer = group.link.ask("TxnOffsetCommit", version, topics=topics, **fields)
        return int(rows_by_place(answer.topics)[topic, partition].error_code)

    def end(self, commits: bool, version: int | None = None) -> int:
        version = END_TXN[self.protocol] if version is None else version
        answer = self.link.ask("EndTxn", version, committed=commits, **self._identity())
        if version >= 5 and not answer.error_code:
            self.id, self.epoch, self.sequences = answer.producer_id, answer.producer_epoch, {}
        return int(answer.error_code)

    def describe(self) -> Any:
        answer = self.link.ask("DescribeTransactions", 0, transactional_ids=[self.name])
        (only,) = answer.transaction_states
        return only

    def _identity(self) -> dict[str, Any]:
        return {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}


def settled(request: Callable[[], int]) -> int:
    """The first error that does not ask for a retry, from a broker that has just taken over."""
    retried = NOT_READY | {Error.NOT_ENOUGH_REPLICAS, Error.NOT_LEADER_OR_FOLLOWER}
    return until(lambda: None if (error := request()) in retried else [error], "an answer")[0]


def markers(link: Link, topic: str, partition: int = 0) -> dict[int, bool]:
    """Whether the marker at each offset commits."""
    return {b.base: b.commits for b in link.stored(topic, partition) if b.commits is not None}
