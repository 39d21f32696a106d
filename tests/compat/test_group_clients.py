"""Real clients in consumer groups, on one broker."""

import pytest

from clients.groups import FOLLOWERS
from polling import until
from wire.group import Group
from wire.records import batch


def write(link, topic, partitions, offsets):
    """The records, as a member notes them."""
    for p in range(partitions):
        assert link.produce(topic, batch([b"%d-%d" % (p, n) for n in offsets]), p).error == 0
    return [(p, n, b"%d-%d" % (p, n)) for p in range(partitions) for n in offsets]


@pytest.mark.parametrize("client", FOLLOWERS)
def test_a_client_consumes_commits_and_resumes(address, link, new_topic, group, follow, client):
    topic = new_topic(3)
    for offsets in [range(20), range(20, 30)]:
        records = write(link, topic, 3, offsets)
        member = follow(client, address, topic, group.name)
        assert member.read(len(records)) == records
        member.close()
        assert group.offsets() == {(topic, p): offsets.stop for p in range(3)}
        until(lambda: group.listed().group_state == "Empty", "the member to have left")


def test_members_share_partitions_and_take_over_from_a_leaver(address, link, new_topic, follow):
    """Every client's group runs at once, since most of the time goes on waiting for heartbeats."""
    topic = new_topic(6)
    groups = {
        client: [follow(client, address, topic, f"{topic}-{client}") for _ in range(2)]
        for client in FOLLOWERS
    }
    for client, (first, second) in groups.items():
        first.wait_until(
            lambda a=first, b=second: len(a.partitions) == 3 == len(b.partitions - a.partitions),
            f"an even split among {client}",
        )
    write(link, topic, 6, range(5))
    for client, members in groups.items():
        for member in members:
            assert {partition for partition, _, _ in member.read(15)} == member.partitions, client
        members[1].leaving.set()
    for _, leaver in groups.values():
        leaver.close()
    later = write(link, topic, 6, range(5, 10))
    for client, (stayer, _) in groups.items():
        assert [record for record in stayer.read(45) if record[1] >= 5] == later, client
        stayer.leaving.set()


def test_different_clients_share_a_group(address, link, new_topic, group, follow):
    topic, clients = new_topic(4), ["confluent-roundrobin", "kafka-python", "aiokafka", "kcat"]
    members = [follow(client, address, topic, group.name) for client in clients]
    until(lambda: sorted(sorted(m.partitions) for m in members) == [[0], [1], [2], [3]])
    records = write(link, topic, 4, range(5))
    assert sorted(record for member in members for record in member.read(5)) == records


def test_a_client_starts_from_an_offset_that_a_tool_set(address, link, topic, follow):
    records, members = write(link, topic, 1, range(10)), {}
    for client in FOLLOWERS:
        assert Group(link, f"{topic}-{client}").commit(topic, 4) == 0
        members[client] = follow(client, address, topic, f"{topic}-{client}")
    for client, member in members.items():
        assert member.read(6) == records[4:], client
        member.leaving.set()
