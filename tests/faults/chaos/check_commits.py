"""Holds the offsets that groups got back against those that they committed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from chaos.history import Assigned, Committed, Committing, Event, Polled, Recalled
from chaos.verdict import Verdict, Violation


@dataclass
class Bookmark:
    acknowledged: int = -1
    recalled: int = -1
    # Commits without a sure end. One may wait in a socket, and overwrite a later one at any time.
    adrift: Counter[int] = field(default_factory=Counter)
    tried: set[int] = field(default_factory=lambda: {-1})


class Commits:
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self.bookmarks: dict[tuple[str, str], Bookmark] = defaultdict(Bookmark)
        # The last acknowledged commit when a member was given a place, until its first poll.
        self.resumptions: dict[tuple[str, str], int] = {}

    def see(self, event: Event) -> None:
        match event:
            case Committing():
                bookmark = self.bookmarks[event.group, event.place]
                bookmark.adrift[event.offset] += 1
                bookmark.tried.add(event.offset)
            case Committed():
                bookmark = self.bookmarks[event.group, event.place]
                bookmark.acknowledged = event.offset
                bookmark.recalled = min(bookmark.recalled, event.offset)
                if not event.may_repeat:
                    bookmark.adrift -= Counter([event.offset])
            case Recalled():
                self._recalled(event)
            case Assigned():
                floor = self.bookmarks[event.group, event.place].acknowledged
                self.resumptions[event.member, event.place] = floor
            case Polled():
                self._polled(event)

    def _recalled(self, event: Recalled) -> None:
        bookmark = self.bookmarks[event.group, event.place]
        detail = f"{event.group} has {event.place} at {event.offset}"
        if event.offset not in bookmark.tried:
            self.verdict.add(Violation.INVENTED_COMMIT, detail)
        elif event.offset in bookmark.adrift:
            pass
        elif event.offset < bookmark.recalled:
            self.verdict.add(Violation.COMMIT_BACKWARDS, f"{detail}, after {bookmark.recalled}")
        elif event.offset < bookmark.acknowledged:
            self.verdict.add(Violation.LOST_COMMIT, f"{detail}, not {bookmark.acknowledged}")
        bookmark.recalled = event.offset

    def _polled(self, poll: Polled) -> None:
        floor = self.resumptions.pop((poll.member, poll.place), -1)
        first = poll.entries[0][0]
        if first < floor and first not in self.bookmarks[poll.group, poll.place].adrift:
            detail = f"{poll.member} resumed {poll.place} at {first}, not {floor}"
            self.verdict.add(Violation.LOST_COMMIT, detail)
