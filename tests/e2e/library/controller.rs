//! The leader controller, with an application's own logic and tasks.

use std::future::pending;
use std::time::Duration;

use millrace_client::controller::{
    Assignment, ControllerConfig, EvenSpread, LeaderController, LeaderLogic, Plan, Task,
    TaskClient, Worker,
};
use millrace_client::{
    Admin, Client, Consumer, ConsumerConfig, ErrorKind, NewTopic, OffsetReset, Producer,
    ProducerConfig, Record, TopicPartition, TransactionalProducer,
};
use tokio::sync::{mpsc, oneshot};

use super::{Server, block_on, unique};

const TICK: Duration = Duration::from_millis(20);

/// A cluster whose topics are named after `topics`.
fn config(server: &Server, cluster: &str, topics: &str) -> ControllerConfig {
    ControllerConfig::new(server.address(), cluster)
        .command_topic(format!("{topics}-in"))
        .assignment_topic(format!("{topics}-out"))
        .control_topic(format!("{topics}-beats"))
        .tick_interval(TICK)
        .lease(Duration::from_secs(600))
}

async fn applied(client: &TaskClient, command: i64) -> Assignment {
    loop {
        match client.assignment().await.unwrap() {
            Some(assignment) if assignment.next_command > command => return assignment,
            _ => tokio::time::sleep(TICK).await,
        }
    }
}

/// Runs nothing but the task that is named after a worker, and tells of its terms.
struct Namesakes(mpsc::UnboundedSender<Option<i64>>);

impl LeaderLogic for Namesakes {
    fn place(&mut self, plan: &mut Plan<'_>) {
        for task in Vec::from_iter(plan.tasks()) {
            plan.assign(task, task);
        }
    }

    fn on_elected(&mut self, token: i64) {
        self.0.send(Some(token)).unwrap();
    }

    fn on_deposed(&mut self) {
        self.0.send(None).unwrap();
    }
}

#[test]
fn clusters_that_share_topics_keep_apart_and_skip_what_is_not_theirs() {
    let (server, topics) = (Server::start(), unique("shared"));
    let [ours, theirs] = ["ours", "theirs"].map(|name| config(&server, &unique(name), &topics));
    block_on(async {
        let our_client = TaskClient::connect(ours.clone()).await.unwrap();
        let their_client = TaskClient::connect(theirs.clone()).await.unwrap();
        their_client.start("y").await.unwrap();
        let producer = Producer::new(&server.client().await, ProducerConfig::new()).unwrap();
        for topic in ["in", "out", "beats"] {
            producer
                .send(Record::new(format!("{topics}-{topic}"), "{junk").key("k"))
                .await
                .unwrap();
        }
        our_client.start("unwanted").await.unwrap();
        let last = our_client.start("x").await.unwrap();

        let (terms, _kept) = mpsc::unbounded_channel();
        tokio::spawn(LeaderController::new(ours.clone(), Namesakes(terms)).unwrap().run(pending()));
        tokio::spawn(LeaderController::new(theirs, EvenSpread::new()).unwrap().run(pending()));
        let (tell, mut events) = mpsc::unbounded_channel();
        let run_task = move |task: Task| {
            let tell = tell.clone();
            async move {
                tell.send(format!("start {}", task.name())).unwrap();
                task.stopping().await;
                tell.send(format!("stop {}", task.name())).unwrap();
            }
        };
        tokio::spawn(
            Worker::new(ours, "x", ["x", "y", "unwanted"]).unwrap().run(run_task, pending()),
        );
        assert_eq!(events.recv().await.unwrap(), "start x");

        let places = |assignment: Assignment| {
            Vec::from_iter(assignment.tasks.into_iter().map(|task| (task.name, task.worker)))
        };
        let expected = [("unwanted".into(), None), ("x".into(), Some("x".into()))];
        assert_eq!(places(applied(&our_client, last).await), expected);
        assert_eq!(places(applied(&their_client, last).await), [("y".into(), None)]);
        our_client.stop("x").await.unwrap();
        assert_eq!(events.recv().await.unwrap(), "stop x");
    });
}

#[test]
fn topics_that_end_in_a_transactions_marker_are_read_to_their_ends() {
    let (server, name) = (Server::start(), unique("marked"));
    let config = config(&server, &name, &name);
    block_on(async {
        let (tasks, client) =
            (TaskClient::connect(config.clone()).await.unwrap(), server.client().await);
        let last = tasks.start("x").await.unwrap();
        let init = TransactionalProducer::init(&client, &name, ProducerConfig::new());
        let mut producer = init.await.unwrap();
        let topics =
            ["in", "out", "beats"].map(|it| TopicPartition::new(format!("{name}-{it}"), 0));
        let (transaction, mut ends) = (producer.begin().await.unwrap(), Vec::new());
        for partition in &topics {
            let junk = Record::new(partition.topic.clone(), "{junk").key("k");
            ends.push(transaction.send(junk).await.unwrap().offset() + 2);
        }
        transaction.commit().await.unwrap();
        let mut consumer = Consumer::new(&client, ConsumerConfig::new()).unwrap();
        while consumer.end_offsets(&topics).await.unwrap() != ends {
            tokio::time::sleep(TICK).await;
        }

        assert!(tasks.assignment().await.unwrap().is_none());
        tokio::spawn(LeaderController::new(config, EvenSpread::new()).unwrap().run(pending()));
        assert_eq!(applied(&tasks, last).await.tasks[0].name, "x");
    });
}

/// The keys that compaction would leave.
async fn live_keys(client: &Client, topic: &str) -> Vec<String> {
    let partition = [TopicPartition::new(topic, 0)];
    let config = ConsumerConfig::new().offset_reset(OffsetReset::Earliest);
    let (mut consumer, mut keys) = (Consumer::new(client, config).unwrap(), Vec::new());
    consumer.assign(partition.clone()).await.unwrap();
    let end = consumer.end_offsets(&partition).await.unwrap()[0];
    while consumer.position(&partition[0]).await.unwrap() < end {
        for message in consumer.poll(TICK).await.unwrap() {
            let key = String::from_utf8(message.key().unwrap().to_vec()).unwrap();
            keys.retain(|other| *other != key);
            keys.extend(message.value().map(|_| key));
        }
    }
    keys
}

#[test]
fn a_late_claim_deposes_a_leader_which_claims_again_and_removes_old_keys() {
    let (server, name) = (Server::start(), unique("claims"));
    let (config, topic) = (config(&server, &name, &name), format!("{name}-out"));
    block_on(async {
        let (client, tasks) =
            (server.client().await, TaskClient::connect(config.clone()).await.unwrap());
        let ((tell, mut terms), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let leader = LeaderController::new(config, Namesakes(tell)).unwrap();
        let leader = tokio::spawn(leader.run(async { stopped.await.unwrap() }));
        assert_eq!(terms.recv().await.unwrap(), Some(0));
        applied(&tasks, tasks.start("a").await.unwrap()).await;

        let claim = format!(r#"{{"version":1,"cluster":"{name}","type":"claim"}}"#);
        let producer = Producer::new(&client, ProducerConfig::new()).unwrap();
        let late = producer.send(Record::new(topic.as_str(), claim).key("late")).await.unwrap();
        assert_eq!(terms.recv().await.unwrap(), None);
        let token = terms.recv().await.unwrap().unwrap();
        assert!(token > late.offset());

        let assignment = applied(&tasks, tasks.start("b").await.unwrap()).await;
        assert_eq!((assignment.token, assignment.tasks.len()), (token, 2));
        stop.send(()).unwrap();
        leader.await.unwrap().unwrap();
        assert_eq!(terms.recv().await.unwrap(), None);
        let keys = live_keys(&client, &topic).await;
        let current = format!("{name}/assignment/{token}/");
        assert!(keys[0].starts_with(&format!("{name}/claim/")), "{keys:?}");
        assert!(keys[1..].iter().all(|key| key.starts_with(&current)), "{keys:?}");
    });
}

#[test]
fn unsuitable_topics_are_refused() {
    let server = Server::start();
    block_on(async {
        let admin = Admin::new(&server.client().await);
        for (suffix, partitions, words) in
            [("beats", 3, "has 3 partitions"), ("out", 1, "needs cleanup.policy=compact")]
        {
            let name = unique("unsuitable");
            let topic = format!("{name}-{suffix}");
            admin.create_topic(NewTopic::new(&topic).partitions(partitions)).await.unwrap();
            let leader = LeaderController::new(config(&server, &name, &name), EvenSpread::new());
            let error = leader.unwrap().run(pending()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!([&topic, words].iter().all(|w| error.to_string().contains(w)), "{error}");
        }
        let same = config(&server, "c", "t").control_topic("t-in");
        assert!(Worker::new(same, "w", ["a"]).unwrap_err().to_string().contains("must differ"));
    });
}
