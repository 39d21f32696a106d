"""kcat."""

import subprocess

from polling import DEADLINE_SECONDS
from secured.access import Access, Refused


def _run(access: Access, arguments: list[str], stdin: str = "") -> str:
    settings = [f"-X{name}={value}" for name, value in access.for_librdkafka().items()]
    command = ["kcat", "-b", access.address, *settings, *arguments]
    ran = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=DEADLINE_SECONDS
    )
    if ran.returncode:
        raise Refused(ran.stderr)
    return ran.stdout


def produce(access: Access, topic: str, value: str) -> None:
    _run(access, ["-P", "-t", topic], value)


def consume(access: Access, topic: str, group: str) -> str:
    settings = ["-Xauto.offset.reset=earliest", "-Xfetch.wait.max.ms=20"]
    return _run(access, ["-G", group, "-c", "1", "-D", "", *settings, topic])
