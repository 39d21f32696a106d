"""A broker with a SASL_SSL listener and a mutual TLS one, and two users of each."""

import re
from pathlib import Path

from broker_process import Broker
from secured.access import Access
from secured.authority import Authority
from secured.confluent import Admin

MECHANISMS = ["SCRAM-SHA-256", "SCRAM-SHA-512"]
PASSWORD = "correct horse"


class Site:
    """ann may use the topics and groups named `compat-*`. bob may do nothing."""

    def __init__(self, directory: Path) -> None:
        self.authority = Authority(directory, "authority")
        self.stranger = Authority(directory, "stranger")
        certificate, key = self.authority.issue("localhost")
        (directory / "password").write_text(PASSWORD)
        flags = {
            "--security": "sasl_ssl",
            "--listeners": "mutual=mtls://localhost:0",
            "--tls-cert": certificate,
            "--tls-key": key,
            "--tls-client-ca": self.authority.certificate,
            "--admin": "admin",
            "--admin-password-file": directory / "password",
            "--group-join-delay": "1ms",
        }
        self.broker = Broker(directory, 1, *(f"{flag}={value}" for flag, value in flags.items()))

    def prepare(self) -> None:
        self.admin = Admin(self.login("admin"))
        for mechanism in MECHANISMS:
            for user in ("ann", "bob"):
                self.admin.set_user(user, mechanism, PASSWORD)
        for principal in ("User:ann", "User:CN=ann"):
            self.admin.allow_prefix(principal, "compat-")

    def login(self, user: str, mechanism: str = MECHANISMS[0]) -> Access:
        return Access(self.broker.address, self.authority.certificate, mechanism, user, PASSWORD)

    def certified(self, user: str, signer: Authority | None = None) -> Access:
        listener = re.search(r"listener mutual .* on \S+:(\d+)", self.broker.log.read_text())
        assert listener, self.broker.log_tail()
        identity = (signer or self.authority).issue(user)
        return Access(f"localhost:{listener[1]}", self.authority.certificate, identity=identity)
