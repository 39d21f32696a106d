"""Judges a history. As a program it takes a history's file."""

import sys
from collections.abc import Iterable
from pathlib import Path

from chaos import history
from chaos.check_commits import Commits
from chaos.check_records import Records
from chaos.check_transactions import Transactions
from chaos.history import Created, Deleting, Event, Failed, Judged, Listed
from chaos.progress import Progress
from chaos.verdict import Verdict, Violation


def check(events: Iterable[Event]) -> Verdict:
    verdict = Verdict()
    records, commits, progress = Records(verdict), Commits(verdict), Progress()
    transactions = Transactions(verdict)
    topics: set[str] = set()
    for event in events:
        records.see(event)
        commits.see(event)
        transactions.see(event)
        progress.see(event)
        match event:
            case Created():
                if event.topic in topics:
                    verdict.add(Violation.LOST_TOPIC, f"{event.topic} could be created again")
                topics.add(event.topic)
            case Deleting():
                topics.discard(event.topic)
            case Listed():
                for topic in topics.difference(event.topics):
                    verdict.add(Violation.LOST_TOPIC, f"{topic} is not listed at the end")
            case Judged() if progress.owed:
                verdict.add(Violation.STALLED, f"waited for {', '.join(sorted(progress.owed))}")
            case Failed():
                verdict.add(Violation.FAILED, event.cause)
    records.finish()
    transactions.finish()
    return verdict


if __name__ == "__main__":
    found = check(history.read(Path(sys.argv[1])))
    print(found)
    sys.exit(bool(found.counts))
