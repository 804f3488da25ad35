import assert from "node:assert/strict";
import { test } from "node:test";
import { listen } from "./harness.js";
import { button, dev, page, press, sees, signIn } from "./page.js";

const KEYS = {
  STOCKLOCK_ADMIN_KEYS: "an-admin-key-for-the-browser",
  STOCKLOCK_CHECKOUT_KEYS: "a-checkout-key-for-the-browser",
  STOCKLOCK_READ_KEYS: "a-read-key-for-the-browser",
};

test("under serve it needs an API key, and shows a lost connection", async (t) => {
  let service = await dev.serve(KEYS);
  t.after(() => service.stop());
  await page.goto(service.url);
  await signIn("a wrong key");
  await sees("#sign-in-error", /^This API key is not known here[^`]*$/);
  await signIn(KEYS.STOCKLOCK_CHECKOUT_KEYS);
  await sees("#sign-in-error", "Use an admin key or a read key");
  await signIn(KEYS.STOCKLOCK_ADMIN_KEYS);
  await page.locator("#stock li").first().waitFor();
  assert.ok(await page.locator("#rush").isHidden());
  assert.ok(await button("New SKU").isVisible());

  const restart = { ...KEYS, STOCKLOCK_LISTEN: new URL(service.url).host };
  await service.stop();
  await sees("#outage", "Connection lost");
  service = await dev.serve(restart);
  await sees("#connection", "Live");

  await service.stop();
  service = await dev.serve({ ...restart, STOCKLOCK_ADMIN_KEYS: "the-next-admin-key" });
  await sees("#sign-in-error", "not known here");
  await signIn("the-next-admin-key");
  await press("Sign out");
  await page.getByLabel("API key").waitFor();
});

test("a read key gets every panel, and no write control or webhook", async (t) => {
  const service = await dev.serve(KEYS);
  t.after(() => service.stop());
  await dev.call("/v1/webhooks", { url: await listen(t, (_, response) => response.end()) });
  await dev.call("/v1/orders", { items: [{ sku: "sample-ticket", quantity: 2 }], customer: "bo" });
  await page.goto(`${service.url}/#by=customer&find=bo&sku=sample-ticket&create=sku`);
  await signIn(KEYS.STOCKLOCK_READ_KEYS);
  /** @type {string[]} */
  const refused = [];
  page.on("response", (response) => response.status() === 403 && refused.push(response.url()));
  await sees("#movements", "confirmed");
  await sees("#sales-totals", "2 sold");
  for (const name of ["Pause sales", "Resume sales", "Restock", "Create"]) {
    assert.equal(await button(name).count(), 0, name);
  }
  await press("Close");
  await sees("#read-only", "Read only");
  await sees("#orders", "2 × sample-ticket");
  await sees("#events", "order.confirmed");
  await sees("#order-note", "since start");
  for (const name of ["New SKU", "Import CSV"]) assert.equal(await button(name).count(), 0, name);
  assert.deepEqual(await page.locator("#sinks .name").allTextContents(), ["redis"]);
  assert.deepEqual(refused, []);
});
