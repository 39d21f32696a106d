"""The workload's topics, and the bytes of its records."""

from dataclasses import dataclass, field

from chaos.history import GARBLED, Planned

COMPACTED = {
    "internal.segment.bytes": "2048",
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0.02",
    "delete.retention.ms": "10000",
}
# Over the 128 KiB from which an append bypasses the journal.
LARGE_BYTES = 140_000
BULK_BYTES = 8 << 20


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    replicas: int
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def places(self) -> list[str]:
        return [f"{self.name}/{n}" for n in range(self.partitions)]

    @property
    def is_compacted(self) -> bool:
        return self.settings.get("cleanup.policy") == "compact"

    def plans(self) -> list[Planned]:
        limit = int(self.settings.get("retention.bytes", 0)) or None
        needs_all = "min.insync.replicas" in self.settings
        return [Planned(place, self.is_compacted, limit, needs_all) for place in self.places]


PLAIN = Topic("plain", 3, 3, {"internal.segment.bytes": "8192"})
KEYED = Topic("keyed", 1, 3, COMPACTED)
BULK = Topic("bulk", 1, 3, {"segment.bytes": str(1 << 20), "retention.bytes": str(BULK_BYTES)})
# No record is committed here unless every broker has synced it.
STRICT = Topic("strict", 1, 3, {"min.insync.replicas": "3"})
# With two replicas among three brokers, there is somewhere to move to.
ROAMING = Topic("roaming", 1, 2, {"internal.segment.bytes": "16384"})
ROAMING_KEYED = Topic("roaming-keyed", 1, 2, COMPACTED)
TOPICS = [PLAIN, KEYED, BULK, STRICT, ROAMING, ROAMING_KEYED]


def split(place: str) -> tuple[str, int]:
    topic, partition = place.split("/")
    return topic, int(partition)


def value_of(record: int, size: int) -> bytes:
    """Every byte depends on the id, so that a mixture of two records is noticed."""
    unit = b"%d/%d;" % (record, size)
    return (unit * (size // len(unit) + 1))[: max(size, len(unit))]


def id_of(value: bytes | None, header: bytes | None) -> int:
    """A tombstone has its id in a header."""
    try:
        if value is None:
            return int(header or b"")
        record, size = map(int, value[: value.index(b";")].split(b"/"))
    except ValueError:
        return GARBLED
    return record if size <= len(value) and value == value_of(record, size) else GARBLED
