"""Waiting for a condition, with a deadline that only a broken broker reaches."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEADLINE_SECONDS = 30


def until(probe: Callable[[], T | None], what: str = "the condition") -> T:
    """The first true value of `probe`."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value
