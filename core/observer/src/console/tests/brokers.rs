use expect_test::expect;
use millrace_metadata::{BrokerId, ClusterId};
use millrace_protocol::{LeaderEpoch, Offset};

use super::*;
use crate::console::LONGEST_WAIT;

#[tokio::test(start_paused = true)]
async fn connecting() {
    let host = Memory::with_brokers(2);
    let other = Some(ClusterId([8; 16]));
    host.state().listen(9093, None, None, false);
    host.state().listen(9094, Some(1), other, false);
    host.state().listen(9095, Some(1), other, true);
    host.state().listen(9096, Some(1), None, false);
    host.state().listen(9999, None, None, false);
    let lines = [
        "CONNECT localhost:9091",
        "CONNECT 127.0.0.1:9093",
        "CONNECT localhost:9094",
        "CONNECT localhost:9095",
        "CONNECT localhost:9096",
        "CONNECT localhost:9097",
        "CONNECT localhost:9999",
        "DISCONNECT 2",
        "CONNECT localhost:9092",
    ];
    check(&host, &lines, expect![[r#"
        > CONNECT localhost:9091
        Broker 1 is already connected.
        OK
        > CONNECT 127.0.0.1:9093
        Connected broker 3 at 127.0.0.1:9093.
        OK
        > CONNECT localhost:9094
        Connected broker 4 at localhost:9094.
        OK
        > CONNECT localhost:9095
        ERR: the broker at localhost:9095 holds data of another cluster, CAgICAgICAgICAgICAgICA: start it with an empty data directory
        > CONNECT localhost:9096
        ERR: the broker at localhost:9096 asks for id 1, which a running broker has
        > CONNECT localhost:9097
        ERR: nothing listens at localhost:9097
        > CONNECT localhost:9999
        ERR: the broker at localhost:9999 was invited, but has not registered within 10 s: its log says why
        > DISCONNECT 2
        Broker 2 holds nothing and is released. It stays out until CONNECT.
        OK
        > CONNECT localhost:9092
        Connected broker 2 at localhost:9092.
        OK
    "#]]).await;
}

#[tokio::test(start_paused = true)]
async fn disconnecting() {
    let host = Memory::with_brokers(4);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1").await;
    check(&host, &["DISCONNECT 9", "DISCONNECT 1"], expect![[r#"
        > DISCONNECT 9
        ERR: there is no broker 9
        > DISCONNECT 1
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES    ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  1       0      1,2,3,4   0,0,0,0  1,2,3  -          -            no      moving

        moves:
          ID   FROM   TO     COPIED_BYTES  TOTAL_BYTES
          t/0  1,2,3  4,2,3  unknown       unknown

        ERR: broker 1 is not released yet, and still holds 1 replica. The moves go on: watch with LIST 1, or repeat DISCONNECT 1 to wait
    "#]]).await;

    let catch_up = async {
        tokio::time::sleep(LONGEST_WAIT / 2).await;
        host.state().catch_up();
    };
    let lines = [
        "DISCONNECT 1",
        "DISCONNECT 2",
        "DISCONNECT 2 FORCE",
        "DISCONNECT 3 FORCE",
        "DISCONNECT 4 FORCE",
    ];
    let transcript = check(
        &host,
        &lines,
        expect![[r#"
        > DISCONNECT 1
        Broker 1 holds nothing and is released. It stays out until CONNECT.
        OK
        > DISCONNECT 2
        ERR: too few brokers: no other live one can take a replica of t/0. Add a broker, or add FORCE to lower replication
        > DISCONNECT 2 FORCE
        Warning: lowered the replication of 1 partition.
        Broker 2 holds nothing and is released. It stays out until CONNECT.
        OK
        > DISCONNECT 3 FORCE
        Warning: lowered the replication of 1 partition.
        Broker 3 holds nothing and is released. It stays out until CONNECT.
        OK
        > DISCONNECT 4 FORCE
        ERR: that would drop the last copy of t/0: no other live broker has all its records, or can take them. Add a broker, or delete the partition
    "#]],
    );
    tokio::join!(transcript, catch_up);
}

#[tokio::test(start_paused = true)]
async fn a_dead_broker_with_the_only_copy_is_not_released() {
    let host = Memory::with_brokers(2);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1 REPLICAS 1").await;
    host.state().set_alive(1, false);
    check(&host, &["DISCONNECT 1"], expect![[r#"
        > DISCONNECT 1
        partitions:
          ID   LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
          t/0  -       1      1,2       0,0    -    1          -            no      offline

        moves:
          ID   FROM  TO  COPIED_BYTES  TOTAL_BYTES
          t/0  1     2   unknown       unknown

        ERR: broker 1 is not released yet, and still holds 1 replica. t/0 has no leader to copy from: start a broker that holds it, or see ELECT t 0
    "#]]).await;
}

#[tokio::test]
async fn a_lossy_election_picks_the_latest_epoch_and_then_the_longest_log() {
    let host = Memory::with_brokers(5);
    prepare(&host, "CREATE TOPIC t PARTITIONS 1 REPLICAS 5").await;
    (1..=5).for_each(|id| host.state().set_alive(id, false));
    check(
        &host,
        &["ELECT t 0 FORCE"],
        expect![[r#"
        > ELECT t 0 FORCE
        replicas:
          BROKER  LAST_EPOCH  LOG_END  PROBLEM
          1       -           -        its broker is down
          2       -           -        its broker is down
          3       -           -        its broker is down
          4       -           -        its broker is down
          5       -           -        its broker is down

        ERR: no replica of t/0 answers: start a broker that holds one
    "#]],
    )
    .await;

    for (id, epoch, end) in [(1, 0, 90), (2, 1, 70), (3, 1, 60)] {
        host.state().set_alive(id, true);
        host.state().logs.insert(BrokerId(id), (LeaderEpoch(epoch), Offset(end)));
    }
    check(&host, &["ELECT t 0", "ELECT t 0 FORCE", "ELECT t 0 FORCE"], expect![[r#"
        > ELECT t 0
        replicas:
          BROKER  LAST_EPOCH  LOG_END  PROBLEM
          1       0           90       -
          2       1           70       -
          3       1           60       -
          4       -           -        its broker is down
          5       -           -        its broker is down

        Broker 2 has the best log. Records that it lacks are lost even if they were acknowledged, and offsets from 70 on are given to new records.
        Starting broker 4 or 5 instead would lose nothing.
        ERR: nothing was changed: to accept the loss, use ELECT t 0 FORCE
        > ELECT t 0 FORCE
        replicas:
          BROKER  LAST_EPOCH  LOG_END  PROBLEM
          1       0           90       -
          2       1           70       -
          3       1           60       -
          4       -           -        its broker is down
          5       -           -        its broker is down

        Broker 2 has the best log. Records that it lacks are lost even if they were acknowledged, and offsets from 70 on are given to new records.
        Broker 2 now leads t/0.
        Nothing more is committed until 2 replicas are in sync.
        OK
        > ELECT t 0 FORCE
        ERR: the partition needs no election: broker 2 leads it
    "#]]).await;
}

#[tokio::test]
async fn removing_observers_keeps_a_majority() {
    let lines = [
        "REMOVE OBSERVER 9",
        "REMOVE OBSERVER o2",
        "REMOVE OBSERVER o3",
        "REMOVE OBSERVER o2",
        "REMOVE OBSERVER o1",
    ];
    check(&Memory::with_brokers(1), &lines, expect![[r#"
        > REMOVE OBSERVER 9
        ERR: there is no observer o9: LIST ALL shows the ids
        > REMOVE OBSERVER o2
        ERR: without o2 too few observers are reachable to form a majority: remove the unreachable ones first
        > REMOVE OBSERVER o3
        Removed observer o3, which leaves 2 voters.
        Warning: an even number of voters survives no more failures than one fewer.
        OK
        > REMOVE OBSERVER o2
        Removed observer o2, which leaves 1 voter.
        OK
        > REMOVE OBSERVER o1
        ERR: o1 is the only voting observer: start another with --follow first
    "#]]).await;
}
