"""A member of a group that the broker assigns (KIP-848), which beats when the test says."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from polling import until
from wire.consumer_group import Beat, Share, describe, heartbeat
from wire.fetch import FOREVER_MS
from wire.group import Group
from wire.link import Link

JOIN, LEAVE, LEAVE_FOR_NOW = 0, -1, -2


class ConsumerMember:
    def __init__(self, link: Link, group: str, **options: Any) -> None:
        """`options` are what it says on joining."""
        self.link, self.group = link, group
        self.options: dict[str, Any] = {"rebalance_timeout_ms": FOREVER_MS, **options}
        self.id, self.epoch = uuid4().hex, JOIN
        self.share: Share = set()

    def beat(self, epoch: int | None = None, **changes: Any) -> Beat:
        """Reports the share that it was last given as owned, and takes the new one."""
        epoch = self.epoch if epoch is None else epoch
        usual: dict[str, Any] = (
            self.options | {"owned": set()} if epoch == JOIN else {"owned": self.share}
        )
        answer = self.link.call(heartbeat(self.group, self.id, epoch, **usual | changes))
        if not answer.error:
            self.id, self.epoch = answer.member or self.id, answer.epoch
            self.share = self.share if answer.share is None else answer.share
        return answer

    def commit(self, group: Group, topic: str, offset: int, **overrides: Any) -> int:
        sender: dict[str, Any] = {"member_id": self.id, "generation_id_or_member_epoch": self.epoch}
        return group.commit(topic, offset, **sender | overrides)


def converge(members: Sequence[ConsumerMember], partitions: int) -> None:
    """Beats until the group is stable with so many partitions, and none ever has two owners."""

    def stable() -> bool:
        for member in members:
            assert member.beat().error == 0
            owned = [partition for each in members for partition in each.share]
            assert len(owned) == len(set(owned)), "a partition has two owners"
        group = members[0].link.call(describe(members[0].group))
        told = all(member.epoch == group.epoch for member in members)
        return group.state == "Stable" and told and len(owned) == partitions

    until(stable, f"{partitions} partitions to be shared")
