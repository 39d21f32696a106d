// What several panels are made of.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "info" | "warn" | "bad"} Tone Each has its own sign as well as its colour. */

/** @type {(tone: Tone, text: string) => Element} */
export const badge = (tone, text) => h("span", `badge ${tone}`, text);

/** @type {(tone: Tone, text: string) => Element} */
export const notice = (tone, text) => h("p", `notice ${tone}`, text);

/** @type {(...words: Child[]) => Element} */
export const empty = (...words) => h("div", "empty", h("p", "", ...words));

/** @type {(value: number, max: number, label: string) => Element} */
export const bar = (value, max, label) => h("progress", { value, max: max || 1, "aria-label": label });

/**
 * @param {[title: string, classes: string][]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const titles = columns.map(([title, classes]) => h("th", { class: classes, scope: "col" }, title));
  const body = rows.map((row) => h("tr", "", ...columns.map(([, classes], at) => h("td", classes, row[at] ?? null))));
  return h("div", "table", h("table", "", h("thead", "", h("tr", "", ...titles)), h("tbody", "", ...body)));
}

/**
 * The worst that can be said of some partitions.
 * @param {import("./api.js").Census} census
 */
export function health({ partitions, offline, below_min_isr, under_replicated, moving }) {
  /** @type {[number, Tone, string][]} */
  const troubles = [
    [offline, "bad", "offline"],
    [below_min_isr, "bad", "below min ISR"],
    [under_replicated, "warn", "under-replicated"],
    [moving, "info", "moving"],
  ];
  const worst = troubles.find(([count]) => count > 0);
  if (worst) return badge(worst[1], `${worst[0].toLocaleString("en")} ${worst[2]}`);
  return partitions ? badge("good", "healthy") : h("span", "faint", "no partitions");
}
