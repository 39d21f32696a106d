// The page against live programs. The tests of the cluster share it, and run in order.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, before, describe, test } from "node:test";

import { browser, misdeeds, open, shows } from "./browser.js";
import { ADMIN, Cluster, commit, endAll, startBroker, startObserver } from "./programs.js";

const HOSTILE_GROUP = "<img src=/planted onerror=document.title=1><script>document.title=2</script>";
const HOSTILE_CLIENT = '"><svg onload=document.title=3 class=planted>';
const HOSTILE_RACK = "<i class=planted>r</i>";

after(async () => {
  await browser.close();
  endAll();
});

describe("the page", { concurrency: true }, () => {
  test("an observer with no brokers, and a broker with nothing in it, say so", async () => {
    const [observer, broker] = await Promise.all([startObserver(), startBroker()]);
    const { page: bare } = await open(observer.url);
    await shows(bare, "#brokers", `No broker has joined. Start one with broker ${observer.address}`);
    await shows(bare, "#throughput", "Waiting for figures");

    const { page } = await open(broker.url);
    await shows(page, "#summary", /Brokers 1 of 1 all up Partitions 0 no partitions Produced 0 B\/s/);
    await shows(page, "#latency", "Nothing has been produced");
    await shows(page, "#topics", "No topics yet");
    await shows(page, "#groups", "No groups yet");
    await shows(page, "#moves", "moved nothing");

    await shows(page, "#freshness", "Live");
    broker.program.kill();
    await shows(page, "#freshness", "Stale");
    await shows(page, "#outage", /The observer does not answer. What is shown is from \d/);
    await shows(page, "#brokers", "Broker 1");
    await Promise.all([page.close(), bare.close()]);
    observer.program.kill();
  });

  describe("of a cluster", { concurrency: false }, () => {
    /** @type {Cluster} */
    let cluster;
    /** @type {import("playwright-core").Page} */
    let page;
    /** @type {import("./programs.js").Server} */
    let follower;

    before(async () => {
      cluster = await Cluster.start();
      await cluster.addBroker({ rack: HOSTILE_RACK });
      await cluster.addBroker();
      const client = cluster.client(HOSTILE_CLIENT);
      const producer = client.producer({ createPartitioner: () => () => 0 });
      await cluster.command("CREATE TOPIC orders PARTITIONS 1");
      await cluster.command("CREATE TOPIC wide PARTITIONS 30 REPLICAS 1");
      await producer.connect();
      // More than a copy's first burst, so that the throttle holds the rest.
      for (let count = 0; count < 10; count++) {
        await producer.send({ topic: "orders", messages: [{ value: randomBytes(300_000) }] });
      }
      const offsets = { [HOSTILE_GROUP]: 1, "line\nbreak\u202e": 4, ["long".repeat(256)]: 7, billing: 10 };
      await Promise.all(Object.entries(offsets).map(([group, offset]) => commit(client, group, "orders", [offset])));
      await Promise.all([producer.disconnect(), cluster.throttle(1000)]);
      await cluster.addBroker();
      cluster.load("--topic flow --partitions 2 --replication-factor 2 --rate 100");
      ({ page } = await open(cluster.observer.url, { httpCredentials: ADMIN }));
      follower = await cluster.addObserver();
    });

    test("needs a login", async () => {
      for (const path of ["/", "/assets/main.js", "/api/overview", "/api/groups"]) {
        assert.equal((await fetch(cluster.observer.url + path)).status, 401, path);
      }
      const wrong = await open(cluster.observer.url, { httpCredentials: { ...ADMIN, password: "wrong" } });
      assert.equal(wrong.response?.status(), 401);
      assert.equal(await wrong.page.locator("main").count(), 0);
      await wrong.page.close();
    });

    test("has each core's load, and charts of the traffic", async () => {
      await shows(page, "#summary", /Brokers 3 of 3 all up .* Produced [\d.]+ kB\/s .* Produce p99 [\d.]+ m?s/);
      await shows(page, ".core", /^(core [01] \d+% leads \d+ of \d+ ?){6}$/);
      await shows(page, "#throughput .legend", /Produced [\d.]+ kB\/s Fetched [\d.]+ kB\/s/);
      await shows(page, "#latency .legend", /^(\D+(99 )?[\d.]+ m?s){3}$/);
      assert.ok((await page.locator(".plot .line").count()) >= 5);
      await page.hover("#throughput .plot");
      await shows(page, "#throughput .plot", /at \d+ s ago/);
    });

    test("has the moves with their reasons", async () => {
      await shows(page, "#moves .current", /orders\/0 replicas [12],[12] → [123,]{5} too few replicas \d+%/);
      await shows(page, "#moves .recent", /replicas \S+ → \S+ (too few replicas|uneven \w+) \d+ s ago/);
      await cluster.command("BALANCE PAUSE");
      await cluster.command("MOVE orders 0 TO 3,2,1");
      await shows(page, "#moves .current", "→ 3,2,1 placed by hand");
    });

    test("has topics, whose partitions are paged", async () => {
      await page.click("#topics [data-key=orders]");
      await shows(page, "#topics .detail tbody", /\+ 3:[01] [12],[12] moving pinned \S+ \S+ 3 MB/);
      await page.click("#topics [data-key=wide]");
      await shows(page, "#topics .detail", "1–12 of 30");
      await page.click("#topics .detail :text('Last')");
      await shows(page, "#topics .detail", /★ \d:\d .* 25–30 of 30/);
      await page.fill("#topics input", "WID");
      await shows(page, "#topics .opener", /^wide$/);
      await page.fill("#topics input", "<b>&");
      await shows(page, "#topics .list", "Nothing has “<b>&” in its name");
      await page.fill("#topics input", "");
    });

    test("has groups by their lag, and names stay text", async () => {
      const names = [HOSTILE_GROUP, String.raw`line\nbreak\u{202e}`, `${"long".repeat(50)}…`, "billing"];
      await shows(page, "#groups .list tbody", [9, 6, 3, 0].map((lag, at) => `${names[at]} Empty 0 ${lag}`).join(" "));
      await page.click("#groups .opener >> nth=0");
      await shows(page, "#groups .detail", `${HOSTILE_GROUP} Close Partition Committed Log end Lag orders/0 1 10 9`);
      await page.click("#groups .opener >> nth=2");
      await shows(page, "#groups .detail", "orders/0 7 10 3");
      await shows(page, "#brokers", `rack ${HOSTILE_RACK}`);
      assert.equal(await page.locator("main img, main script, .planted").count(), 0);
      assert.equal(await page.title(), "Millrace");
    });

    test("fits a narrow screen", async () => {
      await page.setViewportSize({ width: 360, height: 700 });
      await page.waitForFunction(() => document.documentElement.scrollWidth <= 360);
    });

    test("on a follower says who leads, and shows a broker's death and a lost quorum", async () => {
      await page.close();
      ({ page } = await open(follower.url, { httpCredentials: ADMIN }));
      await shows(page, "#notices", new RegExp(`follows o\\d+ at ${cluster.observer.address}`));
      await shows(page, "#moves", /orders\/0 .* placed by hand copying .* on the leading observer's page/);
      await shows(page, "#groups", "billing");

      cluster.brokers[1].program.kill();
      await page.click("#topics [data-key=orders]");
      await shows(page, "#summary", /Brokers 2 of 3 1 down Partitions \d+ \d+ offline/);
      await shows(page, "#brokers", /Broker 2 down \S+ core 0 –/);
      cluster.observer.program.kill();
      await shows(page, "#topics .detail tbody", /✕ 2:[01] .*1 (below min ISR|under-replicated)/);
      await shows(page, "#notices", "may be out of date: this observer hears from no leader");
    });
  });
});

test("nothing left its origin, broke the content security policy, or threw", () => {
  assert.deepEqual(misdeeds, []);
});
