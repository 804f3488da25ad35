import assert from "node:assert/strict";
import { after, afterEach, beforeEach, test } from "node:test";
import { Service, launchBrowser } from "./harness.js";

const ADMIN_KEY = "an-admin-key-for-the-browser";
const CHECKOUT_KEY = "a-checkout-key-for-the-browser";

const browser = await launchBrowser();
const dev = await Service.dev();
after(() => Promise.all([browser.close(), dev.destroy()]));

/** @type {import("playwright-core").Page} */
let page;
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
const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** @param {string} sku */
async function open(sku) {
  await page.goto(dev.url);
  await page.getByRole("searchbox").fill(sku);
  await page.locator("#stock").getByRole("button", { name: sku, exact: true }).press("Enter");
  await page.locator("#movements tr").first().waitFor();
}

test("the sample rush sells out, and every panel shows it", async () => {
  await page.goto(dev.url);
  await page.getByRole("button", { name: "Start a sample rush" }).click();
  await sees("#order-rate", /[1-9]/);
  await sees("#latency", "ms");
  await sees("#rush-result", /^4,000 buyers got one of 4,000 tickets.* 0 left/);
  await sees("#stock li", /Sold out.*4,000 sold · 0 held · 0 available/);
  await sees("#refusal-note", /^[1-9][\d,]* since start/);
  await sees("#lock", "Healthy");
  await sees("#events", "stock.sold_out");
  await sees("#sinks", /\D0 behind/);
  assert.match((await page.locator("#line-refusals").getAttribute("d")) ?? "", /^M[\d. L]+$/);
});

test("markup stays text, and a long name fits a phone", async () => {
  const sku = `<img src=x onerror=alert(1)>/?#%&"票${"W".repeat(80)}`;
  const markup = "<script>alert(2)</script><b>bold</b>";
  await dev.call("/v1/stock", { sku, name: markup, total: 5 });
  await dev.call("/v1/orders", { items: [{ sku, quantity: 1 }], customer: markup });
  await page.setViewportSize({ width: 360, height: 740 });

  await open(sku);
  await sees("#sku-title", sku);
  await page.getByLabel("Units").fill("1");
  await page.getByLabel("Reason").fill(markup);
  await page.keyboard.press("Enter");
  await sees("#movements", markup);
  await page.keyboard.press("Escape");

  await sees("#stock", markup);
  await sees("#events", sku);
  await page.getByLabel("Find by").selectOption("customer");
  await page.getByLabel("Value to find").fill(markup);
  await page.keyboard.press("Enter");
  await sees("#orders", `Customer ${markup}`);
  assert.equal(await page.locator(":is(main, dialog) :is(img, script, b)").count(), 0);
  assert.equal(await page.locator("html").evaluate((html) => html.scrollWidth), 360);
});

test("pause and restock work by keyboard, and focus survives updates", async () => {
  await dev.call("/v1/stock", { sku: "keyboard", total: 10 });
  await open("keyboard");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees("#pause", "Resume sales");
  await page.keyboard.press("Tab");
  await page.keyboard.type("15\n");
  await sees("#sku-result", "Added 15");
  await page.keyboard.press("Escape");
  await dev.call("/v1/stock/keyboard/adjustments", { delta: 5, reason: "from elsewhere" });
  await sees("#stock li", /Paused.*30 available/);
  assert.equal(await page.locator(":focus").textContent(), "keyboard");
});

test("a restock whose answer was lost is applied once", async () => {
  await dev.call("/v1/stock", { sku: "lost-answer", total: 10 });
  await open("lost-answer");
  await page.route("**/adjustments", (route) => route.fetch().then(() => route.abort()), {
    times: 1,
  });
  await page.getByLabel("Units").fill("7");
  await page.keyboard.press("Enter");
  await sees("#sku-result", "Not confirmed");
  await sees("#sku-summary", "17 available");
  await page.keyboard.press("Enter");
  await sees("#sku-result", "Added 7");
  assert.equal((await dev.call("/v1/stock/lost-answer")).total, 17);
});

test("stock and movements page, and an event leads to its order", async () => {
  const skus = Array.from({ length: 25 }, (_, n) => `paged-${n + 10},100\n`);
  await dev.call("/v1/imports/stock", `sku,total\n${skus.join("")}`);
  let order;
  for (let n = 0; n < 12; n += 1) {
    order = await dev.call("/v1/orders", { items: [{ sku: "paged-10", quantity: 1 }] });
  }
  await open("paged-10");
  await sees("#movements tr:first-child", "88");
  await page.getByRole("button", { name: "Older" }).click();
  await sees("#movements tr:last-child", "+100");
  await page.keyboard.press("Escape");

  await page.getByRole("searchbox").fill("PAGED");
  await sees("#stock li:last-child", "paged-19");
  for (const [button, first] of [
    ["Next", "paged-20"],
    ["Next", "paged-30"],
    ["Previous", "paged-20"],
  ]) {
    await page.getByRole("button", { name: button }).click();
    await sees("#stock li:first-child", first);
  }
  await page.getByRole("searchbox").fill("no such thing");
  await sees("#no-stock", "No SKU found");

  await page.getByRole("button", { name: order.id }).click();
  await sees("#orders", "1 × paged-10");
});

test("under serve it needs an admin key, and shows a lost connection", async (t) => {
  const keys = { STOCKLOCK_ADMIN_KEYS: ADMIN_KEY, STOCKLOCK_CHECKOUT_KEYS: CHECKOUT_KEY };
  let service = await dev.serve(keys);
  t.after(() => service.stop());
  const signIn = async (/** @type {string} */ key) => {
    await page.getByLabel("Admin key").fill(key);
    await page.keyboard.press("Enter");
  };
  await page.goto(service.url);
  await signIn("a wrong key");
  await sees("#sign-in-error", "valid API key");
  await signIn(CHECKOUT_KEY);
  await sees("#sign-in-error", "needs an admin key");
  await signIn(ADMIN_KEY);
  await page.locator("#stock li").first().waitFor();
  assert.ok(await page.locator("#rush").isHidden());

  await service.stop();
  await sees("#outage", "Connection lost");
  service = await dev.serve({ ...keys, STOCKLOCK_LISTEN: new URL(service.url).host });
  await sees("#connection", "Live");

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Admin key").waitFor();
});
