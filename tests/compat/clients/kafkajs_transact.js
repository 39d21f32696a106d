// Takes lines of JSON that open and end transactions, and answers each with "done" or an error.

const { createInterface } = require("node:readline");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

async function main(address, topic, transactionalId) {
  const producer = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING }).producer({
    transactionalId,
    idempotent: true,
    maxInFlightRequests: 1,
    createPartitioner: Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  let transaction;
  for await (const line of createInterface({ input: process.stdin })) {
    const { messages, offset, commits } = JSON.parse(line);
    if (messages) {
      transaction = await producer.transaction();
      const decode = ({ value, partition }) => ({ value: Buffer.from(value, "hex"), partition });
      await transaction.send({ topic, messages: messages.map(decode) });
      if (offset !== null) {
        const topics = [{ topic, partitions: [{ partition: 0, offset: String(offset) }] }];
        await transaction.sendOffsets({ consumerGroupId: transactionalId, topics });
      }
    } else {
      await (commits ? transaction.commit() : transaction.abort());
    }
    console.log("done");
  }
  await producer.disconnect();
}

main(...process.argv.slice(2)).catch((error) => {
  console.log(error.type ?? error.message);
  process.exit(1);
});
