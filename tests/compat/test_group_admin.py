"""ListGroups, DescribeGroups and DeleteGroups."""

import pytest

from wire.classic_member import join_all, settle, subscription
from wire.consumer_group import describe
from wire.errors import Error
from wire.group import Group
from wire.records import batch


def test_every_version_of_a_description(link, group, new_member):
    member = new_member(instance="static", metadata=subscription("orders"))
    settle(group, [member])
    for version in range(7):
        answer = group.describe(version)
        (row,) = answer.members
        assert (answer.error_code, answer.group_id, answer.group_state) == (0, group.name, "Stable")
        assert (answer.protocol_type, answer.protocol_data) == ("consumer", "range")
        assert (row.member_id, row.client_id) == (member.id, "compat")
        assert row.client_host in ("/127.0.0.1", "/0:0:0:0:0:0:0:1", "/::1")
        assert row.group_instance_id == ("static" if version >= 4 else None)
        assert (row.member_metadata, row.member_assignment) == (member.metadata, member.id.encode())
    assert link.call(describe(group.name)).error == Error.GROUP_ID_NOT_FOUND


@pytest.mark.parametrize(("version", "error"), [(5, 0), (6, Error.GROUP_ID_NOT_FOUND)])
def test_an_unknown_group_is_described_as_dead(group, version, error):
    answer = group.describe(version)
    assert (answer.error_code, answer.group_state, answer.members) == (error, "Dead", [])
    assert group.listed() is None


def test_a_rebalance_passes_through_each_state(group, new_member):
    def state():
        described = group.describe().group_state
        assert group.listed().group_state == described
        return described

    first, second = new_member(), new_member()
    join_all(group, [first])
    assert state() == "CompletingRebalance"
    first.sync({first.id: b"share"})
    assert state() == "Stable"
    second.start_join()
    first.await_rebalance()
    assert state() == "PreparingRebalance"
    assert (first.leave(), second.joined().error_code, second.leave()) == (0, 0, 0)
    assert state() == "Empty"


def test_every_version_of_a_list_and_its_filters(group, new_member):
    settle(group, [new_member(protocol_type="connect")])
    for version in range(6):
        row = group.listed(version)
        assert row.protocol_type == "connect"
        assert row.group_state == ("Stable" if version >= 4 else "")
        assert row.group_type == ("classic" if version >= 5 else "")
    assert group.listed(states_filter=["Empty", "STABLE"], types_filter=["Classic"])
    for filters in [{"states_filter": ["Empty"]}, {"types_filter": ["consumer", "no-such"]}]:
        assert group.listed(**filters) is None


def test_a_group_of_offsets_alone_is_empty_and_has_no_protocol(group, topic):
    assert group.commit(topic, 1) == 0
    for row in [group.listed(), group.describe()]:
        assert (row.group_state, row.protocol_type) == ("Empty", "")


@pytest.mark.parametrize("version", range(3))
def test_only_an_empty_group_is_deleted(group, new_member, topic, version):
    assert group.delete(version) == Error.GROUP_ID_NOT_FOUND
    member = new_member()
    settle(group, [member])
    assert (member.commit(group, topic, 1), group.delete(version)) == (0, Error.NON_EMPTY_GROUP)
    assert (member.leave(), group.offsets()) == (0, {(topic, 0): 1})
    assert (group.delete(version), group.offsets(), group.listed()) == (0, {}, None)
    assert new_member().join().generation_id == 1


def test_many_groups_in_one_request(link, topic, name):
    groups = [Group(link, f"{name}-{n}") for n in range(12)]
    assert {group.commit(topic, 1) for group in groups} == {0}
    errors = {group.name: 0 for group in groups} | {name: Error.GROUP_ID_NOT_FOUND}
    listed = [row.group_id for row in link.ask("ListGroups", 5).groups if row.group_id in errors]
    assert sorted(listed) == sorted(group.name for group in groups)
    described = link.ask("DescribeGroups", 6, groups=list(errors)).groups
    deleted = link.ask("DeleteGroups", 2, groups_names=list(errors)).results
    for rows in [described, deleted]:
        assert sorted((row.group_id, row.error_code) for row in rows) == sorted(errors.items())


def test_the_offsets_topic_is_internal_and_closed_to_producers(link, group, topic):
    assert group.commit(topic, 1) == 0
    assert link.describe("__consumer_offsets").internal
    forged = batch([b"value"], key=b"key")
    assert link.produce("__consumer_offsets", forged).error == Error.INVALID_TOPIC_EXCEPTION
