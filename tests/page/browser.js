// Headless Chromium, which notes all that a page should never do.

import assert from "node:assert/strict";

import { chromium } from "playwright-core";

import { until } from "./programs.js";

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});

/** @type {string[]} */
export const misdeeds = [];

/**
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function open(url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) misdeeds.push(`asked for ${request.url()}`);
  });
  page.on("response", (response) => {
    if (response.status() === 404) misdeeds.push(`missed ${response.url()}`);
  });
  page.on("console", (message) => {
    if (/Content.Security.Policy/.test(message.text())) misdeeds.push(message.text());
  });
  page.on("pageerror", (error) => misdeeds.push(`threw ${error}`));
  const response = await page.goto(url);
  return { page, response };
}

/**
 * Waits until the text of what `selector` finds, with its spaces evened, is as wanted.
 * @param {import("playwright-core").Page} page
 * @param {string} selector
 * @param {RegExp | string} wanted A string may be anywhere in it.
 */
export async function shows(page, selector, wanted) {
  let text = "";
  await until("it is shown", async () => {
    text = (await page.locator(selector).allInnerTexts()).join(" ").replace(/\s+/g, " ").trim();
    return typeof wanted === "string" ? text.includes(wanted) : wanted.test(text);
  }).catch(() => assert.fail(`${selector} does not show ${wanted}, but: ${text}`));
}
