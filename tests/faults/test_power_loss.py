"""Power cuts while logs roll, are compacted and move, and topics are created."""

import pytest

from chaos.running import running
from volume import FILE_SYSTEMS

PLACE = "plain/0"


def await_stops(trial, brokers):
    """The loyalists go on writing to them, and the checker allows no acknowledgement."""
    for broker in brokers:
        node = trial.rig.nodes[broker]
        trial.wait(lambda node=node: node.process.poll() is not None, f"{broker} to stop")
        assert node.process.returncode == 1


def await_upkeep(trial):
    """The cut then comes while all of this is going on."""
    moves = trial.mover.moves.copy()
    trial.wait(lambda: len(trial.mover.moves - moves) == len(trial.mover.kinds), "moves")
    for node in map(trial.rig.nodes.get, trial.rig.brokers):
        # Only a compacted segment has a dash in its name, and it was rolled first.
        trial.wait(lambda node=node: any(node.data.glob("replicas/*/*-*.log")), "compaction")


def test_a_leader_on_each_file_system_and_then_the_whole_cluster_lose_power():
    with running(list(FILE_SYSTEMS)) as trial:
        # Neighbours have different file systems.
        for number in range(1, len(FILE_SYSTEMS) + 1):
            command, leader = f"MOVE plain 0 LEADER {number}", f"broker{number}"
            trial.wait(lambda command=command: trial.rig.order(command), command)
            await_upkeep(trial)
            trial.cut_power(leader)
            await_stops(trial, [leader])
            trial.await_acks(PLACE)
            trial.heal()

        trial.recover()
        await_upkeep(trial)
        trial.cut_power(*trial.rig.nodes)


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_a_standalone_broker_loses_power(file_system):
    with running([file_system], is_standalone=True) as trial:
        await_upkeep(trial)
        trial.cut_power(*trial.rig.brokers)
        await_stops(trial, trial.rig.brokers)
