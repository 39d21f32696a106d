"""The commands in docs/operations.md."""

import re

from operations.package import REPOSITORY


def commands(heading: str) -> list[str]:
    """The shell blocks between this heading and the next."""
    text = (REPOSITORY / "docs/operations.md").read_text()
    section = re.search(rf"^##+ {heading}\n(.*?)(?=^##+ |\Z)", text, re.M | re.S)
    assert section, f"the manual has no heading {heading!r}"
    return re.findall(r"^```sh\n(.*?)^```", section[1], re.M | re.S)
