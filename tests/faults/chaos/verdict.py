"""The kinds of violation, and a report of bounded size."""

from collections import Counter
from enum import StrEnum

EXAMPLES = 5


class Violation(StrEnum):
    LOST = "lost record"
    DUPLICATED = "duplicated record"
    REORDERED = "reordered records"
    DIVERGENT = "divergent records"
    REFUSED = "refused record in the log"
    INVENTED = "record that nobody sent"
    SKIPPED = "poll that skips records"
    POLL_BACKWARDS = "poll that goes backwards"
    ACK_BACKWARDS = "acknowledgement that goes backwards"
    COMMIT_BACKWARDS = "committed offset that goes backwards"
    LOST_COMMIT = "lost commit"
    INVENTED_COMMIT = "offset that nobody committed"
    ABORTED_READ = "aborted read"
    LOST_TRANSACTION = "lost commit of a transaction"
    TORN = "torn transaction"
    STUCK = "stuck stable offset"
    LOST_TOPIC = "lost topic"
    ACK_WITHOUT_DISK = "acknowledgement without a disk"
    STALLED = "no progress after healing"
    FAILED = "failed program"


class Verdict:
    def __init__(self) -> None:
        self.counts: Counter[Violation] = Counter()
        self._examples: list[str] = []

    def add(self, violation: Violation, detail: str) -> None:
        self.counts[violation] += 1
        if self.counts[violation] <= EXAMPLES:
            self._examples.append(f"{violation}: {detail}")

    def __str__(self) -> str:
        totals = [f"{count} x {violation}" for violation, count in self.counts.items()]
        return "\n".join(totals + self._examples) or "no violation"
