"""What groups keep when their only broker is killed or stopped."""

import pytest

from polling import until
from wire.classic_member import ClassicMember, settle
from wire.consumer_member import ConsumerMember, converge
from wire.group import Group


def restart(broker, connect, executors, end):
    """Comes back with another number of cores."""
    getattr(broker, end)()
    broker.start(executors=4 if executors == 1 else 1)
    return connect(broker.address)


def create(link, topic, partitions):
    assert link.create(topic, partitions).error == 0
    link.wait_for(topic, partitions)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_offsets_and_their_deletions_survive(broker, connect, executors, end):
    link = connect(broker.address)
    create(link, "kept", 2)
    create(link, "recreated", 1)
    groups = [Group(link, f"group-{n}") for n in range(12)]
    for n, group in enumerate(groups):
        stale = [group.commit("kept", 99), group.commit("kept", 1, 1), group.commit("recreated", 1)]
        assert [*stale, group.commit("kept", n, epoch=3, metadata=group.name)] == [0] * 4
        assert group.delete_offset("kept", 1) == 0
    assert (groups.pop().delete(), link.delete("recreated").error) == (0, 0)
    create(link, "recreated", 1)

    link = restart(broker, connect, executors, end)

    for n in range(11):
        group = Group(link, f"group-{n}")
        until(lambda group=group, n=n: group.offsets() == {("kept", 0): n})
        assert group.committed("kept") == (n, 3, group.name)
    deleted = Group(link, "group-11")
    assert (deleted.offsets(), deleted.describe(5).group_state) == ({}, "Dead")


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_members_of_both_protocols_carry_on(broker, connect, executors, end):
    link = connect(broker.address)
    create(link, "orders", 4)
    classic = [ClassicMember(connect(broker.address), "classic", instance=i) for i in [None, "a"]]
    settle(Group(link, "classic"), classic)
    Group(link, "modern")
    modern = [ConsumerMember(link, "modern", topics=["orders"]) for _ in range(2)]
    converge(modern, 4)
    before = [(member.epoch, member.share) for member in modern]

    link = restart(broker, connect, executors, end)

    for members in [classic, modern]:
        group = Group(link, members[0].group)
        for member in members:
            member.link = link
            assert member.commit(group, "orders", 1) == 0
    assert [(m.heartbeat(), m.sync({})) for m in classic] == [
        (0, (0, m.id.encode())) for m in classic
    ]
    converge(modern, 4)
    assert [(member.epoch, member.share) for member in modern] == before
    returned = ClassicMember(link, "classic", instance="a")
    assert returned.join().generation_id == classic[1].generation
