"""Brings records within reach of cleaning, which spares the segment being written."""

from wire.encoding import MIB
from wire.link import Link
from wire.records import batch, now_ms

HOUR_MS = 3_600_000
FILLER = b"filler"
SMALL = {"segment.bytes": str(MIB)}
COMPACTED = SMALL | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}


def seal(link: Link, topic: str, time: int | None = None) -> None:
    """Appends two batches that do not fit in one `SMALL` segment."""
    data = batch([b"." * (MIB * 3 // 5)], key=FILLER, times=[time or now_ms()])
    assert [link.produce(topic, data).error for _ in range(2)] == [0, 0]


def kept(link: Link, topic: str) -> dict[int, bytes | None]:
    """The value at each offset, less what `seal` wrote."""
    return {r.offset: r.value for r in link.records(topic) if r.key != FILLER}
