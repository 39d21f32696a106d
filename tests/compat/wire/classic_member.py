"""A member of a classic group, whose every request the test decides."""

from collections.abc import Sequence
from typing import Any

from kafka.protocol.consumer import ConsumerProtocolSubscription

from polling import until
from wire.borrowed import request
from wire.errors import Error
from wire.fetch import FOREVER_MS
from wire.group import Group
from wire.link import Link


def subscription(*topics: str) -> bytes:
    return bytes(ConsumerProtocolSubscription(version=0, topics=list(topics)).encode())


class ClassicMember:
    """Needs a connection of its own, since a join holds up the answers behind it."""

    def __init__(
        self,
        link: Link,
        group: str,
        *,
        instance: str | None = None,
        protocols: Sequence[str] = ("range",),
        metadata: bytes = subscription(),
        **options: Any,
    ) -> None:
        """`options` are further fields of its JoinGroup requests."""
        self.link, self.group, self.instance = link, group, instance
        self.protocols, self.metadata = protocols, metadata
        timeouts = {"session_timeout_ms": FOREVER_MS, "rebalance_timeout_ms": FOREVER_MS}
        self.options = {"protocol_type": "consumer", **timeouts, **options}
        self.id, self.generation, self.chosen = "", -1, protocols[0] if protocols else ""

    def identity(self) -> dict[str, Any]:
        return {"member_id": self.id, "group_instance_id": self.instance}

    def send_join(self, version: int = 9) -> None:
        protocols = [{"name": name, "metadata": self.metadata} for name in self.protocols]
        fields = {"group_id": self.group, "protocols": protocols} | self.identity() | self.options
        self.pending = self.link.send(request("JoinGroup", version, **fields))

    def joined(self) -> Any:
        answer = self.link.receive(self.pending)
        if answer.error_code in (0, Error.MEMBER_ID_REQUIRED):
            self.id, self.generation = answer.member_id, answer.generation_id
            self.chosen = answer.protocol_name
        return answer

    def start_join(self, version: int = 9) -> None:
        """Gets an id first, if the broker will insist on that."""
        if version >= 4 and not self.id and not self.instance:
            self.send_join(version)
            assert self.joined().error_code == Error.MEMBER_ID_REQUIRED
        self.send_join(version)

    def join(self, version: int = 9) -> Any:
        self.start_join(version)
        return self.joined()

    def _in_generation(self, overrides: dict[str, Any]) -> dict[str, Any]:
        fields = {"group_id": self.group, "generation_id": self.generation}
        return fields | self.identity() | overrides

    def send_sync(self, shares: dict[str, bytes], version: int = 5, **overrides: Any) -> None:
        rows = [{"member_id": member, "assignment": share} for member, share in shares.items()]
        chosen = {"protocol_type": self.options["protocol_type"], "protocol_name": self.chosen}
        fields = self._in_generation(chosen | overrides)
        self.pending = self.link.send(request("SyncGroup", version, assignments=rows, **fields))

    def synced(self) -> tuple[int, bytes]:
        """The error and the member's share."""
        answer = self.link.receive(self.pending)
        return answer.error_code, bytes(answer.assignment)

    def sync(self, shares: dict[str, bytes], *version: int, **overrides: Any) -> tuple[int, bytes]:
        self.send_sync(shares, *version, **overrides)
        return self.synced()

    def heartbeat(self, version: int = 4, **overrides: Any) -> int:
        return int(self.link.ask("Heartbeat", version, **self._in_generation(overrides)).error_code)

    def await_rebalance(self) -> None:
        until(lambda: self.heartbeat() == Error.REBALANCE_IN_PROGRESS, "a rebalance")

    def commit(self, group: Group, topic: str, offset: int, **overrides: Any) -> int:
        sender: dict[str, Any] = {"generation_id_or_member_epoch": self.generation}
        return group.commit(topic, offset, **sender | self.identity() | overrides)

    def leave(self, version: int = 5, **overrides: Any) -> int:
        """The request's error, or else the member's."""
        who = self.identity() | overrides
        fields = {"group_id": self.group, "member_id": who["member_id"], "members": [who]}
        answer = self.link.ask("LeaveGroup", version, **fields)
        return int(answer.error_code or sum(row.error_code for row in answer.members))


def join_all(group: Group, members: Sequence[ClassicMember]) -> list[Any]:
    """Brings new members into one generation, led by the first. Returns what each was told."""
    leader, *followers = members
    answer = leader.join()
    assert answer.error_code == 0
    if not followers:
        return [answer]
    for follower in followers:
        follower.start_join()
    until(lambda: len(group.describe().members) == len(members), "every join to arrive")
    leader.send_join()
    return [member.joined() for member in members]


def settle(group: Group, members: Sequence[ClassicMember]) -> None:
    """Makes a stable group, in which each member's share is its first id."""
    join_all(group, members)
    shares = {member.id: member.id.encode() for member in members}
    assert [member.sync(shares) for member in members] == [(0, s) for s in shares.values()]
