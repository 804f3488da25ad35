// The searchable, paged list of SKUs.

import { get, getStocks } from "./api.js";
import { StockList } from "./bar.js";
import { changes } from "./changes.js";
import { byId, enable, inputById, on, selectById, setText } from "./dom.js";
import { go, placeOf, watch } from "./place.js";
import { Poll } from "./poll.js";

/** @typedef {import("./api.js").Page<import("./api.js").Stock>} Page */

const PAGE_SIZE = 10;
/** A search may read the whole catalogue, so in between only its results are refreshed. */
const SEARCH_EVERY_MS = 15000;

const [search, state] = [inputById("search"), selectById("state")];
const list = new StockList(byId("stock"));
const poll = new Poll(load, show, "stock-error");
/** @type {string[]} The cursor of each page after the first, up to the current one. */
let cursors = [];
/** @type {string | null} */
let next = null;
let listedAt = 0;
let typing = 0;

watch(["search", "state", "pages"], (text, saleState, pages) => {
  [search.value, state.value] = [text, saleState];
  [cursors, next, listedAt] = [pages.split(" ").filter(Boolean), null, 0];
  poll.start();
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = window.setTimeout(() => go({ search: search.value, pages: "" }, "replaceState"), 250);
});
state.addEventListener("change", () => go({ search: search.value, state: state.value, pages: "" }));
changes.addEventListener("change", () => (listedAt = 0));
on("previous", () => go({ pages: cursors.slice(0, -1).join(" ") }));
on("next", () => next && go({ pages: [...cursors, next].join(" ") }));

/** @returns {Promise<Page & {at?: number}>} */
async function load() {
  const filter = { search: placeOf("search").trim(), sale_state: placeOf("state") };
  if ((filter.search || filter.sale_state) && Date.now() - listedAt < SEARCH_EVERY_MS) {
    return { data: await getStocks(list.skus), next };
  }
  const page = { after: cursors.at(-1) ?? null, limit: PAGE_SIZE };
  return { ...(await get("v1/stock", { ...filter, ...page })), at: Date.now() };
}

/** @param {Page & {at?: number}} page */
function show(page) {
  [next, listedAt] = [page.next, page.at ?? listedAt];
  list.show(page.data);
  byId("no-stock").hidden = page.data.length > 0;
  setText("page", `Page ${cursors.length + 1}`);
  enable("previous", cursors.length > 0);
  enable("next", next !== null);
}
