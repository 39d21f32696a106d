import { showBrokers } from "./brokers.js";
import { chart } from "./chart.js";
import { duration, rate } from "./format.js";
import { browseGroups } from "./groups.js";
import { showMoves } from "./moves.js";
import { poll } from "./poll.js";
import { showSummary } from "./summary.js";
import { browseTopics } from "./topics.js";

const showThroughput = chart("#throughput", {
  series: [
    ["bytes_in", "Produced"],
    ["bytes_out", "Fetched"],
  ],
  format: rate,
  least: 1000,
  idle: "No traffic.",
});
const showLatency = chart("#latency", {
  series: [
    ["produce_p99", "Produce p99"],
    ["produce_p50", "Median"],
    ["sync_p99", "Sync p99"],
  ],
  format: duration,
  least: 0.001,
  idle: "Nothing has been produced while the page was open.",
});

poll(
  () => "api/overview",
  (/** @type {import("./api.js").Overview} */ overview) => {
    showSummary(overview);
    showThroughput(overview.history);
    showLatency(overview.history);
    showBrokers(overview);
    showMoves(overview);
  },
);
browseTopics();
browseGroups();
