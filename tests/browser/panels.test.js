import assert from "node:assert/strict";
import { test } from "node:test";
import { listen, relay } from "./harness.js";
import { dev, find, open, page, press, sees, signIn } from "./page.js";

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
  await sees("#sinks", /\D0 undelivered/);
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
  await page.locator("#restock-units").fill("1");
  await page.getByLabel("Reason").fill(markup);
  await page.keyboard.press("Enter");
  await sees("#movements", markup);
  await page.keyboard.press("Escape");

  await sees("#stock", markup);
  await sees("#events", sku);
  await find("customer", markup);
  await sees("#orders", `Customer ${markup}`);
  assert.equal(await page.locator(":is(main, dialog) :is(img, script, b)").count(), 0);
  assert.equal(await page.locator("html").evaluate((html) => html.scrollWidth), 360);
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
  await press("Older");
  await sees("#movements tr:last-child", "+100");
  await page.keyboard.press("Escape");

  await page.getByRole("searchbox").fill("PAGED");
  await sees("#stock li:last-child", "paged-19");
  for (const [button, first] of [
    ["Next", "paged-20"],
    ["Next", "paged-30"],
    ["Previous", "paged-20"],
  ]) {
    await press(button);
    await sees("#stock li:first-child", first);
  }
  await page.getByRole("searchbox").fill("no such thing");
  await sees("#no-stock", "No SKU found");

  await sees("#events", order.id);
  await press(order.id);
  await sees("#orders", "1 × paged-10");
});

test("an order tells its whole story, and is found by its payment", async () => {
  await dev.call("/v1/stock", { sku: "story", total: 10 });
  const units = (/** @type {number} */ quantity) => [{ sku: "story", quantity }];
  const cart = { items: units(3), customer: "ada", hold_seconds: 600 };
  const paid = await dev.call("/v1/orders", cart);
  const path = `/v1/orders/${paid.id}`;
  await dev.call(`${path}/confirm`, { payment_reference: "pay-1" });
  await dev.call(`${path}/ship`, { items: units(2), shipment_reference: "parcel-1" });
  await dev.call(`${path}/refunds`, { items: units(1), restock: false, reason: "Broken" });
  const late = await dev.call("/v1/orders", { ...cart, hold_seconds: 1 });
  await page.goto(dev.url);
  await sees("#events li", new RegExp(`order.expired${late.id}`));
  await dev.call("/v1/orders", { items: units(7) });
  await assert.rejects(
    dev.call(`/v1/orders/${late.id}/confirm`, { payment_reference: "pay-late" }),
    /hold_expired/,
  );

  await find("customer", "ada");
  await sees("#orders > li:first-child", /Expired.*Payment pay-late was refused/);
  await find("payment_reference", "pay-1");
  await sees("#find-result", "1 found");
  await sees("#orders", "3 × story (2 shipped, 1 refunded)");
  await sees(
    "#orders",
    /Placed.*Paid with pay-1Shipped 2 × story as parcel-1.*Refunded 1 × story, written off \(Broken\)/,
  );
});

test("a SKU says why it is not on sale, and names the pool", async () => {
  const draws = (/** @type {string} */ sku) => ({ draws_from: [{ sku, quantity: 1 }] });
  await dev.call("/v1/stock", { sku: "closed-hall", total: 100, paused: true });
  await dev.call("/v1/stock", { sku: "full-hall", total: 0 });
  /** @type {[string, object, string | RegExp][]} */
  const cases = [
    ["why-paused", draws("closed-hall"), "Paused: pool closed-hall"],
    [
      "why-empty",
      draws("full-hall"),
      /Sold out: pool full-hall.* 0 available \(60 without its pools\)/,
    ],
    ["why-ended", { sale_ends_at: "2020-01-01T00:00:00Z" }, "Sale ended"],
    ["why-low", { low_stock_at: 60 }, "Low stock"],
    ["why-open", { low_stock_at: 59 }, "On sale"],
  ];
  for (const [sku, rules] of cases) await dev.call("/v1/stock", { sku, total: 60, ...rules });
  await page.goto(`${dev.url}/#search=why-`);
  for (const [sku, , state] of cases) await sees(`#stock li:has-text("${sku}")`, state);
  await page.getByLabel("Sale state").selectOption("ended");
  await sees("#stock li:only-child", "why-ended");

  await dev.call("/v1/stock/why-paused", { paused: true }, "PATCH");
  await open("why-paused");
  await press("Resume sales");
  await sees("#changes", "DoneResume why-paused");
  await sees("#sku-summary", "Paused: pool closed-hall");
  await sees("#sources", /Draws from\s*closed-hall/);
});

test("a search puts the exact SKU first, and keeps it there", async () => {
  const rows = Array.from({ length: 2000 }, (_, n) => `item-${n},Tour item,1\n`);
  await dev.call("/v1/imports/stock", `sku,name,total\ntour,,5\n${rows.join("")}`);
  await page.goto(dev.url);
  await page.getByRole("searchbox").fill("tour");
  await sees("#stock li:first-child", /^tour.*5 available/);
  await dev.call("/v1/orders", { items: [{ sku: "tour", quantity: 1 }] });
  await sees("#stock li:first-child", /^tour.*4 available/);
});

test("a choice shows its members, and its sales also after a reload", async () => {
  const seats = Array.from({ length: 12 }, (_, n) => `seat-${12 - n}`);
  await dev.call("/v1/imports/stock", `sku,total\n${seats.map((sku) => `${sku},1\n`).join("")}`);
  await dev.call("/v1/stock", { sku: "stalls", choose_from: seats });
  await dev.call("/v1/orders", { items: [{ sku: "stalls", quantity: 3 }] });
  await open("stalls");
  await sees("#sku-summary", /Choice of 12.*3 sold/);
  await sees("#source-list li:first-child", /seat-12Sold out/);
  assert.ok(await page.locator("#restock").isHidden());
  await page.locator("#later-sources").click();
  await sees("#source-list li:last-child", /seat-1On sale/);

  await page.getByLabel("Period").selectOption("day");
  await page.reload();
  await sees("#sales-totals", "3 sold · 0 refunded · 0 expired");
  assert.equal(await page.locator("#sales-bars > div").count(), 30);
  assert.equal(await page.locator('#sales-bars > [title*=": 3 sold"]').count(), 1);
});

test("movements say what happened and who did it, and lead to the order", async () => {
  await dev.call("/v1/stock", { sku: "ledger", total: 10 });
  const order = await dev.call("/v1/orders", { items: [{ sku: "ledger", quantity: 4 }] });
  await dev.call(`/v1/orders/${order.id}/ship`, {});
  await dev.call("/v1/stock/ledger", { paused: true, reason: "Recall" }, "PATCH");
  await open("ledger");
  const cells = (/** @type {number} */ row) =>
    page.locator(`#movements tr:nth-child(${row}) td:not(:first-child)`).allTextContents();
  assert.deepEqual(await cells(1), ["paused: Recall", "admin", "6", "0", "4", "4", "10"]);
  assert.equal((await cells(2))[5], "+4 → 4");
  await page.locator("#movements tr:nth-child(2)").getByRole("button").click();
  await sees("#orders", new RegExp(`shipped${order.id}`));
});

test("recent events hold still under the pointer", async () => {
  await dev.call("/v1/stock", { sku: "still", total: 100 });
  const buy = () => dev.call("/v1/orders", { items: [{ sku: "still", quantity: 1 }] });
  const first = await buy();
  await page.goto(dev.url);
  await page.getByRole("button", { name: first.id }).hover();
  const before = await page.locator("#events").textContent();
  let last;
  for (let round = 1; round <= 3; round += 1) {
    last = await buy();
    await page.waitForResponse("**/v1/events?*");
  }
  await sees("#event-count", /\d newer/);
  assert.equal(await page.locator("#events").textContent(), before);
  await page.mouse.down();
  await page.mouse.up();
  await sees("#orders", first.id);
  await page.mouse.move(0, 0);
  await sees("#events", last.id);
});

test("Back closes a dialog, and a reload keeps the place", async () => {
  await dev.call("/v1/stock", { sku: "place & #1", total: 5 });
  await dev.call("/v1/orders", { items: [{ sku: "place & #1", quantity: 1 }], reference: "r&1" });
  await page.goto(dev.url);
  await find("reference", "r&1");
  await page.getByRole("searchbox").fill("place &");
  await page.locator("#stock li:only-child").getByRole("button", { name: "place & #1" }).click();
  await page.reload();
  await sees("#sku-summary", "4 available");
  await page.goBack();
  await page.locator("#sku").waitFor({ state: "hidden" });
  await sees("#stock li:only-child", "place & #1");
  await sees("#orders", "Reference r&1");
  assert.equal(await page.getByRole("searchbox").inputValue(), "place &");
});

test("a webhook shows by its URL what it has not received", async (t) => {
  const url = await listen(t, (_, response) => response.writeHead(400).end());
  const hook = await dev.call("/v1/webhooks", { url, types: ["order.confirmed"] });
  t.after(() => dev.call(`/v1/webhooks/${hook.id}`, undefined, "DELETE"));
  await dev.call("/v1/stock", { sku: "parked", total: 10 });
  for (let n = 0; n < 3; n += 1) {
    await dev.call("/v1/orders", { items: [{ sku: "parked", quantity: 1 }] });
  }
  await page.goto(dev.url);
  await sees("#sinks li", `${url}/parked3 undelivered · 3 parked`);
});

test("a read-only Postgres gets a banner, and failed batch orders are counted", async (t) => {
  const key = "an-admin-key-for-the-browser";
  const postgres = await relay(t, dev.postgresPort);
  const service = await dev.serve({ STOCKLOCK_ADMIN_KEYS: key }, postgres.port);
  t.after(() => service.stop());
  await page.goto(service.url);
  await signIn(key);
  const orderThree = async () => {
    const items = [{ sku: "sample-ticket", quantity: 1 }];
    const orders = [1, 2, 3].map(() => ({ idempotency_key: crypto.randomUUID(), items }));
    const request = { headers: { Authorization: `Bearer ${key}` }, data: { orders } };
    const answer = await page.request.post(`${service.url}/v1/orders/batch`, request);
    return (await answer.json()).results[0].status;
  };
  await sees("#refusal-note", /\s0 failed writes/);

  // As in a failover, the open connections end. Those would go on writing.
  t.after(() => dev.setReadOnly(false));
  dev.setReadOnly(true);
  await sees("#outage", "Postgres is read-only");
  postgres.disconnect();
  assert.equal(await orderThree(), 503);
  await sees("#refusal-note", /\s3 failed writes/);
  await sees("#connection", "Postgres fault");
  dev.setReadOnly(false);
  await sees("#connection", "Live");
});
