"""Groups that the broker assigns (KIP-848)."""

import pytest

from polling import until
from wire.classic_member import settle
from wire.configs import GROUP, SET, Configs
from wire.consumer_group import describe
from wire.consumer_member import JOIN, LEAVE, LEAVE_FOR_NOW, ConsumerMember, converge
from wire.errors import Error

REFUSED_JOINS = {
    "no-subscription": ({"topics": None}, Error.INVALID_REQUEST),
    "no-rebalance-timeout": ({"rebalance_timeout_ms": -1}, Error.INVALID_REQUEST),
    "no-owned-list": ({"owned": None}, Error.INVALID_REQUEST),
    "empty-instance-id": ({"instance": ""}, Error.INVALID_REQUEST),
    "empty-rack": ({"rack": ""}, Error.INVALID_REQUEST),
    "unknown-assignor": ({"assignor": "no-such"}, Error.UNSUPPORTED_ASSIGNOR),
    "bad-regex": ({"regex": "("}, Error.INVALID_REGULAR_EXPRESSION),
}


@pytest.fixture
def subscriber(link, group):
    return lambda *topics, **options: ConsumerMember(link, group.name, topics=topics, **options)


def whole(link, *topics):
    rows = map(link.describe, topics)
    return {(row.id, partition.index) for row in rows for partition in row.partitions}


def sizes(members):
    return sorted(len(member.share) for member in members)


@pytest.mark.parametrize("version", [0, 1])
def test_a_lone_member_at_every_version(link, group, subscriber, new_topic, version):
    topic = new_topic(3)
    member = subscriber(topic, rack="north")
    # In version 0 the broker may choose the id.
    member.id = member.id if version else ""
    answer = member.beat(version=version)
    assert (answer.error, answer.member) == (0, member.id)
    assert (bool(member.id), answer.epoch > 0, answer.interval_ms > 0) == (True, True, True)
    converge([member], 3)
    assert member.share == whole(link, topic)
    assert member.beat(owned=None).share is None

    described = link.call(describe(group.name, version))
    (row,) = described.members
    assert (described.assignor, described.assignment_epoch) == ("uniform", member.epoch)
    assert (row.id, row.epoch, row.rack, row.client) == (member.id, member.epoch, "north", "compat")
    assert (row.topics, row.share, row.target) == ([topic], member.share, member.share)
    assert row.kind == (1 if version else None)

    assert member.beat(LEAVE, version=version).epoch == LEAVE
    described = link.call(describe(group.name, version))
    assert (described.state, described.members) == ("Empty", [])


@pytest.mark.parametrize("case", REFUSED_JOINS)
def test_a_refused_join(subscriber, case):
    changes, error = REFUSED_JOINS[case]
    assert subscriber("orders").beat(**changes).error == error


def test_a_join_needs_both_ids(link, subscriber):
    assert ConsumerMember(link, "", topics=["orders"]).beat().error == Error.INVALID_REQUEST
    member = subscriber("orders")
    member.id = ""
    assert member.beat().error == Error.INVALID_REQUEST


@pytest.mark.parametrize("assignor", ["range", "uniform"])
def test_members_share_partitions_and_take_over_from_a_leaver(
    link, group, subscriber, new_topic, assignor
):
    topic, members = new_topic(7), []
    for expected in [[7], [3, 4], [2, 2, 3]]:
        members.append(subscriber(topic, assignor=assignor))
        converge(members, 7)
        assert sizes(members) == expected
    assert link.call(describe(group.name)).assignor == assignor
    assert members.pop(0).beat(LEAVE).error == 0
    converge(members, 7)
    assert sizes(members) == [3, 4]


def test_range_gives_a_member_the_same_partitions_of_each_topic(subscriber, new_topic):
    topics = new_topic(3), new_topic(3)
    members = [subscriber(*topics, assignor="range") for _ in range(2)]
    converge(members, 6)
    assert sorted(sorted(p for _, p in m.share) for m in members) == [[0, 0, 1, 1], [2, 2]]


def test_uniform_balances_across_topics_and_moves_little(subscriber, new_topic):
    topics = new_topic(3), new_topic(3)
    members = [subscriber(*topics) for _ in range(2)]
    converge(members, 6)
    assert sizes(members) == [3, 3]
    before = [member.share for member in members]
    converge([*members, subscriber(*topics)], 6)
    assert sizes(members) == [2, 2]
    assert all(member.share < share for member, share in zip(members, before, strict=True))


@pytest.mark.parametrize("assignor", ["range", "uniform"])
def test_a_member_gets_only_what_it_subscribes_to(link, subscriber, new_topic, assignor):
    first, second = new_topic(2), new_topic(2)
    narrow, wide = (subscriber(*t, assignor=assignor) for t in [[first], [first, second]])
    converge([narrow, wide], 4)
    assert set() < narrow.share <= whole(link, first)
    assert wide.beat(topics=[second]).error == 0
    until(lambda: converge([narrow, wide], 4) or narrow.share == whole(link, first))
    assert wide.share == whole(link, second)


def test_a_partition_moves_only_once_it_is_given_up(link, group, subscriber, new_topic):
    topic = new_topic(2)
    old, new = subscriber(topic), subscriber(topic)
    converge([old], 2)
    both, epoch = old.share, old.epoch
    assert new.beat().error == 0
    until(lambda: old.beat(owned=both) and len(old.share) == 1, "a revocation")
    assert (old.beat(owned=both).epoch, new.beat().error, new.share) == (epoch, 0, set())
    assert link.call(describe(group.name)).state == "Reconciling"
    converge([old, new], 2)
    assert (new.share, old.epoch > epoch) == (both - old.share, True)


def test_a_member_that_does_not_give_up_in_time_is_dropped(subscriber, new_topic):
    topic = new_topic(2)
    stubborn, new = subscriber(topic, rebalance_timeout_ms=300), subscriber(topic)
    converge([stubborn], 2)
    both = stubborn.share
    assert new.beat().error == 0
    until(lambda: stubborn.beat(owned=both).error == Error.UNKNOWN_MEMBER_ID)
    converge([new], 2)


@pytest.mark.millrace_only
def test_a_silent_member_is_dropped(link, group, subscriber, new_topic):
    """Kafka allows no session shorter than 45 s."""
    times = {"consumer.heartbeat.interval.ms": "100", "consumer.session.timeout.ms": "3000"}
    changes = [(SET, name, value) for name, value in times.items()]
    assert Configs(link, group.name, GROUP).change(*changes).error_code == 0
    topic = new_topic(2)
    alive, silent = members = subscriber(topic), subscriber(topic)
    until(lambda: alive.beat().interval_ms == 100, "the group's settings")
    converge(members, 2)
    converge([alive], 2)
    assert silent.beat().error == Error.UNKNOWN_MEMBER_ID


def test_epochs_and_ids_are_fenced(group, subscriber, topic):
    member, stranger = subscriber(topic), subscriber(topic)
    assert stranger.beat(1).error == Error.GROUP_ID_NOT_FOUND
    converge([member], 1)
    assert stranger.beat(member.epoch).error == Error.UNKNOWN_MEMBER_ID
    assert stranger.beat(LEAVE).error == Error.UNKNOWN_MEMBER_ID
    assert member.beat(member.epoch + 1).error == Error.FENCED_MEMBER_EPOCH
    assert member.beat(JOIN).error == 0
    converge([member], 1)


def test_a_lost_answer_is_forgiven_but_an_older_epoch_is_not(subscriber, new_topic):
    member, epochs = subscriber(), []
    for count in (1, 2, 3):
        member.beat(topics=[new_topic(count)])
        converge([member], count)
        epochs.append(member.epoch)
    assert member.beat(epochs[1]).epoch == epochs[2]
    assert member.beat(epochs[0]).error == Error.FENCED_MEMBER_EPOCH


def test_commits_and_fetches_are_fenced(group, subscriber, topic):
    member = subscriber(topic)
    converge([member], 1)
    assert member.commit(group, topic, 5) == 0
    for wrong, error in [
        ({"generation_id_or_member_epoch": member.epoch + 1}, Error.STALE_MEMBER_EPOCH),
        ({"generation_id_or_member_epoch": 0}, Error.STALE_MEMBER_EPOCH),
        ({"member_id": "stranger"}, Error.UNKNOWN_MEMBER_ID),
        ({"version": 8}, Error.UNSUPPORTED_VERSION),
    ]:
        assert member.commit(group, topic, 6, **wrong) == error
    assert group.commit(topic, 6) == Error.UNKNOWN_MEMBER_ID
    senders = [(member.id, member.epoch), (member.id, member.epoch + 1), ("stranger", 1)]
    errors = [group.fetch(member_id=who, member_epoch=epoch).error_code for who, epoch in senders]
    assert errors == [0, Error.STALE_MEMBER_EPOCH, Error.UNKNOWN_MEMBER_ID]
    assert group.offsets() == {(topic, 0): 5}


def test_the_assignment_follows_topics_as_they_come_grow_and_go(link, subscriber, name):
    member = subscriber(name)
    converge([member], 0)
    assert link.create(name, 2).error == 0
    converge([member], 2)
    assert link.grow(name, 5).error_code == 0
    converge([member], 5)
    assert link.delete(name).error == 0
    converge([member], 0)
    assert link.create(name).error == 0
    converge([member], 1)
    assert member.share == whole(link, name)


def test_a_regex_matches_whole_names(link, group, subscriber, name, topic):
    matching = [f"{name}-1", f"{name}-22"]
    for each in [*matching, f"{name}-3x", f"x{name}-4"]:
        assert link.create(each).error == 0
        link.wait_for(each)
    member = subscriber(topic, regex=rf"{name}-\d+")
    converge([member], 3)
    assert member.share == whole(link, topic, *matching)
    assert link.call(describe(group.name)).members[0].regex == rf"{name}-\d+"
    assert member.beat(regex="").error == 0
    converge([member], 1)


def test_a_regex_finds_a_new_topic(link, subscriber, name):
    for count in (1, 2):
        assert link.create(f"{name}-{count}").error == 0
        if count == 1:
            member = subscriber(regex=f"{name}-.*")
        converge([member], count)


def test_a_static_member_keeps_its_share_while_it_is_away(subscriber, new_topic):
    topic = new_topic(4)
    other, old, new = (subscriber(topic, instance=i) for i in [None, "static", "static"])
    converge([other, old], 4)
    share, epoch = old.share, other.epoch
    assert new.beat().error == Error.UNRELEASED_INSTANCE_ID
    assert old.beat(LEAVE_FOR_NOW, instance="static").epoch == LEAVE_FOR_NOW
    assert (other.beat().epoch, len(other.share)) == (epoch, 2)
    converge([other, new], 4)
    assert (new.share, other.epoch) == (share, epoch)
    assert old.beat(epoch, instance="static").error == Error.FENCED_INSTANCE_ID


def test_an_empty_group_changes_protocol_and_keeps_its_offsets(
    group, subscriber, new_member, topic
):
    first, second, third = new_member(), subscriber(topic), new_member()
    settle(group, [first])
    assert (first.commit(group, topic, 7), first.leave()) == (0, 0)
    converge([second], 1)
    assert (group.listed().group_type, group.offsets()) == ("consumer", {(topic, 0): 7})
    assert second.beat(LEAVE).error == 0
    settle(group, [third])
    assert (group.listed().group_type, group.offsets()) == ("classic", {(topic, 0): 7})


def test_administration(link, group, subscriber, new_topic):
    assert link.call(describe(group.name)).error == Error.GROUP_ID_NOT_FOUND
    read, unread = new_topic(), new_topic()
    member = subscriber(read)
    converge([member], 1)
    assert [member.commit(group, topic, 1) for topic in (read, unread)] == [0, 0]
    row = group.listed(types_filter=["Consumer"], states_filter=["stable"])
    assert (row.protocol_type, row.group_state) == ("consumer", "Stable")
    assert group.listed(types_filter=["classic"]) is None
    assert group.describe().error_code == Error.GROUP_ID_NOT_FOUND
    assert group.delete() == Error.NON_EMPTY_GROUP
    assert group.delete_offset(read) == Error.GROUP_SUBSCRIBED_TO_TOPIC
    assert (group.delete_offset(unread), group.offsets()) == (0, {(read, 0): 1})
    assert (member.beat(LEAVE).error, group.delete(), group.offsets()) == (0, 0, {})
    assert link.call(describe(group.name)).error == Error.GROUP_ID_NOT_FOUND
