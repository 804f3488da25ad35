// Gives a test file its own `stocklock dev`, and each of its tests a new page.

import assert from "node:assert/strict";
import { after, afterEach, beforeEach } from "node:test";
import { Service, launchBrowser } from "./harness.js";

const browser = await launchBrowser();
export const dev = await Service.dev();
after(() => Promise.all([browser.close(), dev.destroy()]));

/** @type {import("playwright-core").Page} */
export let page;
/** @type {string[]} */
let faults;

beforeEach(async () => {
  page = await browser.newPage({ locale: "en-US" });
  page.setDefaultTimeout(60_000);
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (line) => /Content.Security|Trusted/i.test(line.text()) && faults.push(line.text()),
  );
});
afterEach(async () => {
  await page.close();
  assert.deepEqual(faults, []);
});

/**
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
export const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** @param {string} name */
export const button = (name) => page.getByRole("button", { name, exact: true });

/** @param {string} name */
export const press = (name) => button(name).first().click();

/**
 * Opens a SKU's dialog by keyboard, on a newly loaded page.
 * @param {string} sku
 */
export async function open(sku) {
  await page.goto(dev.url);
  await page.getByRole("searchbox").fill(sku);
  await page.waitForURL(/search=/);
  await page.locator("#stock").getByRole("button", { name: sku, exact: true }).press("Enter");
  await page.locator("#movements tr").first().waitFor();
}

/**
 * @param {string} by
 * @param {string} value
 */
export async function find(by, value) {
  await page.getByLabel("Find by").selectOption(by);
  await page.getByLabel("Value to find").fill(value);
  await page.keyboard.press("Enter");
}

/** @param {string} key */
export async function signIn(key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}
