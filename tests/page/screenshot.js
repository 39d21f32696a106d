// Takes the README's picture: a third broker has joined two that are under load.

import { setTimeout as sleep } from "node:timers/promises";

import { browser, open, shows } from "./browser.js";
import { ADMIN, Cluster } from "./programs.js";

const cluster = await Cluster.start();
await cluster.addBroker({ rack: "a", cores: "0,1" });
await cluster.addBroker({ rack: "b", cores: "0,1" });
await Promise.all([cluster.addObserver(), cluster.addObserver()]);
const steady = "--replication-factor 2 --linger 10ms";
cluster.load(`--topic orders --partitions 4 --rate 3000 --consumers 1 ${steady}`);
cluster.load(`--topic payments --partitions 3 --rate 400 --consumers 1 ${steady}`);
cluster.load(`--topic audit --partitions 2 --rate 100 --consumers 0 ${steady}`);
const viewport = { width: 1280, height: 800 };
const { page } = await open(cluster.observer.url, { httpCredentials: ADMIN, viewport });
await shows(page, "#topics", /audit.*orders.*payments/);

// Each takes its time over a batch, so that it lags.
const groups = { billing: ["payments", 300], "search-index": ["orders", 900], archiver: ["audit", 50], fraud: ["payments", 1500] };
for (const [groupId, [topic, pause]] of Object.entries(groups)) {
  const consumer = cluster.client().consumer({ groupId });
  await consumer.subscribe({ topic: String(topic), fromBeginning: true });
  void consumer.run({ eachBatch: () => sleep(Number(pause)) });
}

await sleep(14_000);
cluster.load(`--topic clicks --partitions 6 --rate 5000 --consumers 0 ${steady}`);
await sleep(24_000);
await cluster.throttle(1_500_000);
await cluster.addBroker({ rack: "c", cores: "0,1" });
await sleep(12_000);
await page.click("#topics [data-key=orders]");
await page.click("#groups [data-key] >> nth=0");
await page.mouse.move(0, 0);
await shows(page, "#moves", "Under way");
await shows(page, "#groups .detail", "Committed");
await page.screenshot({ path: process.argv[2], fullPage: true });
await browser.close();
process.exit();
