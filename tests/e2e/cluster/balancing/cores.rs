//! Moves between a broker's cores, which clients must not notice.

use serde_json::{Value, json};

use crate::cluster::console::{Console, Listing};
use crate::cluster::load::Load;
use crate::cluster::replicas::check_identical;
use crate::cluster::rig::{Rig, THREE};

const CORES: usize = 3;
const ROUNDS: usize = 7;

fn core_of(console: &Console, partition: usize, broker: usize) -> Value {
    let listing = console.run(&format!("LIST load/{partition}"));
    listing.rows("replicas").iter().find(|row| row["broker"] == broker).unwrap()["core"].clone()
}

fn leaders(all: &Listing) -> Value {
    all.rows("partitions").iter().map(|row| json!([row["leader"], row["epoch"]])).collect()
}

/// Moves every replica of two partitions, whether it leads or follows.
fn move_replicas(rig: &Rig, round: usize) {
    let console = rig.console();
    for (partition, broker) in (0..2).flat_map(|it| rig.brokers.keys().map(move |id| (it, *id))) {
        let core = (round + partition + broker) % CORES;
        console.run(&format!("MOVE load {partition} BROKER {broker} CORE {core}"));
        assert_eq!(core_of(&console, partition, broker), format!("{broker}:{core}"));
    }
}

/// Ends by killing everything just after a move, with records in the journal of every core.
fn move_again_and_again(rig: &mut Rig) -> Load {
    let console = rig.console();
    // Any change of leader is then the fault of a move.
    console.run("BALANCE PAUSE");
    console.run("CREATE TOPIC load PARTITIONS 6");
    let before = rig.until_whole();
    let mut load = Load::start(rig);
    let disturbances = load.disturbances();
    for round in 0..ROUNDS {
        move_replicas(rig, round);
        load.advance();
    }
    assert_eq!(load.disturbances(), disturbances);
    assert_eq!(leaders(&rig.until_whole()), leaders(&before));
    move_replicas(rig, ROUNDS);
    rig.kill_all();
    load
}

#[test]
fn leaders_and_followers_change_cores_unnoticed_and_survive_a_kill() {
    let mut rig = Rig::empty();
    rig.cores = CORES;
    rig.fill(1, THREE.len());
    let load = move_again_and_again(&mut rig);
    rig.fill(1, THREE.len());
    load.verify();
    check_identical(rig, 6);
}

#[test]
fn a_standalone_brokers_partitions_change_cores_unnoticed_and_survive_a_kill() {
    let mut rig = Rig::empty();
    rig.cores = CORES;
    rig.start_standalone();
    let load = move_again_and_again(&mut rig);
    rig.start_standalone();
    assert_eq!(core_of(&rig.console(), 0, 1), format!("1:{}", (ROUNDS + 1) % CORES));
    load.verify();
}
