"""A file system on a loop device, which can be filled up or lose its power."""

import fcntl
import os
import struct
import subprocess
from pathlib import Path

from polling import until

FILE_SYSTEMS = {
    "ext4": ["mkfs.ext4", "-q", "-m", "0", "-b", "4096"],
    "xfs": ["mkfs.xfs", "-q"],
}
# ext4 and XFS share the ioctl and its flag, which drops all that is not on the device yet.
SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = 2


class Volume:
    """XFS needs 300 MiB or more. The image is sparse."""

    def __init__(self, directory: Path, file_system: str, mebibytes: int) -> None:
        self.path = directory / "mount"
        self.image = directory / "image"
        self.path.mkdir(parents=True)
        with self.image.open("wb") as image:
            image.truncate(mebibytes << 20)
        subprocess.run([*FILE_SYSTEMS[file_system], self.image], check=True)
        self._mount()

    def free_bytes(self) -> int:
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def cut_power(self) -> None:
        """From now on every call fails, and what was not synced is gone."""
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Were the volume not mounted, this would shut down the file system around it.
            assert os.fstat(descriptor).st_dev == self._device != self.image.stat().st_dev
            fcntl.ioctl(descriptor, SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        finally:
            os.close(descriptor)

    def restore_power(self) -> None:
        """Every program that used the volume must have ended."""
        self._unmount()
        self._mount()

    def close(self) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.image.unlink()

    def _mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self.image, self.path], check=True)
        self._device = self.path.stat().st_dev

    def _unmount(self) -> None:
        # The kernel lets go of a dead process's io_uring, and so of its files, a little later.
        command = ["umount", str(self.path)]
        until(lambda: subprocess.run(command, capture_output=True).returncode == 0, "the unmount")
