// The searchable, paged list of SKUs.

import { get } from "./api.js";
import { StockBar } from "./bar.js";
import { byId, enable, inputById, link, make, on, setText } from "./dom.js";
import { Poll } from "./poll.js";
import { openSku } from "./sku.js";

/** @typedef {import("./api.js").Page<import("./api.js").Stock>} Page */

const PAGE_SIZE = 10;
/** A search may read the whole catalogue, so in between only its results are refreshed. */
const SEARCH_EVERY_MS = 15000;

const search = inputById("search");
/** @type {string[]} The cursor of each page after the first, up to the current one. */
let cursors = [];
/** @type {string | null} */
let next = null;
/** @type {Map<string, {item: HTMLElement, bar: StockBar}>} */
let rows = new Map();
let listedAt = 0;
let typing = 0;

export const stock = new Poll(load, show, "stock-error");

/** @param {string} text */
export function searchFor(text) {
  search.value = text;
  turnTo([]);
}

search.addEventListener("input", () => {
  stock.stop();
  clearTimeout(typing);
  typing = window.setTimeout(() => turnTo([]), 250);
});
on("previous", () => turnTo(cursors.slice(0, -1)));
on("next", () => next && turnTo([...cursors, next]));

/** @param {string[]} page */
function turnTo(page) {
  [cursors, next, listedAt] = [page, null, 0];
  return stock.start();
}

/** @returns {Promise<Page & {at: number}>} */
async function load() {
  const text = search.value.trim();
  if (text && Date.now() - listedAt < SEARCH_EVERY_MS) {
    const { data } = rows.size ? await get("v1/stock", { sku: [...rows.keys()] }) : { data: [] };
    return { data, next, at: listedAt };
  }
  const query = { search: text, after: cursors.at(-1) ?? null, limit: PAGE_SIZE };
  return { ...(await get("v1/stock", query)), at: Date.now() };
}

/** @param {Page & {at: number}} page */
function show(page) {
  [next, listedAt] = [page.next, page.at];
  const shown = rows;
  rows = new Map(page.data.map(({ sku }) => [sku, shown.get(sku) ?? newRow(sku)]));
  for (const [sku, { item }] of shown) if (!rows.has(sku)) item.remove();
  // Rows that stay are never moved, so that they keep the keyboard's focus.
  const list = byId("stock");
  [...rows.values()].forEach(({ item, bar }, index) => {
    if (!item.isConnected) list.insertBefore(item, list.children[index] ?? null);
    bar.show(page.data[index]);
  });
  byId("no-stock").hidden = rows.size > 0;
  setText("page", `Page ${cursors.length + 1}`);
  enable("previous", cursors.length > 0);
  enable("next", next !== null);
}

/** @param {string} sku */
function newRow(sku) {
  const bar = new StockBar(link(sku, () => openSku(sku)));
  return { item: make("li", "", bar.element), bar };
}
