"""The power cut is a real one."""

import os

import pytest

from volume import FILE_SYSTEMS


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_a_cut_keeps_what_was_synced_and_drops_the_rest(new_volume, file_system):
    volume = new_volume(file_system, 320)
    with (volume.path / "file").open("wb", buffering=0) as file:
        file.write(b"synced")
        os.fsync(file.fileno())
        file.write(b", and not" * 1000)
        volume.cut_power()
    volume.restore_power()
    assert (volume.path / "file").read_bytes().rstrip(b"\0").startswith(b"synced")
    assert b", and not" * 1000 not in (volume.path / "file").read_bytes()
