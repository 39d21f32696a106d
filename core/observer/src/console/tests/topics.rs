use expect_test::expect;

use super::*;

#[tokio::test]
async fn a_topic_from_creation_to_deletion() {
    let lines = [
        "CREATE TOPIC orders",
        "CREATE TOPIC orders",
        "CREATE TOPIC wide REPLICAS 4",
        "CREATE PARTITION ordres",
        "CREATE PARTITION orders",
        "CREATE PARTITION orders",
        "DELETE PARTITION orders 0",
        "DELETE PARTITION orders 0",
        "LIST orders",
        "DELETE TOPIC orders",
        "DELETE PARTITION orders 1",
        "DELETE TOPIC orders",
        "LIST orders",
    ];
    check(&Memory::with_brokers(3), &lines, expect![[r#"
        > CREATE TOPIC orders
        Created topic orders with no partitions. Add one with: CREATE PARTITION orders
        OK
        > CREATE TOPIC orders
        ERR: Topic 'orders' already exists.
        > CREATE TOPIC wide REPLICAS 4
        ERR: the replication factor must be from 1 to the number of live brokers, 3, not 4
        > CREATE PARTITION ordres
        ERR: there is no topic ordres: did you mean orders?
        > CREATE PARTITION orders
        partitions:
          ID        LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          orders/0  1       0      1,2,3     0,0,0  1,2,3  -          -            no      healthy

        Created partition 0 of orders.
        OK
        > CREATE PARTITION orders
        partitions:
          ID        LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          orders/1  2       0      2,3,1     1,1,1  2,3,1  -          -            no      healthy

        Created partition 1 of orders.
        OK
        > DELETE PARTITION orders 0
        Deleted partition 0 of orders, and its data.
        Warning: Kafka clients see no leader for orders/0. Keys hashed there cannot be written until CREATE PARTITION orders fills the gap.
        OK
        > DELETE PARTITION orders 0
        ERR: topic orders has no partition 0
        > LIST orders
        topics:
          ID                      NAME    PARTITIONS  REPLICAS
          BAQEBAQEBAQEBAQEBAQEBA  orders  1           3

        partitions:
          ID        LEADER  EPOCH  REPLICAS  CORES  ISR    ELECTABLE  UNAVAILABLE  PINNED  STATE
          orders/1  2       0      2,3,1     1,1,1  2,3,1  -          -            no      healthy

        Warning: Kafka clients see no leader for orders/0. Keys hashed there cannot be written until CREATE PARTITION orders fills the gap.
        OK
        > DELETE TOPIC orders
        ERR: topic orders still has partitions: delete them first, as in DELETE PARTITION orders 1
        > DELETE PARTITION orders 1
        Deleted partition 1 of orders, and its data.
        OK
        > DELETE TOPIC orders
        Deleted topic orders.
        OK
        > LIST orders
        ERR: nothing has the id or name "orders": LIST ALL shows what there is
    "#]]).await;
}

#[tokio::test]
async fn listing() {
    let host = Memory::with_brokers(3);
    prepare(&host, "CREATE TOPIC orders PARTITIONS 2").await;
    prepare(&host, "CREATE TOPIC 3").await;
    host.state().set_alive(3, false);
    let lines = ["LIST ALL", "LIST 3", "LIST 1:0", "LIST o2", "LIST orders/1", "LIST 1:2"];
    check(
        &host,
        &lines,
        expect![[r#"
            > LIST ALL
            observers:
              ID  ADDRESS         ROLE      REACHABLE
              o1  localhost:5555  leader    yes
              o2  localhost:5556  follower  yes
              o3  localhost:5557  follower  no

            balancer:
              POLICY  PAUSED  MOVING  PINNED  PROBLEM
              load    no      0       0       -

            brokers:
              ID  ADDRESS         RACK  STATE  CORES  REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES  FREE_BYTES  NEARLY_FULL
              1   localhost:9091  -     alive  2      2         1        unknown   unknown    unknown   unknown     unknown     no
              2   localhost:9092  -     alive  2      2         1        unknown   unknown    unknown   unknown     unknown     no
              3   localhost:9093  -     down   2      2         0        unknown   unknown    unknown   unknown     unknown     no

            cores:
              ID   REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
              1:0  1         1        unknown   unknown    unknown   unknown
              1:1  1         0        unknown   unknown    unknown   unknown
              2:0  1         0        unknown   unknown    unknown   unknown
              2:1  1         1        unknown   unknown    unknown   unknown
              3:0  1         0        unknown   unknown    unknown   unknown
              3:1  1         0        unknown   unknown    unknown   unknown

            topics:
              ID                      NAME    PARTITIONS  REPLICAS
              BQUFBQUFBQUFBQUFBQUFBQ  3       0           -
              BAQEBAQEBAQEBAQEBAQEBA  orders  2           3

            partitions:
              ID        LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
              orders/0  1       0      1,2,3     0,0,0  1,2  -          -            no      under-replicated
              orders/1  2       0      2,3,1     1,1,1  2,1  -          -            no      under-replicated

            groups: none

            Cluster BwcHBwcHBwcHBwcHBwcHBw.
            OK
            > LIST 3
            brokers:
              ID  ADDRESS         RACK  STATE  CORES  REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES  FREE_BYTES  NEARLY_FULL
              3   localhost:9093  -     down   2      2         0        unknown   unknown    unknown   unknown     unknown     no

            cores:
              ID   REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
              3:0  1         0        unknown   unknown    unknown   unknown
              3:1  1         0        unknown   unknown    unknown   unknown

            partitions:
              ID        LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
              orders/0  1       0      1,2,3     0,0,0  1,2  -          -            no      under-replicated
              orders/1  2       0      2,3,1     1,1,1  2,1  -          -            no      under-replicated

            For the topic named 3: LIST BQUFBQUFBQUFBQUFBQUFBQ
            OK
            > LIST 1:0
            cores:
              ID   REPLICAS  LEADERS  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
              1:0  1         1        unknown   unknown    unknown   unknown

            partitions:
              ID        LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
              orders/0  1       0      1,2,3     0,0,0  1,2  -          -            no      under-replicated

            OK
            > LIST o2
            observers:
              ID  ADDRESS         ROLE      REACHABLE
              o2  localhost:5556  follower  yes

            OK
            > LIST orders/1
            partitions:
              ID        LEADER  EPOCH  REPLICAS  CORES  ISR  ELECTABLE  UNAVAILABLE  PINNED  STATE
              orders/1  2       0      2,3,1     1,1,1  2,1  -          -            no      under-replicated

            replicas:
              BROKER  CORE  ROLE         REPLACES  BYTES_IN  BYTES_OUT  REQUESTS  DISK_BYTES
              2       2:1   leader       -         unknown   unknown    unknown   unknown
              3       3:1   out-of-sync  -         unknown   unknown    unknown   unknown
              1       1:1   in-sync      -         unknown   unknown    unknown   unknown

            OK
            > LIST 1:2
            ERR: nothing has the id or name "1:2": LIST ALL shows what there is
        "#]],
    )
    .await;
}

#[tokio::test]
async fn every_id_that_is_listed_finds_its_own_row() {
    let host = Memory::with_brokers(2);
    for name in ["1", "o1", "all"] {
        prepare(&host, &format!("CREATE TOPIC {name} PARTITIONS 2")).await;
    }
    let json = async |line: &str| {
        serde_json::from_str::<serde_json::Value>(&ask(&host, line).await.to_json()).unwrap()
    };
    let all = json("LIST ALL").await;
    for kind in ["observers", "brokers", "cores", "topics", "partitions"] {
        for row in all[kind].as_array().unwrap() {
            let line = format!("LIST {}", row["id"].to_string().trim_matches('"'));
            assert_eq!(json(&line).await[kind], serde_json::json!([row]), "{line}");
        }
    }
}

#[tokio::test]
async fn json() {
    let host = Memory::with_brokers(2);
    prepare(&host, "CREATE TOPIC t").await;
    expect![[r#"{"error":null,"notes":["Created partition 0 of t."],"ok":true,"partitions":[{"cores":[0,0],"electable":[],"epoch":0,"id":"t/0","isr":[1,2],"leader":1,"pinned":false,"replicas":[1,2],"state":"healthy","unavailable":[]}]}"#]].assert_eq(&ask(&host, "CREATE PARTITION t").await.to_json());
    expect![[r#"{"error":"topic t has no partition 4","notes":[],"ok":false}"#]]
        .assert_eq(&ask(&host, "DELETE PARTITION t 4").await.to_json());
}
