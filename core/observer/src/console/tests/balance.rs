use expect_test::expect;
use millrace_balancer::Load;

use super::*;
use crate::Position;
use crate::console::{Decision, Host, Interim, LONGEST_WAIT, Update};

/// Each replica of `t` has a MiB, but for those being added, which have a quarter of that.
fn report(host: &Memory) {
    let state = &mut *host.state();
    state.usage.free_bytes.extend(state.cluster.brokers().map(|broker| (broker.id, 50 << 30)));
    for partition in state.cluster.topic("t").unwrap().partitions() {
        for replica in &partition.replicas {
            let disk_bytes = if partition.is_adding(replica.broker) { 1 << 18 } else { 1 << 20 };
            let load = Load { bytes_in: 2048.0, bytes_out: 100.0, requests: 9.6, disk_bytes };
            state.usage.replicas.insert(replica.id, load);
        }
    }
}

#[tokio::test]
async fn steering_the_balancer() {
    let host = Memory::with_brokers(1);
    let [partition, change, reason] = ["t/0", "core 1:0 -> 1:1", "a busy core"].map(String::from);
    host.state().planned.push(Decision { partition, change, reason });
    let lines =
        ["BALANCE PLAN", "BALANCE", "BALANCE HISTORY", "BALANCE PAUSE", "BALANCE", "POLICY Count"];
    check(
        &host,
        &lines,
        expect![[r#"
        > BALANCE PLAN
        moves:
          ID   MOVE             REASON
          t/0  core 1:0 -> 1:1  a busy core

        Would make 1 move.
        OK
        > BALANCE
        moves:
          ID   MOVE             REASON
          t/0  core 1:0 -> 1:1  a busy core

        Began 1 move.
        OK
        > BALANCE HISTORY
        moves:
          SECONDS_AGO  ID   MOVE             REASON
          7            t/0  core 1:0 -> 1:1  a busy core

        OK
        > BALANCE PAUSE
        The balancer is paused. Moves that have begun go on.
        OK
        > BALANCE
        moves: none

        Began 0 moves.
        The balancer is paused until BALANCE RESUME.
        OK
        > POLICY Count
        The policy is count.
        OK
    "#]],
    )
    .await;
    assert!(host.cluster().balancing().is_paused);
    prepare(&host, "resume").await;
    let balancing = host.cluster().balancing().clone();
    assert_eq!((&*balancing.policy, balancing.is_paused), ("count", false));
}

#[tokio::test]
async fn moving_by_hand() {
    let host = Memory::with_brokers(4);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1").await;
    let lines = ["MOVE t 0 LEADER 2", "MOVE t 0 BROKER 2 CORE 1", "MOVE t 0 FROM 3 TO 4"];
    check(
        &host,
        &lines,
        expect![[r#"
        > MOVE t 0 LEADER 2
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3     0,0,0  2,1,3  -          -            yes     healthy

        The balancer leaves it as it is until MOVE t 0 AUTO.
        OK
        > MOVE t 0 BROKER 2 CORE 1
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3     1,0,0  2,1,3  -          -            yes     healthy

        The balancer leaves it as it is until MOVE t 0 AUTO.
        OK
        > MOVE t 0 FROM 3 TO 4
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES    ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3,4   1,0,0,0  2,1,3  -          -            yes     moving

        The move has begun: LIST t/0 shows its progress.
        The balancer leaves it as it is until MOVE t 0 AUTO.
        OK
    "#]],
    )
    .await;
    report(&host);
    let lines = ["LIST t/0", "LIST 4", "MOVE t 0 CANCEL", "MOVE t 0 TO 1, 2", "MOVE t 0 AUTO"];
    check(&host, &lines, expect![[r#"
        > LIST t/0
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES    ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3,4   1,0,0,0  2,1,3  -          -            yes     moving

        moves:
          ID   FROM   TO     COPIED_BYTES  TOTAL_BYTES
          t/0  2,1,3  2,1,4  256.0KiB      1.0MiB

        replicas:
          BROKER  CORE  ROLE         REPLACES  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
          2       2:1   leader       -         2.0KiB    100B       10        1.0MiB
          1       1:0   in-sync      -         2.0KiB    100B       10        1.0MiB
          3       3:0   in-sync      -         2.0KiB    100B       10        1.0MiB
          4       4:0   out-of-sync  3         2.0KiB    100B       10        256.0KiB

        OK
        > LIST 4
        brokers:
          ID  ADDRESS         RACK  STATE  CORES  REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES  FREE_BYTES  NEARLY_FULL
          4   localhost:9094  -     alive  2      1         0        2.0KiB    100B       10        256.0KiB    50.0GiB     no

        cores:
          ID   REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
          4:0  1         0        2.0KiB    100B       10        256.0KiB
          4:1  0         0        0B        0B         0         0B

        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES    ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3,4   1,0,0,0  2,1,3  -          -            yes     moving

        moves:
          ID   FROM   TO     COPIED_BYTES  TOTAL_BYTES
          t/0  2,1,3  2,1,4  256.0KiB      1.0MiB

        OK
        > MOVE t 0 CANCEL
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      2,1,3     1,0,0  2,1,3  -          -            yes     healthy

        The balancer leaves it as it is until MOVE t 0 AUTO.
        OK
        > MOVE t 0 TO 1, 2
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      1,2       0,1    1,2  -          -            yes     healthy

        The balancer leaves it as it is until MOVE t 0 AUTO.
        OK
        > MOVE t 0 AUTO
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      1,2       0,1    1,2  -          -            no      healthy

        The balancer may move it.
        OK
    "#]]).await;
}

#[tokio::test]
async fn marking() {
    let host = Memory::with_brokers(3);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1").await;
    let lines = [
        "MARK UNAVAILABLE t 0",
        "MARK UNAVAILABLE t 0 EPOCH 0",
        "MARK UNAVAILABLE t 0 EPOCH 1 BROKER 3",
    ];
    check(
        &host,
        &lines,
        expect![[r#"
        > MARK UNAVAILABLE t 0
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      1,2,3     0,0,0  1,2,3  -          1            no      healthy

        Marked t/0 unavailable on broker 1.
        OK
        > MARK UNAVAILABLE t 0 EPOCH 0
        ERR: the mark was ignored: it names epoch 0, and t/0 is at epoch 1
        > MARK UNAVAILABLE t 0 EPOCH 1 BROKER 3
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  2       1      1,2,3     0,0,0  1,2,3  -          1,3          no      healthy

        Marked t/0 unavailable on broker 3.
        OK
    "#]],
    )
    .await;
}

#[tokio::test]
async fn mistakes_change_nothing() {
    let host = Memory::with_brokers(4);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1").await;
    let before = host.cluster();
    let lines = [
        "pause",
        "BALANCE PALN",
        "POLICY",
        "BALANCE POLICY laod",
        "MOVE t 0",
        "MOVE t 1 AUTO",
        "MOVE t 0 TO",
        "MOVE t 0 TO 1,,2",
        "MOVE t 0 TO 1,1",
        "MOVE t 0 TO 1,9",
        "MOVE t 0 FROM 1",
        "MOVE t 0 FROM 4 TO 9",
        "MOVE t 0 FROM 1 TO 2",
        "MOVE t 0 LEADER 4",
        "MOVE t 0 BROKER 1 CORE 2",
        "MOVE t 0 CANCEL",
        "MARK t 0",
        "MARK UNAVAILABLE t 0 BROKER 4",
        "MARK UNAVAILABLE t 0 EPOCH 1 EPOCH 1",
        "WATCH FOR nan",
        "WATCH FOR 1e99",
    ];
    check(&host, &lines, expect![[r#"
        > pause
        ERR: unknown command "pause": did you mean BALANCE PAUSE?
        > BALANCE PALN
        ERR: unexpected "PALN": did you mean PLAN?
        > POLICY
        ERR: expected a policy's name: use BALANCE POLICY policy
        > BALANCE POLICY laod
        ERR: there is no policy "laod" among count, load: did you mean load?
        > MOVE t 0
        ERR: expected TO or FROM or LEADER or BROKER or CANCEL or AUTO: use MOVE topic n TO b1,b2,b3, or MOVE topic n FROM b TO b, or MOVE topic n LEADER b, or MOVE topic n BROKER b CORE c, or MOVE topic n CANCEL, or MOVE topic n AUTO
        > MOVE t 1 AUTO
        ERR: topic t has no partition 1
        > MOVE t 0 TO
        ERR: expected a list of broker ids: use MOVE topic n TO b1,b2,b3
        > MOVE t 0 TO 1,,2
        ERR: "1,,2" is not a list of broker ids: use MOVE topic n TO b1,b2,b3
        > MOVE t 0 TO 1,1
        ERR: cannot move t/0: broker 1 is named twice
        > MOVE t 0 TO 1,9
        ERR: cannot move t/0: there is no broker 9
        > MOVE t 0 FROM 1
        ERR: expected TO: use MOVE topic n FROM b TO b
        > MOVE t 0 FROM 4 TO 9
        ERR: t/0 has no replica on broker 4
        > MOVE t 0 FROM 1 TO 2
        ERR: t/0 already has a replica on broker 2
        > MOVE t 0 LEADER 4
        ERR: cannot move t/0: broker 4 holds no replica of the partition
        > MOVE t 0 BROKER 1 CORE 2
        ERR: cannot move t/0: broker 1 has no core 2
        > MOVE t 0 CANCEL
        ERR: cannot move t/0: the partition is not being moved
        > MARK t 0
        ERR: unexpected "t": use MARK UNAVAILABLE topic n [BROKER b] [EPOCH e]
        > MARK UNAVAILABLE t 0 BROKER 4
        ERR: t/0 has no replica on broker 4
        > MARK UNAVAILABLE t 0 EPOCH 1 EPOCH 1
        ERR: EPOCH is given twice: use MARK UNAVAILABLE topic n [BROKER b] [EPOCH e]
        > WATCH FOR nan
        ERR: "nan" is not a number of seconds: use WATCH [FOR seconds]
        > WATCH FOR 1e99
        ERR: "1e99" is not a number of seconds: use WATCH [FOR seconds]
    "#]]).await;
    assert_eq!(host.cluster(), before);
}

#[tokio::test(start_paused = true)]
async fn disconnect_tells_each_advance_once() {
    let host = Memory::with_brokers(4);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1").await;
    let (sink, mut said) = tokio::sync::mpsc::channel(100);
    let brokers = async {
        tokio::time::sleep(LONGEST_WAIT / 4).await;
        report(&host);
        tokio::time::sleep(LONGEST_WAIT / 4).await;
        host.state().catch_up();
    };
    assert!(tokio::join!(execute(&host, "DISCONNECT 1", &sink), brokers).0.is_ok());
    let expected = [
        "Broker 1 has 1 replica left to move.",
        "Broker 1 has 1 replica left to move, with 256.0KiB of 1.0MiB copied.",
    ];
    let said = Vec::from_iter(std::iter::from_fn(|| said.try_recv().ok()));
    assert_eq!(said, expected.map(|line| Interim::Progress(line.into())));
}

#[tokio::test]
async fn an_update_has_only_what_changed() {
    let host = Memory::with_brokers(1);
    prepare(&host, "CREATE TOPIC t PARTITIONS 2").await;
    let position = || Position { term: 3, sequence: host.cluster().version() };
    let mut transcript = Update::snapshot(position(), &host.cluster()).to_string();
    for line in ["MOVE t 0 BROKER 1 CORE 1", "BALANCE PAUSE", "DELETE PARTITION t 1"] {
        let before = host.cluster();
        prepare(&host, line).await;
        let update = Update::change(position(), &before, &host.cluster());
        transcript.extend(update.map(|update| update.to_json() + "\n"));
    }
    expect![[r#"
        snapshot (3, 3)
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  1       0      1         0      1    -          -            no      healthy
          t/1  1       0      1         1      1    -          -            no      healthy

        {"event":"change","partitions":[{"cores":[1],"electable":[],"epoch":0,"id":"t/0","isr":[1],"leader":1,"pinned":true,"replicas":[1],"state":"healthy","unavailable":[]}],"sequence":4,"term":3}
        {"deleted":[{"id":"t/1"}],"event":"change","partitions":[],"sequence":6,"term":3}
    "#]].assert_eq(&transcript);
}
