// Sends the job that kafkajs.py writes to standard input, and prints each message's offset.

const { json } = require("node:stream/consumers");
const { CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const MESSAGES_PER_REQUEST = 100;

const bytes = (hex) => (hex === null ? null : Buffer.from(hex, "hex"));

function toKafkajs({ value, key, headers, time, partition }) {
  const grouped = {};
  for (const [name, hex] of headers) (grouped[name] ??= []).push(bytes(hex));
  return {
    value: bytes(value),
    key: bytes(key),
    headers: grouped,
    timestamp: time ?? undefined,
    partition: partition ?? undefined,
  };
}

async function main() {
  const { address, topic, messages, codec, acks, idempotent } = await json(process.stdin);
  const producer = new Kafka({ brokers: [address], logLevel: logLevel.ERROR }).producer({
    idempotent,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  const compression = codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None;
  await producer.connect();
  for (let at = 0; at < messages.length; at += MESSAGES_PER_REQUEST) {
    const some = messages.slice(at, at + MESSAGES_PER_REQUEST).map(toKafkajs);
    const [report] = await producer.send({ topic, acks, compression, messages: some });
    some.forEach((_, n) => console.log(report ? Number(report.baseOffset) + n : -1));
  }
  await producer.disconnect();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
