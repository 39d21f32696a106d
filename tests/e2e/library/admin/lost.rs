//! Changes that are made, but whose answers never arrive.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millrace_client::{Admin, Client, ClientConfig, ErrorKind, NewTopic};
use millrace_protocol::Request;
use millrace_protocol::messages::*;

use super::{ranges, refused};
use crate::client::Client as RawClient;
use crate::library::{Server, block_on};

/// Given a request's key once the broker has answered it, says whether to hang up instead.
type Rule = Box<dyn FnMut(i16) -> bool + Send>;

/// A broker that clients reach only through a relay.
struct Relay {
    address: String,
    rule: Arc<Mutex<Rule>>,
    server: Server,
}

fn frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut body = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut body)?;
    Ok([&size[..], &body].concat())
}

fn pass(mut client: TcpStream, broker: &str, rule: &Mutex<Rule>) -> io::Result<()> {
    let mut broker = TcpStream::connect(broker)?;
    client.set_nodelay(true)?;
    loop {
        let request = frame(&mut client)?;
        broker.write_all(&request)?;
        let answer = frame(&mut broker)?;
        if rule.lock().unwrap()(i16::from_be_bytes([request[4], request[5]])) {
            return Ok(());
        }
        client.write_all(&answer)?;
    }
}

impl Relay {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let server = Server::own(&["--advertise", &address]);
        let rule = Arc::new(Mutex::new(Box::new(|_| false) as Rule));
        let shared = (server.address().to_owned(), rule.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (broker, rule) = shared.clone();
                std::thread::spawn(move || pass(client, &broker, &rule));
            }
        });
        Self { address, rule, server }
    }

    /// Loses the answer to each `R` for whose number, from 1, `is_lost` says so.
    fn lose<R: Request>(&self, mut is_lost: impl FnMut(usize) -> bool + Send + 'static) {
        let mut count = 0;
        *self.rule.lock().unwrap() = Box::new(move |key| {
            count += usize::from(key == R::KEY);
            key == R::KEY && is_lost(count)
        });
    }

    /// Replaces topic `t` with another client's, of one partition, while answer `number` is lost.
    fn race<R: Request>(&self, number: usize, was_there: bool) {
        let mut rival = RawClient::connect(self.server.address());
        self.lose::<R>(move |count| {
            if count == number {
                if was_there {
                    rival.delete("t");
                }
                rival.create("t", 1, &[]);
            }
            count == number
        });
    }
}

#[test]
fn a_lost_answer_gives_no_false_refusal_and_no_false_success() {
    let relay = Relay::start();
    block_on(async {
        let admin = Admin::new(&Client::connect(&*relay.address).await.unwrap());
        let topic = NewTopic::new("t").partitions(2).setting("retention.ms", "-1");
        // The first of these requests is a trial.
        relay.lose::<CreateTopicsRequest>(|count| count == 2);
        admin.create_topic(topic.clone()).await.unwrap();
        relay.lose::<CreateTopicsRequest>(|count| count == 1);
        refused(admin.create_topic(topic.clone()).await, ErrorKind::TopicExists, "already");
        relay.lose::<CreatePartitionsRequest>(|count| count == 2);
        admin.grow_topic("t", 3).await.unwrap();
        assert_eq!(ranges(&admin, "t").await.len(), 3);

        let offsets = [(millrace_client::TopicPartition::new("t", 0), 0)];
        relay.lose::<OffsetCommitRequest>(|count| count == 1);
        admin.set_offsets("g", offsets).await.unwrap();
        relay.lose::<DeleteGroupsRequest>(|count| count == 1);
        admin.delete_group("g").await.unwrap();
        assert_eq!(admin.list_groups().await.unwrap(), []);

        // The retry spares the topic that has taken the name since.
        relay.race::<DeleteTopicsRequest>(1, false);
        admin.delete_topic("t").await.unwrap();
        assert_eq!(ranges(&admin, "t").await.len(), 1);
        admin.delete_topic("t").await.unwrap();
        // Nor is a different topic taken for the one that was asked for.
        relay.race::<CreateTopicsRequest>(2, true);
        refused(admin.create_topic(topic).await, ErrorKind::TopicExists, "already");

        let hasty = ClientConfig::new(&*relay.address).retry_timeout(Duration::from_millis(50));
        let hasty = Admin::new(&Client::connect(hasty).await.unwrap());
        relay.lose::<DeleteTopicsRequest>(|_| true);
        refused(hasty.delete_topic("t").await, ErrorKind::TimedOut, "may or may not");
    });
}
