"""OffsetCommit, OffsetFetch and OffsetDelete."""

import pytest

from polling import until
from wire.classic_member import join_all, settle, subscription
from wire.errors import Error
from wire.group import Group, rows_by_place

NOTHING = (-1, -1, "")
MAX_METADATA_BYTES = 4096


@pytest.mark.parametrize("version", range(2, 10))
def test_every_version_of_a_commit(group, topic, version):
    assert group.commit(topic, 42, epoch=5, metadata="é", version=version) == 0
    assert group.committed(topic) == (42, 5 if version >= 6 else -1, "é")


@pytest.mark.parametrize("version", range(1, 10))
def test_every_version_of_a_fetch(group, new_topic, version):
    topic = new_topic(2)
    assert group.committed(topic, 0, version) == NOTHING
    assert group.commit(topic, 42, epoch=5, metadata="note") == 0
    assert group.committed(topic, 0, version) == (42, 5 if version >= 5 else -1, "note")
    assert group.committed(topic, 1, version) == NOTHING
    assert version < 2 or group.offsets(version) == {(topic, 0): 42}


def test_the_last_commit_wins_whatever_its_offset(group, topic):
    for offset in [2**63 - 1, 3, 0]:
        assert group.commit(topic, offset, metadata=None) == 0
        assert group.committed(topic) == (offset, -1, "")


def test_the_limit_on_metadata(group, topic):
    most = "x" * MAX_METADATA_BYTES
    assert group.commit(topic, 1, metadata=most) == 0
    assert group.commit(topic, 2, metadata=most + "x") == Error.OFFSET_METADATA_TOO_LARGE
    assert group.committed(topic) == (1, -1, most)


def test_each_partition_of_a_commit_has_its_own_outcome(link, group, new_topic, name):
    topic = new_topic(2)

    def row(partition, metadata=""):
        return {"partition_index": partition, "committed_offset": 9, "committed_metadata": metadata}

    topics = [
        {"name": name, "partitions": [row(0)]},
        {"name": topic, "partitions": [row(-1), row(0, "x" * 5000), row(1), row(2)]},
    ]
    answer = link.ask("OffsetCommit", 9, group_id=group.name, topics=topics)
    assert {place: row.error_code for place, row in rows_by_place(answer.topics).items()} == {
        (name, 0): Error.UNKNOWN_TOPIC_OR_PARTITION,
        (topic, -1): Error.UNKNOWN_TOPIC_OR_PARTITION,
        (topic, 0): Error.OFFSET_METADATA_TOO_LARGE,
        (topic, 1): 0,
        (topic, 2): Error.UNKNOWN_TOPIC_OR_PARTITION,
    }
    assert group.offsets() == {(topic, 1): 9}
    assert group.committed(name) == NOTHING


def test_fetching_every_topic_of_several_groups(link, new_topic, name):
    places = [(topic, p) for topic in (new_topic(2), new_topic(2)) for p in range(2)]
    # Enough groups to be spread over every core.
    groups = [Group(link, f"{name}-{n}") for n in range(12)]
    expected = {g.name: dict.fromkeys(places[: n % 5], n) for n, g in enumerate(groups)}
    for group in groups:
        for (topic, partition), offset in expected[group.name].items():
            assert group.commit(topic, offset, partition) == 0
    queries = [{"group_id": group.name, "topics": None} for group in groups]
    answers = link.ask("OffsetFetch", 8, groups=queries, require_stable=True).groups
    assert {answer.error_code for answer in answers} == {0}
    assert expected == {
        answer.group_id: {p: r.committed_offset for p, r in rows_by_place(answer.topics).items()}
        for answer in answers
    }


def test_an_empty_list_of_topics_fetches_nothing(link, group, topic):
    assert group.commit(topic, 1) == 0
    assert link.ask("OffsetFetch", 7, group_id=group.name, topics=[]).topics == []


@pytest.mark.parametrize(
    ("version", "error"), [(8, Error.ILLEGAL_GENERATION), (9, Error.GROUP_ID_NOT_FOUND)]
)
def test_a_member_of_no_group_cannot_commit(group, topic, version, error):
    sender = {"member_id": "stranger", "generation_id_or_member_epoch": 1}
    assert group.commit(topic, 1, version=version, **sender) == error
    assert group.listed() is None


def test_only_the_current_generation_commits(group, new_member, topic):
    member = new_member()
    join_all(group, [member])
    assert member.commit(group, topic, 1) == Error.REBALANCE_IN_PROGRESS
    assert (member.sync({})[0], member.commit(group, topic, 2)) == (0, 0)
    stale = {"generation_id_or_member_epoch": member.generation + 1}
    assert member.commit(group, topic, 3, **stale) == Error.ILLEGAL_GENERATION
    assert member.commit(group, topic, 3, member_id="stranger") == Error.UNKNOWN_MEMBER_ID
    assert group.commit(topic, 3) == Error.UNKNOWN_MEMBER_ID
    assert group.offsets() == {(topic, 0): 2}
    assert (member.leave(), group.commit(topic, 4)) == (0, 0)


def test_a_member_commits_before_it_rejoins(group, new_member, topic):
    member = new_member()
    settle(group, [member])
    new_member().start_join()
    member.await_rebalance()
    assert (member.commit(group, topic, 1), group.offsets()) == (0, {(topic, 0): 1})


def test_offsets_go_with_their_topic(link, group, new_topic):
    kept, deleted = new_topic(), new_topic()
    assert (group.commit(kept, 1), group.commit(deleted, 2)) == (0, 0)
    assert link.delete(deleted).error == 0
    until(lambda: group.offsets() == {(kept, 0): 1})
    assert link.create(deleted).error == 0
    link.wait_for(deleted)
    assert group.committed(deleted) == NOTHING
    assert (group.commit(deleted, 3), group.committed(deleted)[0]) == (0, 3)


def test_deleting_an_offset(group, new_topic, name):
    topic = new_topic(2)
    assert group.delete_offset(topic) == Error.GROUP_ID_NOT_FOUND
    assert [group.commit(topic, 1, partition) for partition in range(2)] == [0, 0]
    assert [group.delete_offset(topic), group.delete_offset(topic)] == [0, 0]
    unknown = [group.delete_offset(topic, 2), group.delete_offset(name)]
    assert unknown == [Error.UNKNOWN_TOPIC_OR_PARTITION] * 2
    assert group.offsets() == {(topic, 1): 1}


@pytest.mark.parametrize(
    ("kind", "errors"),
    [("consumer", [Error.GROUP_SUBSCRIBED_TO_TOPIC, 0]), ("connect", [Error.NON_EMPTY_GROUP] * 2)],
)
def test_offsets_in_use_are_not_deleted(group, new_member, new_topic, kind, errors):
    read, unread = topics = new_topic(), new_topic()
    member = new_member(protocol_type=kind, metadata=subscription(read))
    settle(group, [member])
    assert [member.commit(group, topic, 1) for topic in topics] == [0, 0]
    assert [group.delete_offset(topic) for topic in topics] == errors
    assert (group.committed(read)[0], group.committed(unread)[0]) == (1, 1 if errors[1] else -1)
