"""Ways to fill a volume: as a producer, and as another program."""

import errno
import os
from contextlib import closing
from pathlib import Path

from broker_process import Program
from polling import until
from wire.errors import Error
from wire.link import Link
from wire.produce import Produced, produce
from wire.records import batch

BEGINS, ENDS = "so writes are refused", "so writes resume"


def count_lines(program: Program, text: str) -> int:
    return program.log.read_text().count(text)


def place_on(volume: Path, directory: Path) -> Path:
    """A program's directory whose data is on the volume, and whose log is not."""
    (volume / "data").mkdir()
    directory.mkdir()
    (directory / "data").symlink_to(volume / "data")
    return directory


def produce_until_refused(address: str, topic: str, partitions: int, size: int) -> list[int]:
    """How many records each partition acknowledged. All partitions are written at once."""
    data, counts = batch([os.urandom(size)]), [0] * partitions
    request = produce(topic, dict.fromkeys(range(partitions), data), version=9)
    with closing(Link(address)) as link:
        while True:
            rows = link.call(request)
            for row in rows:
                assert row.error in (Error.NONE, Error.KAFKA_STORAGE_ERROR)
                counts[row.partition] += not row.error
            if any(row.error for row in rows):
                return counts


def produce_when_possible(link: Link, topic: str, value: bytes) -> Produced:
    def attempt() -> Produced | None:
        row = link.produce(topic, batch([value]))
        assert row.error in (Error.NONE, Error.KAFKA_STORAGE_ERROR)
        return None if row.error else row

    return until(attempt, "writes to resume")


class Hog:
    """Another program on the volume. It writes nothing, so it is quick."""

    def __init__(self, volume: Path) -> None:
        self.directory = volume / "hog"
        self.directory.mkdir()
        self.blocks = self.directory / "blocks"
        self.blocks.touch()
        self.files = 0

    def take_bytes(self, leaving: int = 0) -> None:
        with self.blocks.open("ab") as file:
            size = 1 << 30
            while size >= 4096:
                status = os.fstatvfs(file.fileno())
                if leaving and status.f_bavail * status.f_frsize - size < leaving:
                    size //= 2
                    continue
                try:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    size //= 2

    def take_inodes(self, leaving: int = 0) -> None:
        while os.statvfs(self.directory).f_favail > leaving:
            (self.directory / str(self.files)).touch()
            self.files += 1

    def leave(self) -> None:
        os.truncate(self.blocks, 0)
        while self.files:
            self.files -= 1
            (self.directory / str(self.files)).unlink()
