"""kcat, which as packaged by distributions brings an older librdkafka."""

import subprocess

from polling import DEADLINE_SECONDS


def kcat(address: str, *arguments: str, stdin: bytes = b"") -> bytes:
    command = ["kcat", "-b", address, *arguments]
    return subprocess.check_output(command, input=stdin, timeout=DEADLINE_SECONDS)


def write(address: str, topic: str, lines: bytes, *arguments: str) -> None:
    kcat(address, "-P", "-t", topic, *arguments, stdin=lines)


def read(address: str, topic: str, *arguments: str) -> bytes:
    """Reads to the end, which kcat learns from a fetch that waits and comes back empty."""
    settings = ["-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20"]
    return kcat(address, "-C", "-t", topic, "-e", "-q", *settings, *arguments)
