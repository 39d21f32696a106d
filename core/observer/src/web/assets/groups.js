// Consumer groups, and the offsets of one, with the longest lag first.

import { browse } from "./browse.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { bar, empty, table } from "./parts.js";

/** @import { Group, Offset } from "./api.js" */

/**
 * Shows a lag beside the longest among `rows`.
 * @param {{lag: number | null}[]} rows
 */
function lagAmong(rows) {
  const longest = Math.max(...rows.map(({ lag }) => lag ?? 0));
  return (/** @type {number | null} */ lag) =>
    h("span", "lag", count(lag), bar(lag ?? 0, longest, "Share of the longest lag shown"));
}

/** @type {(groups: Group[], opener: import("./browse.js").Opener) => Element} */
function showRows(groups, opener) {
  const showLag = lagAmong(groups);
  const rows = groups.map(({ key, name, state, members, lag }) => [opener(key, name), state, count(members), showLag(lag)]);
  return table([["Group", "name"], ["State", "optional"], ["Members", "number"], ["Lag in records", "number"]], rows);
}

/** @param {Offset[]} offsets */
function showParts(offsets) {
  const showLag = lagAmong(offsets);
  const rows = offsets.map(({ partition, offset, log_end, lag }) => [partition, count(offset), count(log_end), showLag(lag)]);
  return table([["Partition", "name"], ["Committed", "number"], ["Log end", "number optional"], ["Lag", "number"]], rows);
}

export function browseGroups() {
  const showNone = () => empty("No groups yet. Start one with ", h("code", "", "millrace consume TOPIC --group NAME"));
  browse({ list: "groups", detail: "offsets", parameter: "group", showRows, showParts, showNone });
}
