"""The work that has not been seen to succeed since the last healing."""

from chaos.history import (
    Acked,
    Committed,
    Created,
    Ended,
    Event,
    Healed,
    Planned,
    Polled,
    Sent,
)


class Progress:
    def __init__(self) -> None:
        self.owed: set[str] = set()
        self._places: list[str] = []
        # The records sent since the healing, for as long as anything is owed.
        self._fresh: dict[int, str] = {}

    def see(self, event: Event) -> None:
        match event:
            case Planned():
                self._places.append(event.place)
            case Healed():
                self._fresh = {}
                self.owed = {"a new topic"}
                self.owed |= {f"an acknowledgement in {place}" for place in self._places}
                self.owed |= {f"a commit by {group}" for group in event.groups}
                self.owed |= {f"a transaction by {name}" for name in event.transactors}
                self.owed |= {f"a poll of {place}" for place in self._places}
            case Sent() if self.owed:
                self._fresh[event.id] = event.place
            case Acked() if event.id in self._fresh:
                self.owed.discard(f"an acknowledgement in {self._fresh[event.id]}")
            case Polled() if any(record in self._fresh for _, record in event.entries):
                self.owed.discard(f"a poll of {event.place}")
            case Committed():
                self.owed.discard(f"a commit by {event.group}")
            case Ended(is_committed=True):
                self.owed.discard(f"a transaction by {event.producer}")
            case Created():
                self.owed.discard("a new topic")
