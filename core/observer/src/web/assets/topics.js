// Topics, and the partitions of one.

import { browse } from "./browse.js";
import { h } from "./dom.js";
import { bytes, count, rate } from "./format.js";
import { badge, empty, health, table } from "./parts.js";

/** @import { Partition, Replica, Topic } from "./api.js" */

const STATES = /** @type {const} */ ({
  offline: ["bad", "offline"],
  "below-min-isr": ["bad", "below min ISR"],
  "under-replicated": ["warn", "under-replicated"],
  moving: ["info", "moving"],
  healthy: ["good", "healthy"],
});
const SIGNS = { leader: "★ ", "in-sync": "", joining: "+ ", "out-of-sync": "✕ " };

/** @type {[string, string][]} */
const LOAD = [
  ["Produced", "number optional"],
  ["Size", "number optional"],
];

/** @param {Replica} replica */
const chip = ({ broker, core, role }) =>
  h("span", { class: `chip ${role}`, title: `Broker ${broker}, core ${core}: ${role}` }, `${SIGNS[role]}${broker}:${core}`);

/** @type {(topics: Topic[], opener: import("./browse.js").Opener) => Element} */
function showRows(topics, opener) {
  const rows = topics.map(({ name, census, replication, bytes_in, disk_bytes }) => [
    opener(name, name),
    count(census.partitions),
    count(replication),
    health(census),
    rate(bytes_in),
    bytes(disk_bytes),
  ]);
  return table([["Name", "name"], ["Partitions", "number"], ["Replicas", "number optional"], ["State", ""], ...LOAD], rows);
}

/** @param {Partition[]} partitions */
function showParts(partitions) {
  const rows = partitions.map(({ index, replicas, state, pinned, bytes_in, disk_bytes }) => {
    const isr = replicas.filter(({ role }) => role === "leader" || role === "in-sync");
    const [tone, word] = STATES[state];
    return [
      String(index),
      h("span", "chips", ...replicas.map(chip)),
      isr.map(({ broker }) => broker).join(",") || "none",
      h("span", "", badge(tone, word), pinned && h("span", "faint", " pinned")),
      rate(bytes_in),
      bytes(disk_bytes),
    ];
  });
  const key = Object.entries(SIGNS).map(([role, sign]) => h("span", `chip ${role}`, sign + role));
  return h(
    "div",
    "",
    table([["#", ""], ["Replicas", "words"], ["ISR", ""], ["State", ""], ...LOAD], rows),
    h("p", "chips key", "broker:core", ...key),
  );
}

export function browseTopics() {
  const showNone = () => empty("No topics yet. Make one with ", h("code", "", "millrace topic create NAME"));
  browse({ list: "topics", detail: "partitions", parameter: "topic", showRows, showParts, showNone });
}
