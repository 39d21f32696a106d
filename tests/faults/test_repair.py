"""`millrace log repair` on a disk that has no room for it."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from broker_process import Broker
from volume import Volume


def millrace(*arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
    program = Path(os.environ["MILLRACE_BROKER"]).with_name("millrace")
    command = [str(program), *arguments]
    return subprocess.run(command, input=given, capture_output=True, text=True, check=False)


def test_a_repair_without_room_fails_and_can_be_repeated(
    new_volume: Callable[[str, int], Volume], tmp_path: Path
) -> None:
    broker = Broker(tmp_path, 1)
    millrace("-b", broker.address, "topic", "create", "t").check_returncode()
    for letter in "abc":
        millrace("-b", broker.address, "produce", "t", given=letter * 500_000).check_returncode()
    broker.stop()

    volume = new_volume("ext4", 32)
    data = volume.path / "data"
    shutil.copytree(broker.data, data, ignore=shutil.ignore_patterns("reserve"))
    segment = max(data.glob("replicas/*/*.log"), key=lambda path: path.stat().st_size)
    damaged = segment.read_bytes().replace(b"aaaa", b"aaab", 1)
    segment.write_bytes(damaged)
    filler = volume.path / "filler"
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=64k"], check=False)

    refused = millrace("log", "repair", str(data))
    assert refused.returncode == 1
    assert "no room" in refused.stderr
    assert segment.read_bytes() == damaged
    assert not list(data.glob("replicas/*/*.partial"))

    filler.unlink()
    assert "lost offset 0;" in millrace("log", "repair", str(data)).stdout
    millrace("log", "verify", str(data)).check_returncode()
