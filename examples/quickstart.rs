//! Sends three messages and reads them back in a group.
//!
//! Start a broker with `cargo run`, then: `cargo run --example quickstart [ADDRESS]`

use std::time::Duration;

use millrace_client::{
    Client, Consumer, ConsumerConfig, OffsetReset, Producer, ProducerConfig, Record, Result,
};

pub(crate) async fn quickstart(address: &str) -> Result<Vec<String>> {
    let client = Client::connect(address).await?;

    let producer = Producer::new(&client, ProducerConfig::new())?;
    for word in ["wheel", "sluice", "weir"] {
        let receipt = producer.send(Record::new("quickstart", word).key("mill")).await?;
        println!("sent {word} to partition {} at offset {}", receipt.partition(), receipt.offset());
    }

    let config = ConsumerConfig::new().group("quickstart").offset_reset(OffsetReset::Earliest);
    let mut consumer = Consumer::new(&client, config)?;
    consumer.subscribe(["quickstart"]).await?;
    let mut words = Vec::new();
    while words.len() < 3 {
        for message in consumer.poll(Duration::from_secs(1)).await? {
            words.push(String::from_utf8_lossy(message.value().unwrap_or_default()).into_owned());
        }
    }
    // This commits, so the next run reads only its own messages.
    consumer.close().await?;
    Ok(words)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).unwrap_or("localhost:9092".to_owned());
    println!("received {}", quickstart(&address).await?.join(", "));
    Ok(())
}
