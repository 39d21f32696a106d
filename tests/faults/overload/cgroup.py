"""A memory cgroup of a test's own, in either version. No existing cgroup is changed."""

from pathlib import Path
from tempfile import mkdtemp

ROOT = Path("/sys/fs/cgroup")


def _own(controller: str) -> str | None:
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return next((path[1:] for _, names, path in rows if controller in names.split(",")), None)


def _parent() -> Path:
    if (own := _own("memory")) is not None:
        # A container may have its own group mounted as the root.
        return ROOT / "memory" / own if (ROOT / "memory" / own).exists() else ROOT / "memory"
    # In version 2 a group with processes has no limited children, so one above may have to do.
    nearest = ROOT / (_own("") or "")
    for group in (nearest, *nearest.parents):
        enabled = group / "cgroup.subtree_control"
        if enabled.exists() and "memory" in enabled.read_text().split():
            return group
    raise AssertionError("no cgroup above this process gives its children a memory controller")


class MemoryCap:
    """The kernel kills what exceeds it, since it may not swap."""

    def __init__(self, limit_bytes: int) -> None:
        self.path = Path(mkdtemp(prefix="millrace-", dir=_parent()))
        settings = {"memory.max": limit_bytes, "memory.swap.max": 0}
        if _own("memory") is not None:
            settings = {"memory.limit_in_bytes": limit_bytes, "memory.swappiness": 0}
        try:
            for name, value in settings.items():
                if value or (self.path / name).exists():
                    (self.path / name).write_text(str(value))
        except OSError:
            self.close()
            raise

    def around(self, command: list[str]) -> list[str]:
        return ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', str(self.path), *command]

    def close(self) -> None:
        self.path.rmdir()
