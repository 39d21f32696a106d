"""Requests that kafka-python encodes, and whose responses it decodes."""

from collections.abc import Mapping
from typing import Any

from kafka.protocol import admin, consumer, metadata, producer

from wire.connection import Request
from wire.encoding import Reader, Writer


def _build(kind: Any, fields: Mapping[str, Any]) -> Any:
    def nested(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [nested(name, element) for element in value]
        return _build(kind.fields[name].data_class, value) if isinstance(value, dict) else value

    return kind(**{name: nested(name, value) for name, value in fields.items()})


def request(api: str, version: int, **fields: Any) -> Request[Any]:
    """A dict stands for a struct. Fields that `version` lacks are left out."""
    module = next(m for m in (consumer, admin, producer, metadata) if hasattr(m, f"{api}Request"))
    kind, answer = getattr(module, f"{api}Request"), getattr(module, f"{api}Response")
    flexible = kind.flexible_version_q(version)

    # The connection itself writes and reads the count of tags that ends a flexible message.
    def read(r: Reader) -> Any:
        data = r.data[r.at :]
        response = answer.decode(data, version=version)
        r.take(r.left() - flexible)
        return response

    body = bytes(_build(kind, fields).encode(version=version))
    return Request(kind.API_KEY, Writer(version, flexible), [body[: len(body) - flexible]], read)
