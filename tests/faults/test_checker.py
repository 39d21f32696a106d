"""The checker passes a sound history, and names each fault that is planted in it."""

import pytest

from chaos import history
from chaos.checker import check
from chaos.history import (
    GARBLED,
    Acked,
    Assigned,
    Committed,
    Committing,
    Created,
    Deleting,
    Ended,
    Ending,
    Failed,
    Healed,
    History,
    Judged,
    Listed,
    Log,
    Planned,
    Polled,
    Power,
    Recalled,
    Refused,
    Resumed,
    Sent,
    Stable,
    Staged,
)
from chaos.topics import id_of, value_of
from chaos.verdict import Violation as V

P, K, B = "plain/0", "keyed/0", "bulk/0"
X, Y = "x/0", "y/0"


def log(place, *records, source=None, start=0):
    """`None` stands for an offset without a record."""
    entries = [(offset, it) for offset, it in enumerate(records, start) if it is not None]
    return Log(place, source, start, start + len(records), entries)


def poll(member, place, *entries):
    return Polled("g", member, place, list(entries))


def commit(offset, **options):
    return [Committing("g", P, offset), Committed("g", P, offset, **options)]


def keyed(record, key, offset, size=1):
    return [Sent(record, K, "w", key, size), Acked(record, offset)]


def transaction(number, *records):
    """Has a record in each of two partitions, and an offset."""
    sent = [
        Sent(it, place, "t", "k", 1, None, number)
        for it, place in zip(records, (X, Y), strict=True)
    ]
    return [*sent, Staged(number, "t")]


def outcome(number, is_committed=True):
    return [Ending(number), Ended(number, "t", is_committed)]


def ledgers(x, y):
    return {"final_transactions": [log(X, *x), log(Y, *y)]}


# Steps have names, by which a case replaces them.
SOUND = {
    "plan": [Planned(P), Planned(K, is_compacted=True), Planned(B, retention_bytes=100)],
    "power": [Power("b1", True), Power("b2", True)],
    "healed": [Healed(["g"], ["t"]), Created("t"), Created("old"), Deleting("old")],
    "send": [Sent(0, P, "w"), Sent(1, P, "w"), Sent(2, P), Sent(3, P)],
    "ack": [Acked(0, 0), Acked(1, 1), Refused(3, 6)],
    "later": [Sent(4, P, broker="b1"), Acked(4, 3)],
    "poll": [Assigned("g", "m", P), poll("m", P, (0, 0), (1, 1), (2, 2))],
    "commit": [*commit(1), *commit(2), Recalled("g", P, 2), *commit(3)],
    "resume": [Assigned("g", "n", P), poll("n", P, (3, 4))],
    "keys": [*keyed(10, "a", 0), *keyed(11, "b", 1), *keyed(12, "a", 2), *keyed(13, "b", 3, None)],
    "bulk": [Sent(20, B, size=100), Acked(20, 0), Sent(21, B, size=100), Acked(21, 1)],
    "others": [poll("m", K, (0, 10), (2, 12)), poll("m", B, (1, 21))],
    "first": [Resumed("t", -1), *transaction(1, 30, 31), *outcome(1)],
    "aborted": [*transaction(2, 32, 33)],
    "second": [*transaction(3, 34, 35), *outcome(3)],
    "resumed": [Resumed("t", 3)],
    "stable": [Stable(X, 6, 6), Stable(Y, 6, 4)],
    "judged": [Judged()],
    "compacted": [],
    "listed": [Listed(["t"])],
    "final": [log(P, 0, 1, 2, 4)],
    "final_keys": [log(K, None, None, 12, None)],
    "final_bulk": [log(B, 21, start=1)],
    "disk": [log(P, 0, 1, 2, 4, source="b1"), log(K, 10, 11, 12, 13, source="b1")],
    "recall": [Recalled("g", P, 3)],
    **ledgers([30, None, None, None, 34], [31, None, None, None, 35]),
}
FINAL_ONLY = {"disk": []}
IN_DOUBT = {"second": [*transaction(3, 34, 35), Ending(3)], "resumed": []}
WITHOUT_SECOND = ledgers([30], [31])
DARK = [Power("b1", False), Sent(4, P, broker="b1"), Acked(4, 3)]
BLACKOUT = [Power("b1", False), Power("b2", False), Sent(4, P), Acked(4, 3)]
PLANTED = {
    "acknowledged record is gone": (V.LOST, {"final": [log(P, 0, None, 2, 4)]}),
    "polled record is gone": (V.LOST, {"final": [log(P, 0, 1, None, 4)]}),
    "start is cut off": (V.LOST, {"final": [log(P, 1, 2, 4, start=1)]}),
    "partition is unreadable": (V.LOST, {"final": []}),
    "record without an offset is gone": (
        V.LOST,
        {"recall": [], "judged": [Sent(5, P), Acked(5, None)]},
    ),
    "one disk lacks the tail": (V.LOST, {"disk": [log(P, 0, 1, 2, source="b1")]}),
    "key has an older value": (V.LOST, {"final_keys": [log(K, 10, None, None, None)]}),
    "key is gone": (V.LOST, {"final_keys": [log(K, None, None, None, None)]}),
    "deleted key is back": (V.LOST, {"disk": [log(K, None, 11, 12, None, source="b1")]}),
    "retention took too much": (V.LOST, {"final_bulk": [log(B, start=2)]}),
    "record is there twice": (V.DUPLICATED, {"final": [log(P, 0, 1, 2, 4, 1)], **FINAL_ONLY}),
    "producer's order is changed": (
        V.REORDERED,
        {
            "send": [Sent(0, P), Sent(1, P), Sent(2, P, "w"), Sent(3, P), Sent(9, P, "w")],
            "later": [Sent(4, P, "w"), Acked(4, 3), Sent(5, P, "w")],
            "final": [log(P, 0, 1, 2, 4, 9, 5)],
            **FINAL_ONLY,
        },
    ),
    "consumer saw another record": (V.DIVERGENT, {"judged": [Sent(5, P), poll("o", P, (3, 5))]}),
    "disks differ": (
        V.DIVERGENT,
        {"disk": [log("__offsets/0", 7, source="b1"), log("__offsets/0", 8, source="b2")]},
    ),
    "refused record is there": (V.REFUSED, {"final": [log(P, 0, 1, 2, 4, 3)], **FINAL_ONLY}),
    "record is garbled": (V.INVENTED, {"final": [log(P, 0, 1, 2, 4, GARBLED)], **FINAL_ONLY}),
    "record is in another partition": (V.INVENTED, {"judged": [poll("o", "old/0", (9, 0))]}),
    "poll goes back": (V.POLL_BACKWARDS, {"judged": [poll("m", P, (1, 1))]}),
    "poll skips a key's last value": (V.SKIPPED, {"judged": [poll("o", K, (0, 10), (3, 13))]}),
    "poll skips": (V.SKIPPED, {"judged": [poll("o", P, (0, 0), (2, 2))]}),
    "later send gets an earlier offset": (
        V.ACK_BACKWARDS,
        {
            "send": [Sent(0, P), Sent(1, P), Sent(3, P)],
            "later": [Sent(4, P), Acked(4, 3), Sent(2, P), Acked(2, 2)],
        },
    ),
    "commit is gone": (V.LOST_COMMIT, {"recall": [Recalled("g", P, 2)]}),
    "member resumes early": (
        V.LOST_COMMIT,
        {"resume": [Assigned("g", "n", P), poll("n", P, (2, 2))]},
    ),
    "committed offset falls": (V.COMMIT_BACKWARDS, {"recall": [Recalled("g", P, 1)]}),
    "offset was never committed": (V.INVENTED_COMMIT, {"recall": [Recalled("g", P, 9)]}),
    "aborted record is polled": (
        V.ABORTED_READ,
        {
            "resumed": [poll("m", X, (2, 32))],
            **ledgers([30, None, 32, None, 34], [31, None, None, None, 35]),
        },
    ),
    "aborted record is committed on one disk": (
        V.ABORTED_READ,
        {"after": [log(Y, 31, None, 33, None, 35, source="b1")]},
    ),
    "record is polled before its commit": (
        V.ABORTED_READ,
        {"second": [*transaction(3, 34, 35), poll("m", X, (4, 34)), *outcome(3)]},
    ),
    "refused commit takes effect": (
        V.ABORTED_READ,
        {"second": [*transaction(3, 34, 35), *outcome(3, False)], "resumed": []},
    ),
    "commit takes effect and is then refused": (
        V.ABORTED_READ,
        {**IN_DOUBT, "resumed": [poll("m", X, (4, 34)), Ended(3, "t", False)]},
    ),
    "aborted offset is resumed from": (V.ABORTED_READ, {"resumed": [Resumed("t", 2)]}),
    "offset of no transaction": (V.INVENTED_COMMIT, {"resumed": [Resumed("t", 9)]}),
    "committed transaction is gone": (V.LOST_TRANSACTION, {"resumed": [], **WITHOUT_SECOND}),
    "committed transaction's offset is gone": (V.LOST_TRANSACTION, {"resumed": [Resumed("t", 1)]}),
    "half of a commit is gone": (V.TORN, ledgers([30, None, None, None, 34], [31])),
    "half of a commit in doubt is there": (
        V.TORN,
        IN_DOUBT | ledgers([30], [31, None, None, None, 35]),
    ),
    "commit in doubt has only its offset": (
        V.TORN,
        IN_DOUBT | WITHOUT_SECOND | {"resumed": [Resumed("t", 3)]},
    ),
    "commit in doubt has only its records": (V.TORN, IN_DOUBT | {"resumed": [Resumed("t", 1)]}),
    "later record with its key hides nothing without compaction": (
        V.TORN,
        ledgers([30, None, None, None, 34], [None, None, None, None, 35]),
    ),
    "aborted record displaces a committed one": (
        V.TORN,
        {
            "compacted": [Planned(Y, is_compacted=True)],
            "aborted": [],
            "resumed": transaction(4, 36, 37),
        }
        | ledgers([30, None, None, None, 34], []),
    ),
    "stable offset stays behind": (V.STUCK, {"stable": [Stable(X, 2, 6)]}),
    "producer commits nothing": (
        V.STALLED,
        {"first": [], "second": [], "resumed": [], **ledgers([], [])},
    ),
    "topic is not listed": (V.LOST_TOPIC, {"listed": [Listed([])]}),
    "topic is created twice": (V.LOST_TOPIC, {"judged": [Created("t")]}),
    "broker without power answers": (V.ACK_WITHOUT_DISK, {"later": DARK}),
    "cluster without power answers": (V.ACK_WITHOUT_DISK, {"later": BLACKOUT}),
    "follower without power answers": (
        V.ACK_WITHOUT_DISK,
        {"later": [Planned(P, needs_every_broker=True), Power("b2", False), *SOUND["later"]]},
    ),
    "partition is not polled": (V.STALLED, {"others": []}),
    "group does not commit": (V.STALLED, {"commit": [], "recall": []}),
    "only old records are acknowledged": (
        V.STALLED,
        {"poll": [Healed([]), Created("u"), Deleting("u")]},
    ),
    "program crashes": (V.FAILED, {"judged": [Failed("a panic")]}),
}
ALLOWED = {
    "nothing is changed": {},
    "last leader has compacted less than an earlier one": {"final_keys": [log(K, 10, 11, 12, 13)]},
    "commit that timed out arrives late": {
        "commit": [Committing("g", P, 1), *commit(3)],
        "recall": [Recalled("g", P, 1)],
    },
    "copy of a slow commit arrives late": {
        "commit": [*commit(1, may_repeat=True), *commit(3)],
        "recall": [Recalled("g", P, 1)],
    },
    "member reads again after a rebalance": {
        "judged": [Assigned("g", "n", P), poll("n", P, (3, 4))]
    },
    "record was synced before the cut": {
        "later": [Sent(4, P, broker="b1"), Power("b1", False), Acked(4, 3)]
    },
    "commit in doubt took effect": IN_DOUBT | {"resumed": [Resumed("t", 3)]},
    "commit in doubt did not": IN_DOUBT | WITHOUT_SECOND | {"resumed": [Resumed("t", 1)]},
    "commit is polled before its answer": IN_DOUBT
    | {"resumed": [poll("m", X, (4, 34)), Ended(3, "t", True)]},
    "compaction took half of a transaction": {"compacted": [Planned(Y, is_compacted=True)]}
    | ledgers([30, None, None, None, 34], [None, None, None, None, 35]),
    "unanswered tombstone took the key": {
        "judged": [Sent(14, K, "w", "a", None)],
        "final_keys": [log(K, None, None, None, None, None)],
    },
}


def events(changes):
    return [event for step in (SOUND | changes).values() for event in step]


@pytest.mark.parametrize("case", PLANTED)
def test_a_planted_fault_is_named(case):
    violation, changes = PLANTED[case]
    assert set(check(events(changes)).counts) == {violation}


def test_every_violation_is_planted():
    assert {violation for violation, _ in PLANTED.values()} == set(V)


@pytest.mark.parametrize("case", ALLOWED)
def test_what_kafka_allows_passes(case, tmp_path):
    written = History(tmp_path / "history", lambda _: None)
    for event in events(ALLOWED[case]):
        written.add(event)
    written.close()
    assert str(check(history.read(tmp_path / "history"))) == "no violation"


def test_any_changed_or_missing_byte_garbles_a_record():
    value = value_of(12, 30)
    assert id_of(value, None) == 12
    for at in range(len(value)):
        assert id_of(value[:at] + b"7" + value[at + 1 :], None) == GARBLED
        assert id_of(value[:at], None) == GARBLED
