// Asking the observer again and again while the page is in view, and saying when that fails.

import { find, show } from "./dom.js";
import { notice } from "./parts.js";

const INTERVAL_MS = 2000;
/** Rates need two samples, so the second is not kept waiting. */
const FIRST_INTERVAL_MS = 1000;
const DEADLINE_MS = 6000;

/** @type {Map<object, {since: Date | null, cause: string}>} */
const failures = new Map();

function showFreshness() {
  const [failure] = failures.values();
  const freshness = find("#freshness");
  freshness.className = `badge ${failure ? "bad" : "good"}`;
  show(freshness, failure ? "Stale" : "Live");
  document.body.classList.toggle("stale", Boolean(failure));
  const shown = failure?.since ? ` What is shown is from ${failure.since.toLocaleTimeString()}.` : "";
  show(find("#outage"), failure ? notice("bad", failure.cause + shown) : null);
}

/**
 * @param {string} path
 * @returns {Promise<unknown>}
 */
async function ask(path) {
  // Not the document's own address, which fetch refuses if it has a password in it.
  const url = new URL(path, location.origin + location.pathname);
  const silent = () => Promise.reject(new Error("The observer does not answer."));
  const response = await fetch(url, { signal: AbortSignal.timeout(DEADLINE_MS) }).catch(silent);
  if (response.status === 401 || response.status === 403) {
    throw new Error("The login is no longer accepted: reload the page.");
  }
  if (!response.ok) throw new Error(`The observer answers with status ${response.status}.`);
  return response.json().catch(silent);
}

/**
 * @template Answer
 * @param {() => string | null} path Null when there is nothing to ask.
 * @param {(answer: Answer) => void} take
 * @returns {() => void} Asks again at once, and ignores any answer that is on its way.
 */
export function poll(path, take) {
  let [turn, timer] = [0, 0];
  /** @type {Date | null} */
  let since = null;

  async function refresh() {
    clearTimeout(timer);
    const [mine, wanted] = [++turn, path()];
    if (wanted === null) failures.delete(refresh);
    if (wanted === null || document.hidden) return;
    const pause = since ? INTERVAL_MS : FIRST_INTERVAL_MS;
    try {
      const answer = await ask(wanted);
      if (mine !== turn) return;
      take(/** @type {Answer} */ (answer));
      since = new Date();
      failures.delete(refresh);
    } catch (error) {
      if (mine !== turn) return;
      failures.set(refresh, { since, cause: error instanceof Error ? error.message : String(error) });
    }
    showFreshness();
    timer = setTimeout(refresh, pause);
  }

  document.addEventListener("visibilitychange", refresh);
  void refresh();
  return refresh;
}
