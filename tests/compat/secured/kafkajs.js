// Connects as kafkajs.py says on standard input, does one action, and prints its result as JSON.

const { readFileSync } = require("node:fs");
const kafkajs = require("kafkajs");

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;

function connect() {
  const { address, ca, cert, key, mechanism, username, password } = JSON.parse(
    readFileSync(0, "utf8"),
  );
  /** @param {string | undefined} path */
  const read = (path) => path && readFileSync(path);
  return new kafkajs.Kafka({
    brokers: [address],
    ssl: { ca: read(ca), cert: read(cert), key: read(key) },
    sasl: mechanism && { mechanism: mechanism.toLowerCase(), username, password },
    retry: { initialRetryTime: 20, retries: 3 },
    // Only its log says why it finds no coordinator.
    logLevel: kafkajs.logLevel.ERROR,
    logCreator: () => ({ log }) => console.error(log.error ?? log.message),
  });
}

async function admin() {
  const client = connect().admin();
  await client.connect();
  return client;
}

/** @param {string} topic */
const about = (topic) => ({
  resourceType: AclResourceTypes.TOPIC,
  resourceName: topic,
  resourcePatternType: ResourcePatternTypes.LITERAL,
  operation: AclOperationTypes.ANY,
  permissionType: AclPermissionTypes.ANY,
});

/** @type {Record<string, (topic: string, word: string) => Promise<unknown>>} */
const actions = {
  async produce(topic, value) {
    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
    const producer = connect().producer({ createPartitioner });
    await producer.connect();
    return producer.send({ topic, messages: [{ value }] });
  },

  async consume(topic, groupId) {
    const consumer = connect().consumer({ groupId, maxWaitTimeInMs: 20 });
    await consumer.connect();
    await consumer.subscribe({ topic, fromBeginning: true });
    /** @type {import("kafkajs").EachMessagePayload} */
    const { partition, message } = await new Promise((resolve, reject) => {
      consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
      consumer.run({ autoCommit: false, eachMessage: async (it) => resolve(it) }).catch(reject);
    });
    await consumer.commitOffsets([{ topic, partition, offset: `${Number(message.offset) + 1}` }]);
    await consumer.disconnect();
    return String(message.value);
  },

  async allowWriting(topic, principal) {
    const grant = { operation: AclOperationTypes.WRITE, permissionType: AclPermissionTypes.ALLOW };
    return (await admin()).createAcls({ acl: [{ ...about(topic), ...grant, principal, host: "*" }] });
  },

  async acls(topic) {
    const { resources } = await (await admin()).describeAcls(about(topic));
    const names = new Map(Object.entries(AclOperationTypes).map(([name, code]) => [code, name]));
    return resources.flatMap((it) => it.acls).map((it) => [it.principal, names.get(it.operation)]);
  },

  async deleteAcls(topic) {
    const { filterResponses } = await (await admin()).deleteAcls({ filters: [about(topic)] });
    return filterResponses[0].matchingAcls.length;
  },
};

const [action, topic, word] = process.argv.slice(2);
actions[action](topic, word).then(
  (result) => process.stdout.write(JSON.stringify(result), () => process.exit(0)),
  (error) => process.stderr.write(String(error), () => process.exit(1)),
);
