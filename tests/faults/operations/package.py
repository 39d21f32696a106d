"""The Debian package, made of the programs under test."""

import os
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]


def build(directory: Path) -> Path:
    programs = Path(os.environ["MILLRACE_BROKER"]).parent
    command: list[str | Path] = [REPOSITORY / "packaging/build-deb", "--out", directory, programs]
    # Compressing debug builds would take most of the time.
    environment = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none", "CARGO_NET_OFFLINE": "true"}
    return Path(subprocess.check_output(command, env=environment, text=True).strip())
