"""Transactions on three brokers, whose partitions move and whose coordinator is killed."""

from itertools import count

import pytest

from polling import until
from wire.errors import Error
from wire.find_coordinator import TRANSACTION
from wire.group import Group
from wire.transactor import Transactor, settled


@pytest.fixture
def links(cluster, connect):
    return {node: connect(broker.address) for node, broker in cluster.brokers.items()}


def coordinator(links, key, *kind):
    def agreed():
        nodes = {link.coordinator(key, *kind) for link in links.values()}
        return len(nodes) == 1 and links.get(nodes.pop())

    return until(agreed, f"a coordinator for {key}")


def key_at(links, node, prefix, *kind):
    keys = (f"{prefix}-{n}" for n in count())
    return next(key for key in keys if coordinator(links, key, *kind) is links[node])


def transactor_at(links, node, prefix, protocol):
    return Transactor(links[node], key_at(links, node, prefix, TRANSACTION), protocol).start()


def move(links, topic, replicas):
    """Returns the link to the new leader."""
    link = links[replicas[0]]
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "replicas": replicas}]}]
    answer = link.ask("AlterPartitionReassignments", 0, topics=topics, timeout_ms=30_000)
    assert answer.responses[0].partitions[0].error_code == 0

    def is_moved():
        elect = [{"topic": topic, "partitions": [0]}]
        link.ask("ElectLeaders", 2, election_type=0, topic_partitions=elect, timeout_ms=30_000)
        rows = [row for each in links.values() for row in each.describe(topic).partitions]
        placed = [(row.leader, row.replicas, sorted(row.isr)) for row in rows]
        return placed == [(replicas[0], replicas, sorted(replicas))] * len(links)

    until(is_moved, "the move to end")
    link.wait_for(topic)
    return link


def create(links, topic, replicas):
    assert links[replicas[0]].create(topic, 1, len(replicas)).error == 0
    return move(links, topic, replicas)


def test_other_brokers_are_not_the_coordinator(links, name):
    create(links, name, [2])
    producer = transactor_at(links, 1, name, 1)
    lost = producer.copy(link=links[2])
    errors = [lost.init().error, *lost.add(name, 0), lost.add_offsets("g"), lost.end(True)]
    assert [*errors, lost.describe().error_code] == [Error.NOT_COORDINATOR] * 5
    answers = [
        link.ask("ListTransactions", 0, producer_id_filters=[lost.id]) for link in links.values()
    ]
    assert [len(answer.transaction_states) for answer in answers] == [1, 0, 0]


def test_a_leader_asks_a_coordinator_on_another_broker(links, name):
    leader, producer = create(links, name, [2]), transactor_at(links, 1, name, 1)
    group = Group(links[3], key_at(links, 3, name))
    for commits in (False, True):
        assert producer.send(name, b"x", via=leader).error == Error.TRANSACTION_ABORTABLE
        assert producer.commit_offset(group, name, 9) == Error.TRANSACTION_ABORTABLE
        producer.write(name, b"x", via=leader)
        producer.stage(group, name, 1)
        producer.finish(commits)
    assert (leader.committed(name), group.stable(name)) == ({2: b"x"}, (0, 1))


def test_open_and_aborted_transactions_follow_a_move(links, name, protocol):
    leader = create(links, name, [1])
    aborted, committing, aborting = [transactor_at(links, n, name, protocol) for n in links]
    for producer in (aborted, committing, aborting):
        producer.write(name, b"before", via=leader)
    aborted.finish(False)

    leader = move(links, name, [2])
    row = leader.fetch(name, 0, committed=True)
    assert (row.stable, row.high, row.aborted) == (1, 4, [(aborted.id, 0)])
    assert committing.send(name, b"after", via=leader).outcome == (0, 4)
    committing.finish(True)
    assert leader.stable(name) == 2

    # The start of both transactions is deleted, so the next leader cannot learn it from the log.
    assert aborting.send(name, b"after", via=leader).outcome == (0, 6)
    assert leader.delete_records(name, 4) == (0, 4)
    leader = move(links, name, [3])
    assert (leader.stable(name), leader.end(name)) == (4, 7)
    aborting.finish(False)
    assert leader.committed(name) == {4: b"after"}
    assert move(links, name, [1]).committed(name) == {4: b"after"}


def test_the_others_finish_what_a_killed_broker_coordinated_and_led(cluster, links, name):
    """The broker stays dead, so this test comes last."""
    leader, group = create(links, name, [1, 2, 3]), Group(links[1], key_at(links, 1, name))
    producers = [transactor_at(links, 1, f"{name}-{n}", 1 + n % 2) for n in range(4)]
    aborted, answered, committing, aborting = producers
    for n, producer in enumerate(producers):
        producer.write(name, b"%d" % n, via=leader)
        producer.stage(group, name, n)
    aborted.finish(False)
    (before,) = [r for r in leader.producers(name).active_producers if r.producer_id == aborted.id]
    assert answered.end(True) == 0

    cluster.kill(1)
    del links[1]

    leader = until(lambda: links.get(links[2].describe(name).partitions[0].leader), "a leader")
    leader.wait_for(name)
    group = Group(coordinator(links, group.name), group.name)
    for producer in producers:
        producer.link = coordinator(links, producer.name, TRANSACTION)
        assert settled(lambda producer=producer: producer.describe().error_code) == 0
    answered.wait_for("CompleteCommit")
    assert (leader.committed(name), leader.stable(name)) == ({1: b"1"}, 2)
    assert (group.committed(name)[0], group.stable(name)[0]) == (1, Error.UNSTABLE_OFFSET_COMMIT)
    assert settled(lambda: committing.send(name, b"more", via=leader).error) == 0
    committing.finish(True)
    aborting.finish(False)
    assert list(leader.committed(name).values()) == [b"1", b"2", b"more"]
    assert (leader.stable(name), group.stable(name)) == (leader.end(name), (0, 2))

    aborted.write(name, b"again", via=leader)
    aborted.finish(True)
    (after,) = [r for r in leader.producers(name).active_producers if r.producer_id == aborted.id]
    assert after.coordinator_epoch > before.coordinator_epoch
