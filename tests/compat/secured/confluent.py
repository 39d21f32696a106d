"""confluent-kafka."""

from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialDeletion,
    UserScramCredentialUpsertion,
)
from confluent_kafka.cimpl import NewTopic

from polling import DEADLINE_SECONDS, until
from secured.access import Access, Refused


def produce(access: Access, topic: str, value: str) -> None:
    # It tries to connect for ever, and reports each failure to the callback.
    outcomes: list[Any] = []
    producer = Producer(access.for_librdkafka() | {"error_cb": outcomes.append})
    producer.produce(topic, value, on_delivery=lambda error, _: outcomes.append(error))
    until(lambda: (producer.poll(0), outcomes)[1], "a delivery or an error")
    producer.purge()
    if outcomes[0]:
        raise Refused(str(outcomes[0]))


def consume(access: Access, topic: str, group: str) -> str:
    settings = {"group.id": group, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 20}
    with closing(Consumer(access.for_librdkafka() | settings)) as consumer:
        consumer.subscribe([topic])
        message: Any = consumer.poll(DEADLINE_SECONDS)
        if message.error():
            raise Refused(str(message.error()))
        consumer.commit(message=message, asynchronous=False)
        return str(message.value(), "utf-8")


def _only(futures: Any) -> Any:
    (future,) = futures.values() if isinstance(futures, dict) else [futures]
    try:
        return future.result(DEADLINE_SECONDS)
    except KafkaException as error:
        raise Refused(str(error)) from error


def _mechanism(name: str) -> ScramMechanism:
    return ScramMechanism[name.replace("-", "_")]


def _writing(principal: str, topic: str) -> tuple[Any, ...]:
    resource = (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL)
    return (*resource, principal, "*", AclOperation.WRITE, AclPermissionType.ALLOW)


def _about(topic: str) -> AclBindingFilter:
    anyone: Any = None
    resource = (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL)
    return AclBindingFilter(*resource, anyone, anyone, AclOperation.ANY, AclPermissionType.ANY)


class Admin:
    def __init__(self, access: Access) -> None:
        self._client = AdminClient(access.for_librdkafka())

    def close(self) -> None:
        del self._client

    def create_topic(self, topic: str) -> None:
        _only(self._client.create_topics([NewTopic(topic, 1)]))

    def allow_prefix(self, principal: str, prefix: str) -> None:
        grant = (principal, "*", AclOperation.ALL, AclPermissionType.ALLOW)
        for kind in (ResourceType.TOPIC, ResourceType.GROUP):
            acl = AclBinding(kind, prefix, ResourcePatternType.PREFIXED, *grant)
            _only(self._client.create_acls([acl]))

    def allow_writing(self, principal: str, topic: str) -> None:
        _only(self._client.create_acls([AclBinding(*_writing(principal, topic))]))

    def acls(self, topic: str) -> list[tuple[str, str]]:
        found = _only(self._client.describe_acls(_about(topic)))
        return [(acl.principal, acl.operation.name) for acl in found]

    def delete_acls(self, topic: str) -> int:
        return len(_only(self._client.delete_acls([_about(topic)])))

    def set_user(self, user: str, mechanism: str, password: str) -> None:
        info = ScramCredentialInfo(_mechanism(mechanism), 4096)
        change = UserScramCredentialUpsertion(user, info, password.encode())
        _only(self._client.alter_user_scram_credentials([change]))

    def credentials(self, user: str) -> list[tuple[str, int]]:
        found = _only(self._client.describe_user_scram_credentials([user])).scram_credential_infos
        return [(info.mechanism.name.replace("_", "-"), info.iterations) for info in found]

    def delete_user(self, user: str, mechanism: str) -> None:
        change = UserScramCredentialDeletion(user, _mechanism(mechanism))
        _only(self._client.alter_user_scram_credentials([change]))
