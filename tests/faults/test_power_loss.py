"""Power cuts while logs roll, are compacted and move, and topics are created."""

from contextlib import closing

import pytest

from broker_process import Broker
from chaos.running import running
from filling import place_on
from volume import FILE_SYSTEMS
from wire.link import Link
from wire.produce import produce
from wire.records import batch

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


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
def test_what_a_start_recovers_with_shared_syncs_survives(new_volume, tmp_path, file_system):
    """So many partitions take a start past its separate syncs, and it retires their journal."""
    volume, partitions = new_volume(file_system, 320), range(300)
    broker = Broker(place_on(volume.path, tmp_path / "broker"), 2)
    try:
        with closing(Link(broker.address)) as link:
            assert link.create("t", len(partitions)).error == 0
            link.wait_for("t", len(partitions))
            request = produce("t", dict.fromkeys(partitions, batch([b"kept"])), version=9)
            assert not any(row.error for row in link.call(request))
        broker.kill()
        broker.start(2)
        volume.cut_power()
        broker.kill()
        volume.restore_power()
        broker.start(2)
        with closing(Link(broker.address)) as link:
            assert [link.end("t", partition) for partition in partitions] == [1] * len(partitions)
    finally:
        broker.kill()


@pytest.mark.parametrize("file_system", FILE_SYSTEMS)
@pytest.mark.parametrize("sizes", [(100_000, 100), (100, 100_000)])
def test_the_last_commit_survives_with_its_sync_in_the_write_or_after_it(
    new_volume, tmp_path, file_system, sizes
):
    """Both sizes are too small to bypass the journal, and only one is synced separately."""
    volume = new_volume(file_system, 320)
    broker = Broker(place_on(volume.path, tmp_path / "broker"), 1)
    try:
        with closing(Link(broker.address)) as link:
            assert link.create("t", 1).error == 0
            link.wait_for("t", 1)
            for size in sizes:
                request = produce("t", {0: batch([bytes(size)])}, version=9)
                assert not any(row.error for row in link.call(request))
        volume.cut_power()
        broker.kill()
        volume.restore_power()
        broker.start(1)
        with closing(Link(broker.address)) as link:
            assert link.end("t", 0) == len(sizes)
    finally:
        broker.kill()
