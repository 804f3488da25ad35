// The sample rush under `stocklock dev`: real orders, paced so that a sell-out can be watched.

import { get, randomId, send, stockPath } from "./api.js";
import { count, enable, messageOf, on, setText } from "./dom.js";
import { go } from "./place.js";

const TICKETS = 4000;
const WAVES = 40;
const WAVE_MS = 250;
/** Early buyers may walk away from a hold, which later buyers then get. */
const WAVES_WITH_HOLDS = 16;

on("rush", async () => {
  enable("rush", false);
  setText("rush-result", await rush().catch((error) => `The rush stopped: ${messageOf(error)}.`));
  enable("rush", true);
});

async function rush() {
  const sku = `sample-rush-${randomId().slice(0, 5)}`;
  await send("POST", "v1/stock", { sku, name: "Sample rush", total: TICKETS });
  go({ search: sku, state: "", pages: "" });
  setText("rush-result", `Buyers are rushing for ${count(TICKETS)} tickets.`);

  const told = { confirmed: 0, held: 0, refused: 0 };
  let stock;
  // Further waves, within a bound, take any holds that expire late.
  for (let wave = 0; wave < WAVES || (stock.sold < TICKETS && wave < 2 * WAVES); wave += 1) {
    const pause = new Promise((resolve) => setTimeout(resolve, WAVE_MS));
    const { results } = await send("POST", "v1/orders/batch", { orders: buyers(sku, wave) });
    for (const { status, body } of results) {
      if (status === 409) told.refused += 1;
      else if (status === 201) told[body.status === "held" ? "held" : "confirmed"] += 1;
      else throw new Error(body.detail);
    }
    await pause;
    stock = await get(stockPath(sku));
  }
  return (
    `${count(told.confirmed)} buyers got one of ${count(TICKETS)} tickets, ` +
    `${count(told.held)} let a hold expire and ${count(told.refused)} were refused. ` +
    `${count(stock.available)} left.`
  );
}

/**
 * @param {string} sku
 * @param {number} wave
 */
function buyers(sku, wave) {
  return Array.from({ length: Math.min(20 * (wave + 1), 200) }, (_, buyer) => ({
    idempotency_key: `${sku}-${wave}-${buyer}`,
    items: [{ sku, quantity: 1 }],
    hold_seconds: wave < WAVES_WITH_HOLDS && buyer % 4 === 0 ? 2 : undefined,
  }));
}
