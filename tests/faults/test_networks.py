"""Each kind of cut by itself, under the workload. The checker judges every test as it ends."""

from chaos.network import CLIENTS
from chaos.running import running

PLACE = "plain/0"


def leader_and_others(trial):
    """Once every replica is in sync. The balancer is paused, so only faults change leaders."""

    def agreed_leader():
        rows = [trial.partition(PLACE, broker) for broker in trial.rig.brokers]
        is_agreed = all(row and row == rows[0] and len(row.isr) == 3 for row in rows)
        return is_agreed and f"broker{rows[0].leader}"

    trial.wait(lambda: trial.rig.order("BALANCE PAUSE"), "the balancer to pause")
    leader = trial.wait(agreed_leader, "every replica to be in sync")
    return leader, [broker for broker in trial.rig.brokers if broker != leader]


def await_successor(trial, others):
    trial.wait(lambda: trial.leader(PLACE, others) in others, "another leader")
    trial.await_acks(PLACE)


def test_the_others_go_on_without_a_leader_that_only_clients_reach():
    with running() as trial:
        rig, network = trial.rig, trial.network

        leader, others = leader_and_others(trial)
        trial.note(f"split {leader} from all but the clients")
        network.split([leader], network.names)
        await_successor(trial, others)
        trial.wait(lambda: trial.partition(PLACE, leader).leader == -1, "it to stop naming itself")
        trial.recover()

        # The observers still hear it, so they have no reason of their own to replace it.
        leader, others = leader_and_others(trial)
        trial.note(f"cut {others} to {leader}")
        network.cut(others, [leader])
        await_successor(trial, others)
        assert {row["state"] for row in rig.survey()["brokers"]} == {"alive"}


def test_observers_that_are_split_and_links_that_flap():
    with running() as trial:
        rig, network = trial.rig, trial.network

        deposed = rig.leading_observer()
        majority = [observer for observer in rig.observers if observer != deposed]
        trial.note(f"split {deposed} from the other observers")
        network.split([deposed], majority)
        trial.await_work("a new topic")
        assert rig.leading_observer(majority[0]) in majority
        trial.heal()

        leader, others = leader_and_others(trial)
        for _ in range(2):
            # Its answers are lost first, so that producers send again what it has committed.
            trial.note(f"flap {leader}")
            network.cut([leader], [CLIENTS])
            before = network.dropped()
            trial.wait(lambda before=before: network.dropped() > before, "an answer to be lost")
            network.cut([leader], network.names)
            trial.wait(lambda others=others: trial.leader(PLACE, others) in others, "a failover")
            network.heal()
            leader, others = leader_and_others(trial)


def test_connections_that_stay_silent_for_good_are_replaced():
    with running() as trial:
        trial.note("strand every connection")
        # Heartbeats alone make nine, each with two ends.
        assert trial.network.strand(trial.network.names) >= 18
        trial.recover()
        assert trial.network.dropped()

        # A broker with no reason to write to its observer must notice too.
        trial.stop_clients()
        trial.settle()
        trial.network.strand(trial.rig.brokers)
        trial.wait(lambda: trial.rig.order("CREATE TOPIC late PARTITIONS 1"), "a topic")
        for broker in trial.rig.brokers:
            trial.wait(lambda broker=broker: trial.partition("late/0", broker), broker)
