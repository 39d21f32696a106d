//! Committing for assigned partitions.

use std::time::Duration;

use millrace_client::Position;

use super::topic::{Topic, check_next, read};
use crate::library::{Server, block_on};

#[test]
fn a_consumer_resumes_from_the_last_commit() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..100).await;
        let manual = topic.group().auto_commit(None).max_poll_records(1);
        let mut consumer = topic.consumer(manual.clone()).await;
        check_next(&mut consumer, &topic, 0..5).await;
        assert_eq!(consumer.committed(&topic.at(0)).await.unwrap(), None);
        consumer.commit().await.unwrap();
        assert_eq!(consumer.committed(&topic.at(0)).await.unwrap(), Some(5));
        check_next(&mut consumer, &topic, 5..9).await;
        consumer.close().await.unwrap();

        let mut consumer = topic.consumer(manual.clone()).await;
        check_next(&mut consumer, &topic, 5..6).await;
        consumer.commit_offsets([(topic.at(0), 70)]).await.unwrap();
        assert_eq!(consumer.commit_offsets([(topic.at(1), 0)]).await.unwrap_err().code(), 2);
        check_next(&mut consumer, &topic, 6..7).await;
        check_next(&mut topic.consumer(manual).await, &topic, 70..71).await;
    });
}

#[test]
fn automatic_commits_hold_only_what_the_application_is_done_with() {
    let server = Server::start();
    block_on(async {
        let topic = Topic::create(&server.client().await, 1).await;
        topic.write(0..10_000).await;
        let often = topic.group().auto_commit(Some(Duration::from_millis(10)));
        let mut consumer = topic.consumer(often.max_poll_records(1)).await;
        loop {
            let newest = read(&mut consumer, 1).await[0].offset();
            let committed = consumer.committed(&topic.at(0)).await.unwrap().unwrap_or(0);
            assert!(committed <= newest, "{committed} is past {newest}");
            if committed >= 3 {
                break;
            }
        }
        consumer.seek(&topic.at(0), Position::Offset(1)).await.unwrap();
        check_next(&mut consumer, &topic, 1..2).await;
        consumer.close().await.unwrap();
        assert_eq!(topic.committed().await, [2]);
    });
}
