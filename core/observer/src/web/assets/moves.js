// The moves under way, and those that the balancer began lately.

import { find, h, show } from "./dom.js";
import { ago, bytes, count } from "./format.js";
import { badge, bar, empty, table } from "./parts.js";

/** @import { CurrentMove, Overview, PastMove } from "./api.js" */

/** @type {(title: string) => [string, string][]} */
const columns = (title) => [
  [title, "name"],
  ["Move", ""],
  ["Reason", "words"],
];

/** @param {CurrentMove} move */
function current({ partition, from, to, reason, progress }) {
  const copied = progress && bar(...progress, `${bytes(progress[0])} of ${bytes(progress[1])} copied`);
  const share = progress && ` ${Math.floor((100 * progress[0]) / (progress[1] || 1))}%`;
  return [
    partition,
    `replicas ${from.join(",")} → ${to.join(",")}`,
    reason ?? h("span", "faint", "not known here"),
    h("span", "", copied, share ?? "copying"),
  ];
}

/** @param {PastMove} move */
const past = ({ partition, change, reason, age }) => [partition, change.replace("->", "→"), reason, ago(age)];

/** @param {Overview} overview */
export function showMoves({ moves, census }) {
  show(find("#moves .policy"), "Policy ", h("b", "", moves.policy), " ", moves.paused && badge("warn", "paused"));
  const more = census.moving - moves.current.length;
  const none = moves.recent ? "The balancer has moved nothing since this observer began to lead." : "Recent moves are on the leading observer's page.";
  show(
    find("#moves .body"),
    h(
      "div",
      "current",
      moves.current.length > 0 && table([...columns("Under way"), ["Copied", "number"]], moves.current.map(current)),
      more > 0 && h("p", "faint", `and ${count(more)} more`),
    ),
    h(
      "div",
      "recent",
      moves.recent?.length ? table([...columns("Recent"), ["Begun", "number faint"]], moves.recent.map(past)) : empty(none),
    ),
  );
}
