// Figures as people read them. What is not known is a dash.

export const UNKNOWN = "–";

/** @typedef {(value: number | null) => string} Format */

/** @param {number} value */
const threeDigits = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** @type {Format} */
export const count = (value) => (value === null ? UNKNOWN : Math.round(value).toLocaleString("en"));

/** @type {(value: number, noun: string) => string} */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @type {Format} */
export function bytes(value) {
  if (value === null) return UNKNOWN;
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let [scaled, unit] = [Math.round(value), 0];
  for (; scaled >= 999.5 && unit < units.length - 1; unit++) scaled /= 1000;
  return `${threeDigits(scaled)} ${units[unit]}`;
}

/** @type {Format} */
export const rate = (value) => (value === null ? UNKNOWN : `${bytes(value)}/s`);

/** @type {Format} */
export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  return seconds >= 0.9995 ? `${threeDigits(seconds)} s` : `${threeDigits(seconds * 1000)} ms`;
}

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h ago` : `${Math.floor(seconds / 86400)} days ago`;
}
