"""Exactly once, from end to end, while the application and the brokers are killed."""

import os
from collections import Counter
from contextlib import closing

import pytest

from chaos.probes import Line
from chaos.rig import Rig
from chaos.stability import Stability
from pipeline.application import Application
from pipeline.killer import Killer
from pipeline.worker import INPUT, OUTPUT, PARTITIONS, transform
from polling import until
from wire.errors import Error

SECONDS = int(os.environ.get("MILLRACE_PIPELINE_SECONDS", "0"))
SEED = int(os.environ.get("MILLRACE_FAULT_SEED", "1"))


def create(rig, topic):
    def is_created():
        with closing(Line(rig.address("broker1"))) as line:
            error = line.create(topic, PARTITIONS, 3).error
        return error in (Error.NONE, Error.TOPIC_ALREADY_EXISTS)

    until(is_created, topic)


@pytest.mark.timeout(2 * SECONDS + 300)
def test_every_input_is_in_the_output_exactly_once(tmp_path):
    settings = f"MILLRACE_FAULT_SEED={SEED} MILLRACE_PIPELINE_SECONDS={SECONDS}"
    print(f"{settings} tests/faults/run -s test_pipeline.py\nThe logs and data are in {tmp_path}")
    with closing(Rig(tmp_path, [], is_standalone=False)) as rig:
        create(rig, INPUT)
        create(rig, OUTPUT)
        with closing(Application(rig, tmp_path)) as application:
            killer = Killer(application, SEED)
            killer.run(SECONDS)
            application.drain()
            application.wait(Stability(rig, [OUTPUT]).is_reached, "the stable offsets")
            output, written = map(application.output, ["read_committed", "read_uncommitted"])

    stages = Counter(stage for it in application.processes for stage in it.after(0))
    hidden = sum(map(len, written.values())) - sum(map(len, output.values()))
    print(f"hits: {dict(killer.hits)}\nmisses: {dict(killer.misses)}")
    print(f"{application.inputs} inputs, {hidden} aborted outputs, transactions: {dict(stages)}")

    expected = Counter(transform(b"%d" % number) for number in range(application.inputs))
    found = Counter((partition, it) for partition, values in output.items() for it in values)
    missing, extra = list(expected - found), list(found - expected)
    assert (len(missing), missing[:5], len(extra), extra[:5]) == (0, [], 0, [])
    for values in output.values():
        numbers = [int(value.split()[0]) for value in values]
        for source in range(PARTITIONS):
            from_source = [number for number in numbers if number % PARTITIONS == source]
            assert from_source == sorted(from_source)
    assert set(killer.hits) == {kind.__name__ for kind in killer.kinds}
    assert hidden, "no output was aborted"
