import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { test } from "node:test";
import { button, dev, open, page, press, sees } from "./page.js";

/** @import { Route } from "playwright-core" */

/** @param {string} sku */
const create = (sku) => dev.call("/v1/stock", { sku, total: 10 });
/** @param {string} sku */
const stock = (sku) => dev.call(`/v1/stock/${sku}`);

/**
 * Hands the page's next write to `handler`.
 * @param {(route: Route) => unknown} handler
 */
function onNextWrite(handler) {
  let isTaken = false;
  return page.route("**/v1/**", (route) => {
    if (isTaken || route.request().method() === "GET") return route.fallback();
    isTaken = true;
    return handler(route);
  });
}

const loseNextAnswer = () => onNextWrite((route) => route.fetch().then(() => route.abort()));

/** @param {number} units */
async function restock(units) {
  await page.locator("#restock-units").fill(String(units));
  await page.keyboard.press("Enter");
}

/** @param {string} text */
async function preview(text) {
  const file = { name: "stock.csv", mimeType: "text/csv", buffer: Buffer.from(text) };
  await page.getByLabel("File", { exact: true }).setInputFiles(file);
  await press("Preview");
}

test("pause and restock work by keyboard, and focus survives updates", async () => {
  await create("keyboard");
  await open("keyboard");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees("#sku-summary", "Paused");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.type("15\n");
  await sees("#changes", "DoneAdd 15 to keyboard");
  await page.keyboard.press("Escape");
  await dev.call("/v1/stock/keyboard/adjustments", { delta: 5, reason: "from elsewhere" });
  await sees("#stock li", /Paused.*30 available/);
  assert.equal(await page.locator(":focus").textContent(), "keyboard");
});

test("a second click on Pause, early or late, does not open sales again", async () => {
  await create("double");
  await open("double");
  /** @type {unknown[]} */
  const sent = [];
  page.on("request", (it) => it.method() === "PATCH" && sent.push(it.postDataJSON().paused));
  await button("Pause sales").dblclick();
  await sees("#sku-summary", "Paused");
  await page.mouse.down();
  await page.mouse.up();
  await page.waitForResponse("**/movements?*");
  assert.deepEqual(new Set(sent), new Set([true]));
  assert.equal((await stock("double")).paused, true);
});

test("trying a pause again pauses, whatever happened meanwhile", async () => {
  await create("again");
  await open("again");
  for (const isResumedMeanwhile of [false, true]) {
    await dev.call("/v1/stock/again", { paused: false }, "PATCH");
    await loseNextAnswer();
    await press("Pause sales");
    await sees("#changes", "Not confirmedPause again");
    await sees("#sku-summary", "Paused");
    if (isResumedMeanwhile) await dev.call("/v1/stock/again", { paused: false }, "PATCH");
    await press("Try again");
    await sees("#changes", "DonePause again");
    assert.equal((await stock("again")).paused, true);
  }
});

test("each restock applies once, through lost answers and reloads", async () => {
  await create("once");
  await open("once");
  await loseNextAnswer();
  await restock(50);
  await sees("#changes", "Not confirmedAdd 50 to once");
  await page.reload();
  await sees("#sku-summary", "60 available");
  // It could be a retry or a second delivery, so it is not sent.
  await restock(50);
  assert.ok(await button("Restock").isDisabled());
  await press("Try again");
  await sees("#changes", "DoneAdd 50 to once");
  assert.equal((await stock("once")).total, 60);

  await restock(50);
  await sees("#sku-summary", "110 available");

  // This one never reaches the service, and the page is reloaded while it waits.
  await onNextWrite(() => {});
  await restock(7);
  await sees("#changes", "SendingAdd 7 to once");
  await page.reload();
  await press("Try again");
  await sees("#changes", "DoneAdd 7 to once");
  assert.equal((await stock("once")).total, 117);
});

test("a pending change stops no other, and fails in view after its dialog closed", async () => {
  await Promise.all([create("both-a"), create("both-b")]);
  await page.goto(`${dev.url}/#search=both-`);
  const network = new EventEmitter();
  const fails = once(network, "fail");
  await onNextWrite((route) => fails.then(() => route.abort()));
  for (const [sku, state] of [
    ["both-a", "Sending"],
    ["both-b", "Done"],
  ]) {
    await page.locator("#stock").getByRole("button", { name: sku }).click();
    await press("Pause sales");
    await sees("#changes li", `${state}Pause ${sku}`);
    await press("Close");
  }
  network.emit("fail");
  await sees("#changes li", "Not confirmedPause both-a");
  assert.deepEqual([(await stock("both-a")).paused, (await stock("both-b")).paused], [false, true]);
});

test("a SKU is created, and a refusal keeps what was typed", async () => {
  await page.goto(dev.url);
  await press("New SKU");
  const field = (/** @type {string} */ name) => page.locator("#create").getByLabel(name).first();
  await field("SKU").fill("sample-ticket");
  await field("Units").fill("40");
  await field("Name").fill("Tour cap");
  await field("Low stock at").fill("0");
  await press("Create");
  await sees("#changes", /RefusedCreate sample-ticket: .*exists/);
  await field("SKU").fill("007");
  await press("Create");
  await sees("#stock li:only-child", /007Tour cap.*40 available/);
  assert.equal((await stock("007")).low_stock_at, 0);
});

test("an import is previewed first, and only that is applied", async () => {
  await create("csv-old");
  await page.goto(dev.url);
  await press("Import CSV");
  await preview("SKU;Qty;Colour\ncsv-old;12;red\ncsv-new;5;blue\ncsv-bad;-1;green\n");
  await sees("#import-notes", "Row 4");
  assert.ok(await button("Import").isDisabled());

  await page.getByLabel("Skip bad rows").check();
  await press("Preview");
  await sees("#import-result", "Preview: 1 to create, 1 to update, 0 unchanged, 1 skipped.");
  await sees("#import-notes", /“Qty” is read as on_hand.*Ignored columns: Colour.*Row 4/);
  assert.equal((await stock("csv-old")).total, 10);
  await page.getByLabel("Skip bad rows").uncheck();
  assert.ok(await button("Import").isDisabled());

  await page.getByLabel("Skip bad rows").check();
  await press("Preview");
  await press("Import");
  await sees("#import-result", "Imported: 1 created, 1 updated");
  assert.deepEqual([(await stock("csv-old")).total, (await stock("csv-new")).total], [12, 5]);

  await page.getByText("Time of the count").click();
  await page.getByLabel("Heading of the SKU").fill("Artikel");
  await page.getByLabel("Heading of the count").fill("Bestand");
  await preview("Artikel,Bestand\ncsv-new,9\n");
  await press("Import");
  await sees("#import-result", "Imported: 0 created, 1 updated");
  assert.equal((await stock("csv-new")).total, 9);
});
