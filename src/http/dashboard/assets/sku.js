// The dialog of one SKU: its state, its members or pools, and its controls.

import { get, getStocks, randomId, stockPath } from "./api.js";
import { StockBar, StockList } from "./bar.js";
import { changes, dismiss, stateOf, submit } from "./changes.js";
import { watchDialog } from "./dialog.js";
import { byId, count, enable, formById, inputById, on, setText, time } from "./dom.js";
import { loadMovements, resetMovements, showMovements } from "./movements.js";
import { Poll } from "./poll.js";
import { showSalesOf } from "./sales.js";

/** @import { Stock } from "./api.js" */

const SOURCES_PER_PAGE = 10;
const poll = new Poll(load, show, "sku-error");
const sources = new StockList(byId("source-list"));

let sku = "";
/** @type {Stock | null} */
let shown = null;
let bar = new StockBar();
let firstSource = 0;

watchDialog("sku", (name) => {
  [sku, shown, bar, firstSource] = [name, null, new StockBar(), 0];
  showSalesOf(sku);
  if (!sku) return poll.stop();
  setText("sku-title", sku);
  for (const id of ["sku-error", "sku-facts"]) setText(id, "");
  byId("sku-summary").replaceChildren(bar.element);
  byId("sources").hidden = true;
  formById("restock").reset();
  resetMovements(() => poll.start());
  enableControls();
  poll.start();
});
changes.addEventListener("change", () => {
  enableControls();
  if (sku) poll.start();
});
// Two buttons, so that no second click can undo the first.
on("pause", () => setPaused(true));
on("resume", () => setPaused(false));
on("restock", restock);
on("earlier-sources", () => turnSources(-SOURCES_PER_PAGE));
on("later-sources", () => turnSources(SOURCES_PER_PAGE));

/** @param {number} step */
function turnSources(step) {
  firstSource = Math.max(0, firstSource + step);
  poll.start();
}

/** @param {boolean} paused */
function setPaused(paused) {
  const [verb, opposite] = paused ? ["Pause", "Resume"] : ["Resume", "Pause"];
  if (stateOf(`${opposite} ${sku}`) !== "pending") dismiss(`${opposite} ${sku}`);
  // Each try gets a new idempotency key: a replay would say "done" after somebody had undone it.
  const label = `${verb} ${sku}`;
  submit({ id: label, label, request: ["PATCH", stockPath(sku), { paused }] });
}

async function restock() {
  const [restocked, units] = [sku, inputById("restock-units")];
  const body = { delta: units.valueAsNumber, reason: inputById("restock-reason").value };
  const state = await submit({
    id: `Restock ${sku}`,
    label: `Add ${count(body.delta)} to ${sku}`,
    request: ["POST", `${stockPath(sku)}/adjustments`, body, randomId()],
  });
  if (state !== "refused" && sku === restocked) units.value = "";
}

function enableControls() {
  const [pause, resume, restock] = ["Pause", "Resume", "Restock"].map((verb) =>
    stateOf(`${verb} ${sku}`),
  );
  enable("pause", !shown?.paused && pause !== "pending");
  enable("resume", shown?.paused === true && resume !== "pending");
  // Until the last restock has its answer, a new one could be meant as its retry.
  enable("restock-send", restock !== "pending" && restock !== "unconfirmed");
}

/** @param {Stock} stock */
const sourcesOf = (stock) => [...stock.choose_from, ...stock.draws_from.map((pool) => pool.sku)];

async function load() {
  /** @type {Stock} */
  const stock = await get(stockPath(sku));
  const page = sourcesOf(stock).slice(firstSource, firstSource + SOURCES_PER_PAGE);
  const [stocks, movements] = await Promise.all([getStocks(page), loadMovements(stock)]);
  return { stock, stocks, movements };
}

/** @param {Awaited<ReturnType<typeof load>>} data */
function show({ stock, stocks, movements }) {
  const [isChoice, sourceCount] = [stock.choose_from.length > 0, sourcesOf(stock).length];
  shown = stock;
  bar.show(stock);
  byId("sku-facts").replaceChildren(...facts(stock));
  byId("restock").hidden = isChoice;
  enableControls();

  sources.show(stocks);
  setText("sources-title", isChoice ? "Members, in order of preference" : "Draws from");
  byId("sources").hidden = sourceCount === 0;
  byId("source-pages").hidden = sourceCount <= SOURCES_PER_PAGE && firstSource === 0;
  enable("earlier-sources", firstSource > 0);
  enable("later-sources", firstSource + SOURCES_PER_PAGE < sourceCount);
  byId("choice-movements").hidden = !isChoice;
  showMovements(movements);
}

/** @param {Stock} stock */
const facts = ({ total, shipped, on_hand, low_stock_at, sale_starts_at, sale_ends_at, paused }) => [
  `${count(total)} in total · ${count(shipped)} shipped · ${count(on_hand)} on hand`,
  low_stock_at === null ? "" : ` · Low at\u00a0${count(low_stock_at)}`,
  ...(sale_starts_at ? [" · Sale from ", time(sale_starts_at)] : []),
  ...(sale_ends_at ? [" · Sale until ", time(sale_ends_at)] : []),
  paused ? " · Live holds can still be paid" : "",
];
