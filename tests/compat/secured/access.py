"""How a client connects, under each client's names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


class Refused(Exception):
    """The client's own words."""


@dataclass(frozen=True)
class Access:
    address: str
    authority: Path
    # Empty for mutual TLS.
    mechanism: str = ""
    user: str = ""
    password: str = ""
    # A certificate and its key.
    identity: tuple[Path, Path] | None = None

    @property
    def protocol(self) -> str:
        return "SASL_SSL" if self.mechanism else "SSL"

    def _named(self, files: list[str], login: list[str]) -> dict[str, Any]:
        paths = map(str, [self.authority, *(self.identity or [])])
        words = [self.mechanism, self.user, self.password] if self.mechanism else []
        return dict([*zip(files, paths, strict=False), *zip(login, words, strict=False)])

    def for_librdkafka(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.address,
            "security.protocol": self.protocol,
        } | self._named(
            ["ssl.ca.location", "ssl.certificate.location", "ssl.key.location"],
            ["sasl.mechanisms", "sasl.username", "sasl.password"],
        )

    def for_kafka_python(self) -> dict[str, Any]:
        return {
            "bootstrap_servers": self.address,
            "security_protocol": self.protocol,
        } | self._named(
            ["ssl_cafile", "ssl_certfile", "ssl_keyfile"],
            ["sasl_mechanism", "sasl_plain_username", "sasl_plain_password"],
        )

    def for_kafkajs(self) -> dict[str, Any]:
        return {"address": self.address} | self._named(
            ["ca", "cert", "key"], ["mechanism", "username", "password"]
        )
