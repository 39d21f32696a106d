"""Three brokers, of which the one that coordinates every group here is killed, once."""

from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import pytest

from clients import confluent
from clients.groups import FOLLOWERS
from clients.member import Member
from clients.message import Message, Options
from polling import until
from wire.classic_member import ClassicMember, settle
from wire.consumer_group import describe
from wire.consumer_member import ConsumerMember, converge
from wire.errors import Error
from wire.group import Group
from wire.link import Link

PARTITIONS = range(3)
# It looks for its coordinator only as part of joining, and then reads again from its last commit.
ALWAYS_REJOINS = {"kafkajs"}


def write(cluster, topic, offsets):
    """The records, as a member notes them."""
    records = [(p, n, b"%d-%d" % (p, n)) for p in PARTITIONS for n in offsets]
    messages = [Message(value, partition=p) for p, _, value in records]
    confluent.produce(cluster.addresses, topic, messages, Options(idempotent=True))
    return records


def find_group(links, name):
    """The group, at whichever of the brokers comes to coordinate it."""

    def coordinator():
        nodes = {link.coordinator(name) for link in links.values()}
        return len(nodes) == 1 and links.get(nodes.pop())

    return Group(until(coordinator, f"a coordinator for {name}"), name)


def member_ids(group):
    modern = group.link.call(describe(group.name)).members
    return [(m.id, m.epoch) for m in modern] + [m.member_id for m in group.describe().members]


def wait_for_commits(group, topic, offset):
    expected = {(topic, p): offset for p in PARTITIONS}
    until(lambda: group.offsets() == expected, f"{group.name} to commit {offset}")


@pytest.fixture(scope="module")
def failover(cluster):
    with ExitStack() as stack:

        def connect(node):
            return stack.enter_context(closing(Link(cluster.brokers[node].address)))

        links = {node: connect(node) for node in cluster.brokers}
        spread = {find_group(links, f"spread-{n}").link for n in range(30)}
        victim, it = 1, SimpleNamespace(links=links, coordinators=len(spread), clients={})

        def doomed_group(prefix):
            groups = (find_group(links, f"{prefix}-{n}") for n in count())
            return next(group for group in groups if group.link is links[victim])

        for topic in [*FOLLOWERS, "by-hand"]:
            assert links[victim].create(topic, len(PARTITIONS), 3).error == 0
        for client in FOLLOWERS:
            group, records = doomed_group(client), write(cluster, client, range(10))
            member = Member(FOLLOWERS[client], cluster.addresses, client, group.name)
            stack.enter_context(closing(member))
            it.clients[client] = SimpleNamespace(member=member, group=group, records=records)
        for client, before in it.clients.items():
            assert before.member.read(len(before.records)) == before.records
            wait_for_commits(before.group, client, 10)
            before.ids, before.rebalances = member_ids(before.group), before.member.rebalances

        group = doomed_group("classic")
        it.classic = [ClassicMember(connect(victim), group.name) for _ in range(2)]
        settle(group, it.classic)
        name = doomed_group("modern").name
        it.modern = [ConsumerMember(links[victim], name, topics=["by-hand"]) for _ in range(2)]
        converge(it.modern, len(PARTITIONS))
        it.misdirected = ClassicMember(links[2], group.name).heartbeat()
        assert it.classic[0].commit(group, "by-hand", 7) == 0

        cluster.kill(victim)
        del links[victim]
        yield it


def test_coordinators_are_spread_and_other_brokers_refuse(failover):
    assert (failover.coordinators, failover.misdirected) == (3, Error.NOT_COORDINATOR)


def test_a_classic_generation_and_its_last_commit_survive(failover):
    group = find_group(failover.links, failover.classic[0].group)
    assert group.offsets() == {("by-hand", 0): 7}
    for member in failover.classic:
        member.link = group.link
        assert (member.heartbeat(), member.sync({})) == (0, (0, member.id.encode()))


def test_member_epochs_and_assignments_survive(failover):
    group = find_group(failover.links, failover.modern[0].group)
    for member in failover.modern:
        member.link, epoch, share = group.link, member.epoch, member.share
        assert (member.beat().error, member.epoch, member.share) == (0, epoch, share)


@pytest.mark.parametrize("client", FOLLOWERS)
def test_a_client_carries_on_and_its_successor_resumes(cluster, failover, follow, client):
    before = failover.clients[client]
    member, group = before.member, find_group(failover.links, before.group.name)
    records = sorted(before.records + write(cluster, client, range(10, 20)))
    member.wait_until(lambda: sorted(set(member.records)) == records, "every record")
    wait_for_commits(group, client, 20)
    if client not in ALWAYS_REJOINS:
        assert len(member.records) == len(records)
        assert (member_ids(group), member.rebalances) == (before.ids, before.rebalances)
    member.close()

    records = write(cluster, client, range(20, 30))
    assert follow(client, cluster.addresses, client, group.name).read(len(records)) == records
