import assert from "node:assert/strict";
import { request } from "node:http";
import { test } from "node:test";
import { listen } from "./harness.js";
import { dev, page, press, signIn } from "./page.js";

const KEY = "an-admin-key-for-the-browser";
const PREFIX = "/shop/stock";
/** As the page says, an empty database has nothing for these to remove. */
const WITHOUT_EXAMPLE = ["discard_webhook_failure", "delete_sink"];

/**
 * Mounts `url` under the prefix, and nowhere else.
 * @param {import("node:test").TestContext} t
 * @param {string} url
 */
const proxy = (t, url) =>
  listen(t, (incoming, outgoing) => {
    const { method, headers, url: path = "" } = incoming;
    if (!path.startsWith(`${PREFIX}/`)) return outgoing.writeHead(502).end();
    const onward = request(url + path.slice(PREFIX.length), { method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });

test("the examples work top to bottom on an empty database, behind a path prefix", async (t) => {
  const service = await dev.serve({
    STOCKLOCK_ADMIN_KEYS: KEY,
    STOCKLOCK_SCHEMA: "empty",
    STOCKLOCK_EVENT_STREAM: "empty-events",
    STOCKLOCK_WEBHOOK_ALLOW_NETWORKS: "127.0.0.0/8",
  });
  t.after(() => service.stop());
  const base = (await proxy(t, service.url)) + PREFIX;
  const receiver = await listen(t, (_, response) => response.end());
  await page.goto(`${base}/docs`);
  await press("Authorize");
  await page.locator(".modal-ux input").fill(KEY);
  await press("Apply credentials");
  await page.locator(".close-modal").dispatchEvent("click");

  const operations = await page.locator(".opblock").all();
  assert.ok(operations.length > 30);
  for (const operation of operations) {
    const name = (await operation.getAttribute("id"))?.split("-").at(-1) ?? "";
    if (WITHOUT_EXAMPLE.includes(name)) continue;
    await operation.locator(".opblock-summary-control").dispatchEvent("click");
    // Execute is there before the page has resolved the operation, and does nothing until then.
    await operation.locator(".responses-table").waitFor();
    if (name === "create_webhook") {
      const body = operation.locator("textarea", { hasText: "url" });
      await body.fill(JSON.stringify({ ...JSON.parse(await body.inputValue()), url: receiver }));
    }
    const [response] = await Promise.all([
      page.waitForResponse((answer) => answer.request().resourceType() === "fetch"),
      operation.locator(".execute").click(),
    ]);
    const text = response.status() === 204 ? "" : await response.text();
    assert.ok(response.ok(), `${name}: ${text}`);
    assert.doesNotMatch(text, /"status":[45]\d\d/, name);
    await operation.locator(".live-responses-table").waitFor();
    await operation.locator(".opblock-summary-control").dispatchEvent("click");
  }

  await page.goto(`${base}/`);
  await signIn(KEY);
  await page.locator("#stock li").nth(1).waitFor();
  assert.deepEqual(await page.locator("#stock .link").allTextContents(), ["early-bird", "general"]);
});

test("each error status has an example of its own, and each link an operation", async () => {
  const { paths } = await dev.call("/openapi.json");
  const operations = Object.values(paths).flatMap((item) => Object.values(item));
  const names = operations.map(({ operationId }) => operationId);
  const responses = operations.flatMap(({ responses }) => Object.entries(responses));
  assert.ok(responses.length > 200);
  for (const [status, { description, content, links = {} }] of responses) {
    for (const { operationId } of Object.values(links))
      assert.ok(names.includes(operationId), operationId);
    if (Number(status) < 400) continue;
    const { example } = content["application/problem+json"];
    assert.equal(example?.status, Number(status));
    assert.ok(description.includes(example.code), `${example.code} in ${description}`);
  }
});
