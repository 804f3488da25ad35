// The dialog with one SKU's movements, pause and restock.

import { get, hasStatus, randomId, send, stockPath } from "./api.js";
import { StockBar } from "./bar.js";
import {
  byId,
  count,
  enable,
  inputById,
  make,
  messageOf,
  on,
  setText,
  time,
  typed,
} from "./dom.js";
import { Poll } from "./poll.js";

/** @import { Movement, Stock } from "./api.js" */

const PAGE_SIZE = 10;
const dialog = typed("sku", HTMLDialogElement);
const poll = new Poll(load, show, "sku-error");

let sku = "";
let bar = new StockBar();
let paused = false;
/** @type {number | null} The newest version to list; null follows the latest. */
let upTo = null;
let oldestShown = 0;
/** @type {Map<string, string>} The keys of restocks without a final answer, by request. */
const restockKeys = new Map();

/** @param {string} name */
export function openSku(name) {
  [sku, bar, upTo] = [name, new StockBar(), null];
  setText("sku-title", name);
  for (const id of ["sku-result", "sku-error", "movements"]) setText(id, "");
  setText("pause", "Pause sales");
  enable("pause", false);
  typed("restock", HTMLFormElement).reset();
  byId("sku-summary").replaceChildren(bar.element);
  dialog.showModal();
  poll.start();
}

export const closeSku = () => dialog.close();

dialog.addEventListener("close", () => dialog.open || poll.stop());
on("sku-close", closeSku);
on("latest", () => listUpTo(null));
on("older", () => listUpTo(oldestShown - 1));
on("pause", () => change(pauseOrResume));
on("restock", () => change(restock));

/** @param {number | null} version */
function listUpTo(version) {
  upTo = version;
  return poll.start();
}

async function pauseOrResume() {
  const stock = await send("PATCH", stockPath(sku), { paused: !paused });
  return stock.paused ? "Sales are paused. Live holds can still be paid." : "Sales are open.";
}

/** Trying again after a lost answer reuses the key, so the units are added once. */
async function restock() {
  const units = inputById("restock-units");
  const body = { delta: units.valueAsNumber, reason: inputById("restock-reason").value };
  const request = JSON.stringify([sku, body]);
  const key = restockKeys.get(request) ?? randomId();
  restockKeys.set(request, key);
  await send("POST", `${stockPath(sku)}/adjustments`, body, key).catch((error) => {
    // A refusal is the key's final answer.
    if (hasStatus(error, 409)) restockKeys.delete(request);
    throw error;
  });
  restockKeys.delete(request);
  units.value = "";
  return `Added ${count(body.delta)}.`;
}

/** @param {() => Promise<string>} action */
async function change(action) {
  const changed = sku;
  const [tone, text] = await action().then(
    (done) => ["good", done],
    (error) => ["error", failure(error)],
  );
  if (sku !== changed || !dialog.open) return;
  byId("sku-result").className = tone;
  setText("sku-result", text);
  await listUpTo(null);
}

/** @param {unknown} error */
const failure = (error) =>
  hasStatus(error, 400, 404, 409, 422)
    ? `Refused: ${messageOf(error)}.`
    : `Not confirmed: ${messageOf(error)}. It is safe to try again.`;

/** @returns {Promise<{stock: Stock, movements: Movement[]}>} */
async function load() {
  const path = stockPath(sku);
  const stock = await get(path);
  const newest = upTo ?? stock.version;
  const after = Math.max(0, newest - PAGE_SIZE);
  const { data } = await get(`${path}/movements`, { after, limit: newest - after });
  return { stock, movements: data };
}

/** @param {{stock: Stock, movements: Movement[]}} data */
function show({ stock, movements }) {
  paused = stock.paused;
  oldestShown = movements[0]?.version ?? 0;
  bar.show(stock);
  setText("pause", paused ? "Resume sales" : "Pause sales");
  enable("pause", true);
  enable("latest", upTo !== null);
  enable("older", oldestShown > 1);
  byId("movements").replaceChildren(...movements.map(row).reverse());
}

/** @param {Movement} movement */
function row(movement) {
  const cause = make("td", "", [movement.cause, movement.reason].filter(Boolean).join(": "));
  cause.title = movement.order_id ?? movement.reason ?? "";
  const balances = /** @type {const} */ (["available", "held", "sold", "total"]).map((name) => {
    const change = movement.change[name];
    const signed = change ? `${change > 0 ? "+" : "−"}${count(Math.abs(change))} → ` : "";
    return make("td", "", make("span", "muted", signed), count(movement[name]));
  });
  return make("tr", "", make("td", "", time(movement.at)), cause, ...balances);
}
