"""kafka-python."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from logging.handlers import BufferingHandler
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)
from kafka.errors import KafkaError, KafkaTimeoutError

from polling import DEADLINE_SECONDS
from secured.access import Access, Refused


def _connect(kind: Any, settings: dict[str, Any]) -> Any:
    """A client that is refused only logs why, and tries again until its time is up."""
    logger, log = logging.getLogger("kafka.net.manager"), BufferingHandler(10_000)
    deadline = time.monotonic() + DEADLINE_SECONDS
    logger.addHandler(log)
    try:
        while True:
            try:
                return kind(bootstrap_timeout_ms=1000, **settings)
            except KafkaTimeoutError as error:
                lines = [record.getMessage() for record in log.buffer]
                is_refused = any("SaslAuthentication" in it or "[SSL" in it for it in lines)
                if is_refused or time.monotonic() > deadline:
                    raise Refused("\n".join(lines)) from error
    finally:
        logger.removeHandler(log)


@contextmanager
def _opened(kind: Any, access: Access, **settings: Any) -> Iterator[Any]:
    try:
        with closing(_connect(kind, access.for_kafka_python() | settings)) as client:
            yield client
    except KafkaError as error:
        raise Refused(repr(error)) from error


def produce(access: Access, topic: str, value: str) -> None:
    with _opened(KafkaProducer, access) as producer:
        producer.send(topic, value.encode()).get(DEADLINE_SECONDS)


def consume(access: Access, topic: str, group: str) -> str:
    settings = {"group_id": group, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    patience = DEADLINE_SECONDS * 1000
    with _opened(KafkaConsumer, access, consumer_timeout_ms=patience, **settings) as consumer:
        consumer.subscribe([topic])
        value = next(consumer).value
        consumer.commit()
        return str(value, "utf-8")


def _about(topic: str) -> Any:
    resource = ResourcePattern(ResourceType.TOPIC, topic)
    return ACLFilter(None, None, ACLOperation.ANY, ACLPermissionType.ANY, resource)


class Admin:
    def __init__(self, access: Access) -> None:
        self._client = KafkaAdminClient(**access.for_kafka_python())

    def close(self) -> None:
        self._client.close()

    def allow_writing(self, principal: str, topic: str) -> None:
        resource = ResourcePattern(ResourceType.TOPIC, topic)
        acl = ACL(principal, "*", ACLOperation.WRITE, ACLPermissionType.ALLOW, resource)
        if failed := self._client.create_acls([acl])["failed"]:
            raise Refused(repr(failed))

    def acls(self, topic: str) -> list[tuple[str, str]]:
        found, _ = self._client.describe_acls(_about(topic))
        return [(acl.principal, acl.operation.name) for acl in found]

    def delete_acls(self, topic: str) -> int:
        ((_, deleted, _),) = self._client.delete_acls([_about(topic)])
        return len(deleted)

    def set_user(self, user: str, mechanism: str, password: str) -> None:
        self._alter(UserScramCredentialUpsertion(user, mechanism, password))

    def credentials(self, user: str) -> list[tuple[str, int]]:
        found = self._client.describe_user_scram_credentials([user])[user]["credential_infos"]
        return [(info["mechanism"].name.replace("_", "-"), info["iterations"]) for info in found]

    def delete_user(self, user: str, mechanism: str) -> None:
        self._alter(UserScramCredentialDeletion(user, mechanism))

    def _alter(self, change: Any) -> None:
        if error := self._client.alter_user_scram_credentials([change])[change.user]:
            raise Refused(error)
