"""A group's offsets as part of a transaction."""

import pytest

from polling import until
from wire.classic_member import settle
from wire.consumer_member import ConsumerMember, converge
from wire.errors import Error
from wire.group import Group, rows_by_place

pytestmark = pytest.mark.once
both_ends = pytest.mark.parametrize("commits", [True, False], ids=["commit", "abort"])
UNSTABLE = (Error.UNSTABLE_OFFSET_COMMIT, -1)


@both_ends
def test_an_offset_is_pending_until_the_end(topic, group, new_transactor, protocol, commits):
    producer = new_transactor(protocol)
    assert group.commit(topic, 3) == 0
    for offset in (6, 7):
        producer.stage(group, topic, offset, epoch=2, metadata="staged")
    assert group.committed(topic) == (3, -1, "")
    assert [group.stable(topic, version=version) for version in (7, 8, 9)] == [UNSTABLE] * 3
    producer.finish(commits)
    assert group.committed(topic) == ((7, 2, "staged") if commits else (3, -1, ""))
    assert group.stable(topic) == (0, 7 if commits else 3)


def test_only_the_pending_partition_is_unstable(new_topic, group, new_transactor):
    topic, producer = new_topic(3), new_transactor()
    assert [group.commit(topic, 1, partition) for partition in (0, 1)] == [0, 0]
    for partition in (0, 2):
        producer.stage(group, topic, 5, partition=partition)
    assert [group.stable(topic, p) for p in range(3)] == [UNSTABLE, (0, 1), UNSTABLE]
    assert group.offsets() == {(topic, 0): 1, (topic, 1): 1}
    rows = rows_by_place(group.fetch(stable=True).topics)
    found = {p: (row.error_code, row.committed_offset) for (_, p), row in rows.items()}
    assert found == {0: UNSTABLE, 1: (0, 1)}


def test_records_and_the_offsets_of_many_groups_end_together(
    link, topic, name, new_transactor, protocol
):
    producer, groups = new_transactor(protocol), [Group(link, f"{name}-{n}") for n in range(6)]
    for offset, commits in [(7, True), (9, False)]:
        producer.write(topic, b"%d" % offset)
        for group in groups:
            producer.stage(group, topic, offset)
        producer.finish(commits)
    assert ([g.stable(topic) for g in groups], link.committed(topic)) == ([(0, 7)] * 6, {0: b"7"})


def test_the_offset_that_was_sent_last_wins(topic, group, new_transactor):
    first, second = new_transactor(), new_transactor()
    first.stage(group, topic, 1)
    second.stage(group, topic, 2)
    second.finish(True)
    assert (group.committed(topic)[0], group.stable(topic)) == (2, UNSTABLE)
    first.finish(True)
    assert group.stable(topic) == (0, 2)

    first.stage(group, topic, 3)
    assert group.commit(topic, 4) == 0
    first.finish(True)
    assert group.stable(topic) == (0, 4)


@pytest.mark.parametrize("state", ["Empty", "Ongoing", "CompleteCommit", "CompleteAbort"])
def test_an_offset_outside_the_transaction_is_refused(topic, group, new_transactor, state):
    producer = new_transactor()
    if state == "Ongoing":
        producer.write(topic, b"x")
    elif state != "Empty":
        producer.stage(group, topic, 1)
        producer.finish(state == "CompleteCommit")
    errors = [producer.commit_offset(group, topic, 9, version=version) for version in range(5)]
    assert errors == [Error.INVALID_TXN_STATE] * 4 + [Error.TRANSACTION_ABORTABLE]
    assert group.stable(topic) == (0, 1 if state == "CompleteCommit" else -1)


def test_an_offset_in_protocol_2_adds_its_partition(topic, group, new_transactor):
    producer = new_transactor(2)
    assert producer.commit_offset(group, topic, 1) == 0
    described = producer.describe()
    added = [(row.topic, len(row.partitions)) for row in described.topics]
    assert (described.transaction_state, added) == ("Ongoing", [("__consumer_offsets", 1)])


@both_ends
def test_a_late_offset_in_protocol_2_joins_no_transaction(topic, group, new_transactor, commits):
    producer = new_transactor(2)
    producer.stage(group, topic, 1)
    late = producer.copy()
    producer.finish(commits)
    assert late.commit_offset(group, topic, 9) == Error.INVALID_PRODUCER_EPOCH
    assert group.stable(topic) == (0, 1 if commits else -1)
    producer.stage(group, topic, 2)
    assert late.commit_offset(group, topic, 9) == Error.INVALID_PRODUCER_EPOCH
    producer.finish(True)
    assert group.stable(topic) == (0, 2)


def test_a_successor_drops_pending_offsets(topic, group, new_transactor, protocol):
    producer = new_transactor(protocol)
    producer.stage(group, topic, 1)
    producer.successor()
    assert producer.commit_offset(group, topic, 2) == Error.INVALID_PRODUCER_EPOCH
    assert group.stable(topic) == (0, -1)


def test_a_classic_member_is_checked(topic, group, new_member, new_transactor, protocol):
    member, producer = new_member(instance="a"), new_transactor(protocol)
    settle(group, [member])
    good = member.identity() | {"generation_id": member.generation}
    producer.stage(group, topic, 1, **good)
    for change, error in [
        ({"generation_id": member.generation + 1}, Error.ILLEGAL_GENERATION),
        ({"generation_id": member.generation - 1}, Error.ILLEGAL_GENERATION),
        ({"member_id": "other", "group_instance_id": None}, Error.UNKNOWN_MEMBER_ID),
        ({"member_id": "other"}, Error.FENCED_INSTANCE_ID),
    ]:
        assert producer.commit_offset(group, topic, 9, **good | change) == error, change
    producer.finish(True)
    assert group.stable(topic) == (0, 1)


def test_a_member_of_a_consumer_group_is_checked(link, topic, group, new_transactor):
    member, producer = ConsumerMember(link, group.name, topics=[topic]), new_transactor()
    converge([member], 1)
    good = {"member_id": member.id, "generation_id": member.epoch}
    producer.stage(group, topic, 1, **good)
    for change, error in [
        ({"generation_id": member.epoch + 1}, Error.ILLEGAL_GENERATION),
        ({"member_id": "other"}, Error.UNKNOWN_MEMBER_ID),
    ]:
        assert producer.commit_offset(group, topic, 9, **good | change) == error, change
    producer.finish(True)
    assert group.stable(topic) == (0, 1)


@pytest.mark.parametrize("version", [2, 3])
def test_a_producer_that_names_no_member_may_commit_for_a_live_group(
    topic, group, new_member, new_transactor, version
):
    """Before version 3 it could not name one. A plain commit like this is refused."""
    settle(group, [new_member()])
    producer = new_transactor()
    producer.stage(group, topic, 1, version=version)
    producer.finish(True)
    assert group.stable(topic) == (0, 1)


def test_offsets_that_are_refused_are_not_pending(topic, name, group, new_transactor):
    producer = new_transactor()
    assert producer.add_offsets(group.name) == 0
    for place in [(name, 1, 0), (topic, 1, 1)]:
        assert producer.commit_offset(group, *place) == Error.UNKNOWN_TOPIC_OR_PARTITION
    error = producer.commit_offset(group, topic, 1, metadata="m" * 5000)
    assert (error, group.stable(topic)) == (Error.OFFSET_METADATA_TOO_LARGE, (0, -1))
    producer.finish(True)
    assert group.offsets() == {}


@pytest.mark.parametrize("deleted", ["offset", "group", "topic"])
def test_a_pending_offset_that_is_deleted_stays_deleted(
    link, topic, group, new_transactor, deleted
):
    producer = new_transactor()
    assert group.commit(topic, 1) == 0
    producer.stage(group, topic, 2)
    if deleted == "topic":
        assert link.delete(topic).error == 0
    else:
        assert (group.delete() if deleted == "group" else group.delete_offset(topic)) == 0
    until(lambda: group.offsets() == {}, "the offset to go")
    producer.finish(True)
    assert group.offsets() == {}
