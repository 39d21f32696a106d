"""Each request that has a list, with that list as long as is wanted."""

from collections.abc import Callable
from dataclasses import dataclass

from wire.connection import frame
from wire.encoding import Writer, i8, i16, i32, i64

text = Writer().text
ONE, NONE, TIMEOUT = i32(1), i32(0), i32(30_000)
NULL = text(None)


@dataclass(frozen=True)
class Listing:
    """The fields before the list, its entry for a number, and the fields after it."""

    api: int
    version: int
    before: bytes
    entry: Callable[[int], bytes]
    after: bytes = b""
    flexible: bool = False

    def _frame(self, count: int, entries: bytes) -> bytes:
        w = Writer(self.version, self.flexible)
        body = w.struct(self.before, w.length(count), entries, self.after)
        return frame(self.api, self.version, w.struct() + body)

    def distinct(self, count: int) -> bytes:
        return self._frame(count, b"".join(map(self.entry, range(count))))

    def repeated(self, count: int) -> bytes:
        return self._frame(count, self.entry(0) * count)


def listings(topic: str, group: str) -> dict[str, Listing]:
    """Entry 0 names the topic, its first partition, or the group."""
    short = Writer(flexible=True).text
    in_topic, in_flexible_topic = ONE + text(topic), b"\2" + short(topic)
    member = text(group) + i32(-1) + text("")

    def then(fields: bytes) -> Callable[[int], bytes]:
        return lambda number: i32(number) + fields

    def named(
        first: str, fields: bytes = b"", kind: bytes = b"", write: Callable[[str], bytes] = text
    ) -> Callable[[int], bytes]:
        return lambda number: kind + write(f"{number:x}" if number else first) + fields

    fetching = i32(-1) + NONE + ONE + i32(1000) + i8(0)
    new_topic = ONE + i16(1) + NONE + NONE
    joining = text("joiners") + TIMEOUT + text("") + text("consumer")
    beating = short("beaters") + short("m") + NONE + b"\0\0" + TIMEOUT
    acl = i8(3) + text("User:ann") + text("*") + i8(3) + i8(3)
    producer = i64(1 << 40) + i16(0)
    marking = b"\2" + producer + i8(0) + b"\2" + short("absent")
    return {
        "Produce": Listing(0, 3, NULL + i16(1) + TIMEOUT + in_topic, then(i32(-1))),
        "Fetch": Listing(1, 4, fetching + in_topic, then(i64(0) + i32(1000))),
        "ListOffsets": Listing(2, 1, i32(-1) + in_topic, then(i64(-1))),
        "Metadata": Listing(3, 4, b"", named(topic), i8(0)),
        "OffsetCommit": Listing(8, 2, member + i64(-1) + in_topic, then(i64(0) + text(""))),
        "OffsetFetch": Listing(9, 1, text(group) + in_topic, i32),
        "FindCoordinator": Listing(10, 4, i8(0), named(group, write=short), flexible=True),
        "JoinGroup": Listing(11, 0, joining, named("range", NONE)),
        "LeaveGroup": Listing(13, 3, text(group), named("member", NULL)),
        "SyncGroup": Listing(14, 0, member, named("member", NONE)),
        "DescribeGroups": Listing(15, 0, b"", named(group)),
        "ListGroups": Listing(16, 4, b"", named("Stable", write=short), flexible=True),
        "CreateTopics": Listing(19, 4, b"", named(topic, new_topic), TIMEOUT + i8(1)),
        "DeleteTopics": Listing(20, 1, b"", named("absent"), TIMEOUT),
        "DeleteRecords": Listing(21, 0, in_topic, then(i64(0)), TIMEOUT),
        "OffsetForLeaderEpoch": Listing(23, 2, in_topic, then(i32(-1) + NONE)),
        "AddPartitionsToTxn": Listing(24, 0, text("t") + producer + in_topic, i32),
        "WriteTxnMarkers": Listing(27, 1, marking, i32, b"\0" + NONE + b"\0", flexible=True),
        "TxnOffsetCommit": Listing(
            28, 0, text("t") + text(group) + producer + in_topic, then(i64(0) + text(""))
        ),
        "CreateAcls": Listing(30, 1, b"", named(topic, acl, i8(2))),
        "DeleteAcls": Listing(31, 1, b"", named(topic, acl, i8(2))),
        "DescribeConfigs": Listing(32, 3, b"", named(group, i32(-1), i8(32)), i8(1) + i8(1)),
        "AlterConfigs": Listing(33, 0, b"", named(topic, NONE, i8(2)), i8(1)),
        "DescribeLogDirs": Listing(35, 1, in_topic, i32),
        "CreatePartitions": Listing(37, 0, b"", named(topic, ONE + i32(-1)), TIMEOUT + i8(1)),
        "DeleteGroups": Listing(42, 0, b"", named("absent")),
        "ElectLeaders": Listing(43, 0, in_topic, i32, TIMEOUT),
        "IncrementalAlterConfigs": Listing(44, 0, b"", named(topic, NONE, i8(2)), i8(1)),
        "AlterPartitionReassignments": Listing(
            45, 0, TIMEOUT + in_flexible_topic, then(b"\0\0"), b"\0", flexible=True
        ),
        "ListPartitionReassignments": Listing(
            46, 0, TIMEOUT + in_flexible_topic, i32, b"\0", flexible=True
        ),
        "OffsetDelete": Listing(47, 0, text(group) + in_topic, i32),
        "DescribeClientQuotas": Listing(48, 0, b"", named("user", i8(2) + NULL), i8(0)),
        "AlterClientQuotas": Listing(49, 0, b"", named("ann", NONE, ONE + text("user")), i8(1)),
        "DescribeUserScramCredentials": Listing(
            50, 0, b"", named("ann", b"\0", write=short), flexible=True
        ),
        "AlterUserScramCredentials": Listing(
            51, 0, b"", named("ann", b"\1\0", write=short), b"\1", flexible=True
        ),
        "DescribeProducers": Listing(61, 0, in_flexible_topic, i32, b"\0", flexible=True),
        "DescribeTransactions": Listing(65, 0, b"", named("t", write=short), flexible=True),
        "ListTransactions": Listing(66, 0, b"\1", i64, flexible=True),
        "ConsumerGroupHeartbeat": Listing(
            68, 0, beating, named(topic, write=short), b"\0\1", flexible=True
        ),
        "ConsumerGroupDescribe": Listing(69, 0, b"", named(group, write=short), i8(0), True),
        "ListConfigResources": Listing(74, 1, b"", lambda _: i8(2), flexible=True),
        "DescribeTopicPartitions": Listing(
            75, 0, b"", named(topic, b"\0", write=short), i32(2000) + i8(-1), flexible=True
        ),
    }
