// Consumes in a group until SIGTERM, and prints each assignment and record as a line of JSON.

const { Kafka, logLevel } = require("kafkajs");

const print = (event) => console.log(JSON.stringify(event));

async function main(addresses, topic, groupId, pace) {
  const kafka = new Kafka({ brokers: addresses.split(","), logLevel: logLevel.NOTHING });
  const consumer = kafka.consumer({
    groupId,
    // After losing its coordinator it joins as a new member, and waits for its old self to expire.
    sessionTimeout: 6000,
    heartbeatInterval: Number(pace),
    maxWaitTimeInMs: Number(pace),
  });
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) =>
    print({ assigned: payload.memberAssignment[topic] ?? [] }),
  );
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error));
  process.on("SIGTERM", () => consumer.disconnect().then(() => process.exit(0), fail));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message: { offset, value } }) =>
      print({ record: [partition, Number(offset), value.toString("hex")] }),
  });
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

main(...process.argv.slice(2)).catch(fail);
