"""Every kind of fault, mixed from a seed."""

import os

import pytest

from chaos.nemesis import Nemesis
from chaos.running import running
from volume import FILE_SYSTEMS

SECONDS = int(os.environ.get("MILLRACE_FAULT_SECONDS", "15"))
SEED = int(os.environ.get("MILLRACE_FAULT_SEED", "1"))


@pytest.mark.timeout(2 * SECONDS + 300)
def test_random_faults_lose_nothing():
    settings = f"MILLRACE_FAULT_SEED={SEED} MILLRACE_FAULT_SECONDS={SECONDS}"
    print(f"{settings} tests/faults/run -s test_random.py")
    with running(list(FILE_SYSTEMS), has_transactions=True, seed=SEED) as trial:
        nemesis = Nemesis(trial, SEED)
        nemesis.run(SECONDS)
        dropped = trial.network.dropped()
    epochs = sum(row["epoch"] for row in trial.survey["partitions"] if "plain" in row["id"])
    print(f"faults: {dict(nemesis.done)}\nevents: {dict(trial.tally)}")
    print(f"{dropped} packets dropped, {epochs} changes of leader in the plain topic")
    assert dropped
    assert epochs
    assert all(trial.tally[kind] for kind in ["Acked", "Refused", "Polled", "Committed", "Log"])
    assert all(trial.tally[kind] for kind in ["Ending", "Resumed", "Stable", "aborts"])
