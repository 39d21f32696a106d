//! All that a client can see of a cluster's stored state, as text. Fixtures hold this text, so what
//! is printed for old kinds of state must never change.

use std::fmt::Write;
use std::time::Duration;

use millrace_client::{
    Admin, Client, Consumer, ConsumerConfig, Isolation, Message, SettingSource, TopicPartition,
};
use millrace_protocol::crc32c;

pub(super) async fn end(client: &Client, topic: &str, partition: usize) -> i64 {
    let topic = Admin::new(client).describe_topic(topic).await.unwrap();
    topic.partitions[partition].end_offset.unwrap()
}

pub(super) async fn records(
    client: &Client,
    partition: &TopicPartition,
    isolation: Isolation,
) -> (i64, Vec<Message>) {
    let mut consumer = Consumer::new(client, ConsumerConfig::new().isolation(isolation)).unwrap();
    let end = consumer.end_offsets(std::slice::from_ref(partition)).await.unwrap()[0];
    consumer.assign([partition.clone()]).await.unwrap();
    let (start, mut found) = (consumer.position(partition).await.unwrap(), Vec::new());
    while consumer.position(partition).await.unwrap() < end {
        // A poll that only passes markers and aborted records waits for all of its time.
        found.extend(consumer.poll(Duration::from_millis(20)).await.unwrap());
    }
    (start, found)
}

fn field(bytes: Option<&[u8]>) -> String {
    match bytes {
        None => "null".to_owned(),
        Some(bytes) if bytes.len() <= 16 => format!("'{}'", bytes.escape_ascii()),
        Some(bytes) => format!("{}#{:08x}", bytes.len(), crc32c(bytes)),
    }
}

pub(super) async fn describe(client: &Client) -> String {
    let (admin, mut text) = (Admin::new(client), String::new());
    let mut topics = admin.list_topics().await.unwrap();
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    for topic in topics.iter().filter(|topic| !topic.is_internal) {
        writeln!(text, "topic {}", topic.name).unwrap();
        let mut settings = admin.topic_settings(&topic.name).await.unwrap();
        settings.sort_by(|a, b| a.name.cmp(&b.name));
        for setting in settings.into_iter().filter(|it| it.source == SettingSource::Topic) {
            writeln!(text, "  {}={}", setting.name, setting.value.unwrap()).unwrap();
        }
        for index in 0..topic.partitions as i32 {
            let partition = TopicPartition::new(&*topic.name, index);
            let (start, found) = records(client, &partition, Isolation::Uncommitted).await;
            writeln!(text, "  partition {index} from {start}").unwrap();
            let (_, committed) = records(client, &partition, Isolation::Committed).await;
            if committed.len() != found.len() {
                let offsets = Vec::from_iter(committed.iter().map(Message::offset));
                writeln!(text, "    committed are {offsets:?}").unwrap();
            }
            for it in found {
                let (key, value) = (field(it.key()), field(it.value()));
                write!(text, "    {} at {}: {key} {value}", it.offset(), it.timestamp_ms())
                    .unwrap();
                for header in it.headers() {
                    let value = field(header.value().map(|value| &value[..]));
                    write!(text, " {}={value}", header.key()).unwrap();
                }
                text.push('\n');
            }
        }
    }
    let mut groups = admin.list_groups().await.unwrap();
    groups.sort_by(|a, b| a.id.cmp(&b.id));
    for group in groups {
        for (partition, offset) in admin.committed_offsets(&group.id).await.unwrap() {
            writeln!(text, "group {} is at {offset} in {partition}", group.id).unwrap();
        }
    }
    text
}
