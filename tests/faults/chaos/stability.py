"""Whether each stable offset has passed the high watermark that its partition first showed."""

from contextlib import closing, suppress

from chaos.history import Stable
from chaos.probes import Line
from chaos.rig import Rig
from wire.list_offsets import LATEST, list_offsets

OFFSETS_TOPIC = "__consumer_offsets"


class Stability:
    def __init__(self, rig: Rig, topics: list[str]) -> None:
        self.rig, self.topics = rig, [*topics, OFFSETS_TOPIC]
        self._counts: dict[str, int] = {}
        self._rows: dict[str, Stable] = {}

    def is_reached(self) -> bool:
        for broker in self.rig.brokers:
            with suppress(OSError), closing(Line(self.rig.address(broker))) as line:
                for topic in self.topics:
                    self._ask(line, topic)
        is_whole = len(self._counts) == len(self.topics)
        is_whole &= len(self._rows) == sum(self._counts.values())
        return is_whole and all(row.offset >= row.awaited for row in self.events())

    def events(self) -> list[Stable]:
        return list(self._rows.values())

    def _ask(self, line: Line, topic: str) -> None:
        """Only a leader answers for a partition."""
        if topic not in self._counts:
            if not (partitions := line.describe(topic).partitions):
                return
            self._counts[topic] = len(partitions)
        queries = [(partition, LATEST) for partition in range(self._counts[topic])]
        ends, stables = (
            line.call(list_offsets(topic, queries, committed=c)) for c in (False, True)
        )
        highs = {row.partition: row.offset for row in ends if not row.error}
        for row in stables:
            if not row.error and row.partition in highs:
                place = f"{topic}/{row.partition}"
                known = self._rows.setdefault(place, Stable(place, -1, highs[row.partition]))
                known.offset = max(known.offset, row.offset)
