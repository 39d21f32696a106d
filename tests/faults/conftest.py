"""Fixtures that several kinds of fault share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp

import pytest

from volume import Volume


@pytest.fixture
def new_volume(tmp_path: Path) -> Iterator[Callable[[str, int], Volume]]:
    """Mounts a file system of the given kind and size in MiB."""
    with ExitStack() as volumes:

        def mount(file_system: str, mebibytes: int) -> Volume:
            volume = Volume(Path(mkdtemp(dir=tmp_path)), file_system, mebibytes)
            return volumes.enter_context(closing(volume))

        yield mount
