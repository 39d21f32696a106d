"""Describing and altering settings."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

from polling import until
from wire.link import Link

TOPIC, BROKER, GROUP = 2, 4, 32
SET, DELETE, APPEND, SUBTRACT = range(4)


class Source(IntEnum):
    TOPIC = 1
    DYNAMIC_BROKER = 2
    STATIC_BROKER = 4
    DEFAULT = 5


class Configs:
    """The settings of one topic, broker or group."""

    def __init__(self, link: Link, name: str, kind: int = TOPIC) -> None:
        self.link = link
        self.resource = {"resource_type": kind, "resource_name": name}

    def describe(self, keys: list[str] | None = None, version: int = 4, **flags: bool) -> Any:
        resources = [self.resource | {"configuration_keys": keys}]
        (only,) = self.link.ask("DescribeConfigs", version, resources=resources, **flags).results
        return only

    def rows(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        answer = self.describe(*arguments, **options)
        assert answer.error_code == 0
        return {row.name: row for row in answer.configs}

    def overrides(self) -> dict[str, str]:
        return {k: row.value for k, row in self.rows().items() if row.config_source == Source.TOPIC}

    def wait_for(self, overrides: Mapping[str, str]) -> None:
        """Kafka answers a change before its brokers have heard of it."""
        until(lambda: self.overrides() == overrides, f"the settings to be {overrides}")

    def replace(self, settings: Mapping[str, str | None], version: int = 2, **flags: bool) -> Any:
        rows = [{"name": name, "value": value} for name, value in settings.items()]
        return self._alter("AlterConfigs", version, rows, flags)

    def change(self, *changes: tuple[int, str, str | None], version: int = 1, **flags: bool) -> Any:
        """Each change is an operation, a name and a value."""
        rows = [{"config_operation": how, "name": k, "value": v} for how, k, v in changes]
        return self._alter("IncrementalAlterConfigs", version, rows, flags)

    def _alter(self, api: str, version: int, rows: Sequence[Any], flags: dict[str, bool]) -> Any:
        resources = [self.resource | {"configs": rows}]
        (only,) = self.link.ask(api, version, resources=resources, **flags).responses
        return only
