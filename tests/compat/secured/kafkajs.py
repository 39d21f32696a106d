"""kafkajs, which cannot manage users."""

import json
import subprocess
from pathlib import Path
from typing import Any

from polling import DEADLINE_SECONDS
from secured.access import Access, Refused


def _run(access: Access, action: str, *words: str) -> Any:
    ran = subprocess.run(
        ["node", Path(__file__).with_suffix(".js"), action, *words],
        input=json.dumps(access.for_kafkajs()),
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    if ran.returncode:
        raise Refused(ran.stderr)
    return json.loads(ran.stdout)


def produce(access: Access, topic: str, value: str) -> None:
    _run(access, "produce", topic, value)


def consume(access: Access, topic: str, group: str) -> str:
    return str(_run(access, "consume", topic, group))


class Admin:
    def __init__(self, access: Access) -> None:
        self._access = access

    def close(self) -> None:
        """Each call is a process of its own."""

    def allow_writing(self, principal: str, topic: str) -> None:
        _run(self._access, "allowWriting", topic, principal)

    def acls(self, topic: str) -> list[tuple[str, str]]:
        return list(map(tuple, _run(self._access, "acls", topic)))

    def delete_acls(self, topic: str) -> int:
        return int(_run(self._access, "deleteAcls", topic))
