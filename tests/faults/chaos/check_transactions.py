"""Holds what read_committed consumers got against how each transaction ended."""

from collections import defaultdict
from dataclasses import dataclass, field

from chaos.history import (
    Ended,
    Ending,
    Event,
    Log,
    Planned,
    Polled,
    Resumed,
    Sent,
    Stable,
    Staged,
)
from chaos.verdict import Verdict, Violation


@dataclass
class Transaction:
    records: list[Sent] = field(default_factory=list)
    may_commit: bool = False
    is_acknowledged: bool = False
    # The first sight of any part of it as committed.
    sighting: str | None = None
    # A read of its group's offset that came after it and did not show it.
    omission: str | None = None


class Transactions:
    """A producer's transactions have rising ids, and each group and key has one producer."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self.transactions: dict[int, Transaction] = defaultdict(Transaction)
        self.sent: dict[int, Sent] = {}
        # For each group, the transactions that sent an offset since it was last read.
        self.staged: dict[str, list[int]] = defaultdict(list)
        self.groups: dict[int, str] = {}
        self.compacted: set[str] = set()
        # What the final read has of each place: records, and the last record of each key.
        self.held: dict[str, set[int]] = {}
        self.latest: dict[tuple[str, str | None], int] = {}

    def see(self, event: Event) -> None:
        match event:
            case Planned(is_compacted=True):
                self.compacted.add(event.place)
            case Sent(transaction=int(number)):
                self.sent[event.id] = event
                self.transactions[number].records.append(event)
            case Staged():
                self.staged[event.group].append(event.transaction)
                self.groups[event.transaction] = event.group
            case Ending():
                self.transactions[event.transaction].may_commit = True
            case Ended():
                self._ended(event)
            case Polled():
                for offset, record in event.entries:
                    self._read(record, f"{event.member} got {event.place} at {offset}")
            case Log():
                self._log(event)
            case Resumed():
                self._resumed(event)
            case Stable() if event.offset < event.awaited:
                detail = f"{event.place} stayed at {event.offset}, below {event.awaited}"
                self.verdict.add(Violation.STUCK, detail)

    def finish(self) -> None:
        for number, it in self.transactions.items():
            if not it.may_commit:
                continue
            gone = [sent for sent in it.records if self._is_missing(sent)]
            lacks = [f"{sent.place} lacks record {sent.id}" for sent in gone]
            if it.is_acknowledged and (it.omission or (gone and not it.sighting)):
                detail = f"transaction {number} was committed, but {it.omission or lacks[0]}"
                self.verdict.add(Violation.LOST_TRANSACTION, detail)
            elif it.sighting and (it.omission or gone):
                detail = f"of transaction {number} {it.sighting}, but {it.omission or lacks[0]}"
                self.verdict.add(Violation.TORN, detail)

    def _ended(self, ended: Ended) -> None:
        it = self.transactions[ended.transaction]
        it.may_commit = it.is_acknowledged = ended.is_committed
        if it.sighting and not ended.is_committed:
            self._sight(ended.transaction, it.sighting)

    def _log(self, log: Log) -> None:
        for offset, record in log.entries:
            self._read(record, f"{log.source or 'the final read'} has {log.place} at {offset}")
        if log.source is None:
            self.held[log.place] = {record for _, record in log.entries}
            known = (self.sent[record] for _, record in log.entries if record in self.sent)
            self.latest |= {(log.place, sent.key): sent.id for sent in known}

    def _resumed(self, resumed: Resumed) -> None:
        number, staged = resumed.transaction, self.staged[resumed.group]
        what = f"{resumed.group} resumed from transaction {number}"
        if number >= 0 and self.groups.get(number) != resumed.group:
            self.verdict.add(Violation.INVENTED_COMMIT, what)
        elif number < 0 or self._sight(number, what):
            for later in staged:
                if later > number:
                    self.transactions[later].omission = what
            # The one that was read stays, since a later read must not go back before it.
            staged[:] = [number] if number >= 0 else []

    def _read(self, record: int, sighting: str) -> None:
        if (sent := self.sent.get(record)) and sent.transaction is not None:
            self._sight(sent.transaction, sighting)

    def _sight(self, number: int, sighting: str) -> bool:
        """Whether that was allowed."""
        it = self.transactions[number]
        if not it.may_commit:
            detail = f"{sighting}, though transaction {number} was open or aborted"
            self.verdict.add(Violation.ABORTED_READ, detail)
            return False
        it.sighting = it.sighting or sighting
        return True

    def _is_missing(self, sent: Sent) -> bool:
        """A run that ended early has no final read to miss it in."""
        if sent.place not in self.held or sent.id in self.held[sent.place]:
            return False
        is_replaced = self.latest.get((sent.place, sent.key), -1) > sent.id
        return not (is_replaced and sent.place in self.compacted)
