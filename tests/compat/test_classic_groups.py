"""JoinGroup, SyncGroup, Heartbeat and LeaveGroup."""

import pytest

from polling import until
from wire.classic_member import ClassicMember, join_all, settle, subscription
from wire.errors import Error

SHORTEST_SESSION_MS = 6000

REFUSED_JOINS = {
    "short-session": ({"session_timeout_ms": 1}, Error.INVALID_SESSION_TIMEOUT),
    "long-session": ({"session_timeout_ms": 2**31 - 1}, Error.INVALID_SESSION_TIMEOUT),
    "no-group-id": ({"group_id": ""}, Error.INVALID_GROUP_ID),
    "no-protocols": ({"protocols": []}, Error.INCONSISTENT_GROUP_PROTOCOL),
    "no-protocol-type": ({"protocol_type": ""}, Error.INCONSISTENT_GROUP_PROTOCOL),
    "made-up-id": ({"member_id": "stranger"}, Error.UNKNOWN_MEMBER_ID),
}


@pytest.fixture
def pair(group, new_member):
    """The leader and the follower of a stable group."""
    members = new_member(), new_member()
    settle(group, members)
    return members


def ids(answer):
    return sorted(member.member_id for member in answer.members)


@pytest.mark.parametrize("version", range(10))
def test_a_lone_member_at_every_version(group, new_member, version):
    member = new_member(metadata=subscription("orders"))
    answer = member.join(version)
    assert (answer.error_code, answer.generation_id, answer.leader) == (0, 1, member.id)
    assert answer.protocol_name == "range"
    assert answer.protocol_type == ("consumer" if version >= 7 else None)
    assert [(m.member_id, m.metadata) for m in answer.members] == [(member.id, member.metadata)]
    assert member.id.startswith("compat-")
    assert member.sync({member.id: b"share"}, min(version, 5)) == (0, b"share")
    assert member.heartbeat(min(version, 4)) == 0
    assert member.leave(min(version, 5)) == 0
    assert member.heartbeat() == Error.UNKNOWN_MEMBER_ID
    assert group.describe().group_state == "Empty"


@pytest.mark.parametrize("case", REFUSED_JOINS)
def test_a_refused_join(new_member, case):
    options, error = REFUSED_JOINS[case]
    member = new_member(**options)
    member.send_join()
    answer = member.joined()
    assert (answer.error_code, answer.generation_id, answer.members) == (error, -1, [])


def test_strangers_do_not_disturb_a_group(pair, new_member):
    for options, error in [
        ({"protocols": ["other"]}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"protocol_type": "connect"}, Error.INCONSISTENT_GROUP_PROTOCOL),
        ({"member_id": "stranger"}, Error.UNKNOWN_MEMBER_ID),
        ({}, Error.MEMBER_ID_REQUIRED),
    ]:
        stranger = new_member(**options)
        stranger.send_join()
        assert stranger.joined().error_code == error
    assert [member.heartbeat() for member in pair] == [0, 0]


@pytest.mark.parametrize(
    ("group_id", "error"),
    [("no-such-group", Error.UNKNOWN_MEMBER_ID), ("", Error.INVALID_GROUP_ID)],
)
@pytest.mark.usefixtures("group")
def test_requests_for_no_group(link, group_id, error):
    member = ClassicMember(link, group_id)
    member.id, member.generation = "stranger", 1
    assert (member.heartbeat(), member.sync({})[0], member.leave()) == (error, error, error)


def test_members_that_start_together_land_in_one_generation(new_member):
    members = [new_member() for _ in range(5)]
    for member in members:
        member.send_join()
    assert {member.joined().error_code for member in members} == {Error.MEMBER_ID_REQUIRED}
    for member in members:
        member.send_join()
    answers = [member.joined() for member in members]
    assert [(a.error_code, a.generation_id) for a in answers] == [(0, 1)] * 5
    assert len({answer.leader for answer in answers}) == 1


def test_the_leader_alone_hears_of_the_members_and_the_vote_picks_the_protocol(group, new_member):
    choices = [["mine", "first", "second"], ["second", "first"], ["second", "first"]]
    members = [new_member(protocols=p, metadata=subscription(str(p))) for p in choices]
    answers = join_all(group, members)
    assert {(a.leader, a.protocol_name) for a in answers} == {(members[0].id, "second")}
    told = [{m.member_id: m.metadata for m in answer.members} for answer in answers]
    assert told == [{member.id: member.metadata for member in members}, {}, {}]


def test_a_follower_waits_for_the_leaders_assignment(group, new_member):
    leader, follower, forgotten = members = [new_member() for _ in range(3)]
    join_all(group, members)
    follower.send_sync({follower.id: b"its own wish"})
    assert (leader.heartbeat(), group.describe().group_state) == (0, "CompletingRebalance")
    assert leader.sync({leader.id: b"a", follower.id: b"b", "stranger": b"c"}) == (0, b"a")
    assert (follower.synced(), forgotten.sync({})) == ((0, b"b"), (0, b""))
    assert leader.sync({leader.id: b"too late"}) == (0, b"a")


def test_a_new_member_ends_a_waiting_sync(group, new_member):
    leader, follower = members = new_member(), new_member()
    join_all(group, members)
    follower.send_sync({})
    new_member().start_join()
    assert follower.synced() == (Error.REBALANCE_IN_PROGRESS, b"")
    assert leader.sync({}) == (Error.REBALANCE_IN_PROGRESS, b"")


def test_generations_and_ids_are_fenced(pair):
    member = pair[1]
    for wrong, error in [
        ({"generation_id": member.generation - 1}, Error.ILLEGAL_GENERATION),
        ({"generation_id": member.generation + 1}, Error.ILLEGAL_GENERATION),
        ({"member_id": "stranger"}, Error.UNKNOWN_MEMBER_ID),
    ]:
        assert (member.heartbeat(**wrong), member.sync({}, **wrong)) == (error, (error, b""))
    for wrong in [{"protocol_name": "other"}, {"protocol_type": "other"}]:
        assert member.sync({}, **wrong)[0] == Error.INCONSISTENT_GROUP_PROTOCOL
    assert member.leave(member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    assert member.leave(0, member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    assert member.heartbeat() == 0


def test_a_follower_that_joins_again_unchanged_causes_no_rebalance(pair):
    leader, follower = pair
    assert follower.join().generation_id == leader.generation
    assert (leader.heartbeat(), follower.sync({})) == (0, (0, follower.id.encode()))


@pytest.mark.parametrize("cause", ["leader", "new-subscription"])
def test_a_join_that_starts_a_rebalance(pair, cause):
    first, second = pair if cause == "leader" else reversed(pair)
    generation = first.generation
    if cause == "new-subscription":
        first.metadata = subscription("more")
    first.send_join()
    second.await_rebalance()
    assert (second.join().generation_id, first.joined().generation_id) == (generation + 1,) * 2


def test_when_the_leader_leaves_another_leads(pair):
    leader, follower = pair
    assert (leader.leave(), follower.heartbeat()) == (0, Error.REBALANCE_IN_PROGRESS)
    answer = follower.join()
    assert (answer.generation_id, answer.leader) == (leader.generation + 1, follower.id)
    assert ids(answer) == [follower.id]


def test_several_leave_at_once(link, group, pair):
    leavers = [pair[0].id, "stranger", pair[1].id]
    rows = [{"member_id": member} for member in leavers]
    answer = link.ask("LeaveGroup", 5, group_id=group.name, members=rows)
    assert answer.error_code == 0
    errors = {row.member_id: row.error_code for row in answer.members}
    assert [errors[member] for member in leavers] == [0, Error.UNKNOWN_MEMBER_ID, 0]
    assert group.describe().group_state == "Empty"


def test_a_member_that_does_not_rejoin_in_time_is_dropped(group, new_member):
    idle, newcomer = (new_member(rebalance_timeout_ms=1000) for _ in range(2))
    settle(group, [idle])
    assert ids(newcomer.join()) == [newcomer.id]
    assert idle.heartbeat() == Error.UNKNOWN_MEMBER_ID


def test_a_leader_that_does_not_assign_in_time_is_dropped(group, new_member):
    leader = new_member(rebalance_timeout_ms=500)
    assert leader.join().error_code == 0
    until(lambda: leader.heartbeat() == Error.UNKNOWN_MEMBER_ID)
    assert group.describe().members == []


def test_silent_members_are_dropped_and_one_that_beats_is_not(group, new_member):
    instances = [None, None, "static"]
    members = [new_member(instance=i, session_timeout_ms=SHORTEST_SESSION_MS) for i in instances]
    settle(group, members)
    alive, *silent = members
    until(lambda: alive.heartbeat() and len(group.describe().members) == 1, "sessions to end")
    assert ids(alive.join()) == [alive.id]
    assert [member.heartbeat() for member in silent] == [Error.UNKNOWN_MEMBER_ID] * 2


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_static_member_returns_without_a_rebalance(group, new_member, topic, role):
    members = {name: new_member(instance=name) for name in ["leader", "follower"]}
    settle(group, list(members.values()))
    old, new = members.pop(role), new_member(instance=role)
    answer = new.join()
    assert (answer.error_code, answer.generation_id) == (0, old.generation)
    assert answer.skip_assignment == (role == "leader")
    assert new.id != old.id
    assert new.sync({}) == (0, old.id.encode())
    assert [member.heartbeat() for member in [new, *members.values()]] == [0, 0]
    errors = [old.heartbeat(), old.sync({})[0], old.commit(group, topic, 1), old.leave()]
    assert [*errors, old.join().error_code] == [Error.FENCED_INSTANCE_ID] * 5


def test_an_old_static_leader_is_not_told_that_it_leads(group, new_member):
    """Below version 9 it would assign, and the stable group would ignore that."""
    old, new = new_member(instance="a"), new_member(instance="a")
    settle(group, [old])
    answer = new.join(version=8)
    assert (answer.generation_id, answer.leader, answer.members) == (old.generation, old.id, [])


def test_a_static_member_is_removed_by_its_instance_id(group, new_member):
    stays, goes = members = new_member(), new_member(instance="goes")
    settle(group, members)
    assert goes.leave(member_id="", group_instance_id="unknown") == Error.UNKNOWN_MEMBER_ID
    assert goes.leave(member_id="") == 0
    assert ids(stays.join()) == [stays.id]


def test_a_static_member_that_misses_a_rebalance_stays(group, new_member):
    idle, newcomer = (new_member(instance=i, rebalance_timeout_ms=1000) for i in ["idle", None])
    settle(group, [idle])
    answer = newcomer.join()
    assert answer.leader == newcomer.id
    assert {m.member_id: m.group_instance_id for m in answer.members} == {
        idle.id: "idle",
        newcomer.id: None,
    }
