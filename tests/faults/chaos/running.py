"""A trial from start to verdict, which keeps its evidence if it fails."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import mkdtemp

from chaos.history import Failed
from chaos.rig import Rig
from chaos.trial import Trial


@contextmanager
def running(
    file_systems: Sequence[str] = (),
    *,
    is_standalone: bool = False,
    has_transactions: bool = False,
    seed: int = 0,
) -> Iterator[Trial]:
    """The workload runs from entry. On exit all is healed, read and checked."""
    directory = Path(mkdtemp(prefix="millrace-faults-"))
    try:
        with (
            closing(Rig(directory, file_systems, is_standalone)) as rig,
            closing(Trial(rig, directory, seed, has_transactions)) as trial,
        ):
            try:
                trial.begin()
                yield trial
                trial.conclude()
            except Exception as error:
                trial.history.add(Failed(f"the run ended early: {error}"))
                (directory / "cluster.json").write_text(json.dumps(rig.survey(), indent=1))
                error.add_note(str(trial.judge()))
                keep_data(rig, directory)
                raise
            verdict = trial.judge()
            if verdict.counts:
                keep_data(rig, directory)
                raise AssertionError(str(verdict))
    except BaseException as error:
        error.add_note(f"The logs, the history and the data are in {directory}")
        raise
    shutil.rmtree(directory)


def keep_data(rig: Rig, directory: Path) -> None:
    """Volumes end with the rig."""
    for node in rig.nodes.values():
        node.end()
    for node in rig.nodes.values():
        if node.volume and not node.is_dark:
            subprocess.run(["cp", "--archive", node.data, directory / node.name], check=False)
