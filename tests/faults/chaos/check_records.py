"""Holds acknowledgements, polls, the final read and the replicas' disks against each other."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from chaos.history import (
    Acked,
    Assigned,
    Deleting,
    Event,
    Listed,
    Log,
    Planned,
    Polled,
    Power,
    Refused,
    Sent,
)
from chaos.verdict import Verdict, Violation

# Batches and records have headers, which count towards `retention.bytes`.
LEAST_RETAINED_SHARE = 0.9


@dataclass
class Partition:
    plan: Planned | None = None
    # Every record that anyone has seen committed, by offset.
    seen: dict[int, int] = field(default_factory=dict)
    highest_ack: int = -1
    # Acknowledged without an offset.
    unplaced: list[int] = field(default_factory=list)
    # The offsets that a member passed over, and its name.
    gaps: list[tuple[range, str]] = field(default_factory=list)
    # Tombstones that were sent, by key.
    tombstones: dict[str | None, list[int]] = field(default_factory=lambda: defaultdict(list))
    final: Log | None = None

    @property
    def is_compacted(self) -> bool:
        return bool(self.plan and self.plan.is_compacted)


class Records:
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self.brokers: set[str] = set()
        self.partitions: dict[str, Partition] = defaultdict(Partition)
        self.sent: dict[int, Sent] = {}
        self.offsets: dict[int, int] = {}
        self.refused: dict[int, int] = {}
        # For each unanswered record, the highest offset acknowledged before it was sent.
        self.floors: dict[int, int] = {}
        self.positions: dict[tuple[str, str], int] = {}
        # For each broker without power, the records sent since it lost it.
        self.dark: dict[str, set[int]] = {}
        self.deleted: set[str] = set()
        self.has_ended = False

    def see(self, event: Event) -> None:
        match event:
            case Sent():
                self._sent(event)
            case Acked():
                self._acked(event)
            case Polled():
                self._polled(event)
            case Refused():
                self.refused[event.id] = event.error
                del self.floors[event.id]
            case Assigned():
                self.positions.pop((event.member, event.place), None)
            case Planned():
                self.partitions[event.place].plan = event
            case Power(is_on=False):
                self.dark.setdefault(event.broker, set())
            case Power():
                self.brokers.add(event.broker)
                self.dark.pop(event.broker, None)
            case Deleting():
                self.deleted.add(event.topic)
            case Listed():
                self.has_ended = True
            case Log():
                self._log(event)

    def finish(self) -> None:
        for record in self.refused.keys() & self.offsets.keys():
            detail = f"{self._name(record)} got error {self.refused[record]}"
            self.verdict.add(Violation.REFUSED, detail)
        for place, partition in self.partitions.items():
            self._check_order(partition)
            is_wanted = place.split("/")[0] not in self.deleted and not place.startswith("__")
            if (
                self.has_ended
                and is_wanted
                and not partition.final
                and (partition.seen or partition.unplaced)
            ):
                self.verdict.add(Violation.LOST, f"{place} could not be read at the end")

    def _name(self, record: int) -> str:
        return f"record {record} ({self.sent[record].place} at {self.offsets.get(record)})"

    def _sent(self, sent: Sent) -> None:
        partition = self.partitions[sent.place]
        self.sent[sent.id], self.floors[sent.id] = sent, partition.highest_ack
        if sent.is_tombstone:
            partition.tombstones[sent.key].append(sent.id)
        for records in self.dark.values():
            records.add(sent.id)

    def _acked(self, ack: Acked) -> None:
        sent, floor = self.sent[ack.id], self.floors.pop(ack.id)
        partition = self.partitions[sent.place]
        dark = [broker for broker, records in self.dark.items() if ack.id in records]
        needs_all = partition.plan and partition.plan.needs_every_broker
        if dark and (needs_all or sent.broker in dark or self.brokers.issubset(dark)):
            detail = f"record {ack.id} in {sent.place}, sent after {dark} lost power"
            self.verdict.add(Violation.ACK_WITHOUT_DISK, detail)
        if ack.offset is None:
            partition.unplaced.append(ack.id)
            return
        if ack.offset <= floor:
            detail = f"record {ack.id} got {sent.place} at {ack.offset}, after another got {floor}"
            self.verdict.add(Violation.ACK_BACKWARDS, detail)
        partition.highest_ack = max(partition.highest_ack, ack.offset)
        self._witness(sent.place, ack.offset, ack.id, "its acknowledgement")

    def _polled(self, poll: Polled) -> None:
        for offset, record in poll.entries:
            last = self.positions.get((poll.member, poll.place))
            if last is not None and offset <= last:
                detail = f"{poll.member} got {poll.place} at {offset} after {last}"
                self.verdict.add(Violation.POLL_BACKWARDS, detail)
            elif last is not None and offset > last + 1:
                self.partitions[poll.place].gaps.append((range(last + 1, offset), poll.member))
            self.positions[poll.member, poll.place] = offset
            self._witness(poll.place, offset, record, poll.member)

    def _witness(self, place: str, offset: int, record: int, witness: str) -> None:
        if (other := self.partitions[place].seen.setdefault(offset, record)) != record:
            detail = f"{place} at {offset} was record {other}, and is {record} for {witness}"
            self.verdict.add(Violation.DIVERGENT, detail)
        # The broker writes internal topics, and their ids are checksums.
        if place.startswith("__"):
            return
        if record not in self.sent or self.sent[record].place != place:
            self.verdict.add(Violation.INVENTED, f"{place} at {offset}, for {witness}")
        elif self.offsets.setdefault(record, offset) != offset:
            detail = f"{self._name(record)} is at {offset} too, for {witness}"
            self.verdict.add(Violation.DUPLICATED, detail)

    def _log(self, log: Log) -> None:
        """The consumer's comes first, so each disk must hold what the consumer read too."""
        partition, source = self.partitions[log.place], log.source or "the final read"
        last = -1
        for offset, record in log.entries:
            if offset <= last:
                detail = f"{source} has {log.place} at {offset} after {last}"
                self.verdict.add(Violation.POLL_BACKWARDS, detail)
            last = offset
            # A disk may end with records that came after the final read.
            if not partition.final or offset < partition.final.end:
                self._witness(log.place, offset, record, source)
        if log.place.startswith("__"):
            return
        find = self._missing_keys if partition.is_compacted else self._missing_records
        for record in find(partition, log):
            if record in self.sent:
                self.verdict.add(Violation.LOST, f"{source} lacks {self._name(record)}")
        if log.source is None:
            partition.final = log
            self._check_gaps(partition, log)

    def _missing_records(self, partition: Partition, log: Log) -> list[int]:
        held = {record for _, record in log.entries}
        limit = partition.plan and partition.plan.retention_bytes
        kept = sum(self.sent[record].size or 0 for record in held if record in self.sent)
        start = log.start if limit and kept >= LEAST_RETAINED_SHARE * limit else 0
        owed = [record for offset, record in partition.seen.items() if offset >= start]
        return [
            record for record in owed + ([] if start else partition.unplaced) if record not in held
        ]

    def _missing_keys(self, partition: Partition, log: Log) -> list[int]:
        """Each key's last committed record is there, unless something has replaced it."""
        latest, held = self._by_key(sorted(partition.seen.items())), self._by_key(log.entries)
        missing = []
        for key, (offset, record) in latest.items():
            if key in held:
                is_sound = held[key][0] > offset or held[key] == (offset, record)
            else:
                # Nobody need have seen the tombstone that took the key, before it went too.
                places = (self.offsets.get(it, offset) for it in partition.tombstones[key])
                is_sound = any(place >= offset for place in places)
            if not is_sound:
                missing.append(record)
        return missing

    def _by_key(self, entries: list[tuple[int, int]]) -> dict[str | None, tuple[int, int]]:
        known = ((offset, record) for offset, record in entries if record in self.sent)
        return {self.sent[record].key: (offset, record) for offset, record in known}

    def _indelible(self, partition: Partition, log: Log) -> Iterator[int]:
        """The offsets that no replica may have cleaned away. Each cleans at its own pace."""
        entries = self._by_key(log.entries).values() if partition.is_compacted else log.entries
        limit = partition.plan and partition.plan.retention_bytes
        newer = 0
        for offset, record in sorted(entries, reverse=True):
            if limit and newer >= LEAST_RETAINED_SHARE * limit:
                return
            if (sent := self.sent.get(record)) and sent.size is not None:
                newer += sent.size
                yield offset

    def _check_gaps(self, partition: Partition, log: Log) -> None:
        offsets = sorted(self._indelible(partition, log))
        for gap, member in partition.gaps:
            if bisect_left(offsets, gap.start) < bisect_left(offsets, gap.stop):
                detail = f"{member} passed over {log.place} from {gap.start} to {gap.stop - 1}"
                self.verdict.add(Violation.SKIPPED, detail)

    def _check_order(self, partition: Partition) -> None:
        last: dict[str, int] = {}
        for offset, record in sorted(partition.seen.items()):
            sent = self.sent.get(record)
            if sent and sent.producer and self.offsets.get(record) == offset:
                if record < (earlier := last.get(sent.producer, -1)):
                    detail = f"{self._name(record)} follows {self._name(earlier)}"
                    self.verdict.add(Violation.REORDERED, detail)
                last[sent.producer] = record
