import { count, make, setText } from "./dom.js";
import { skuLink } from "./links.js";

/** @import { Stock } from "./api.js" */

const PARTS = /** @type {const} */ (["sold", "held", "available"]);
const STATES = {
  open: ["On sale", "good"],
  sold_out: ["Sold out", "bad"],
  paused: ["Paused", "warn"],
  not_started: ["Not yet on sale", "muted"],
  ended: ["Sale ended", "muted"],
  archived: ["Archived", "muted"],
};

/** One SKU's name, state and balances. */
export class StockBar {
  #name = make("span", "muted");
  #state = make("span", "badge");
  #counts = make("span", "counts");
  #parts = PARTS.map((part) => make("span", part));

  /** @param {...Node} title */
  constructor(...title) {
    const caption = make("p", "", ...title, this.#name, this.#state, this.#counts);
    this.element = make("div", "stock", caption, make("div", "bar", ...this.#parts));
  }

  /** @param {Stock} stock */
  show(stock) {
    const { name, choose_from, orderable, available } = stock;
    const choice = choose_from.length > 0 && `Choice of ${count(choose_from.length)}`;
    setText(this.#name, [name, choice].filter(Boolean).join(" · "));
    const [state, tone] = stateOf(stock);
    setText(this.#state, state);
    this.#state.className = `badge ${tone}`;
    const taken = `${count(stock.sold)} sold · ${count(stock.held)} held`;
    const own = orderable < available ? ` (${count(available)} without its pools)` : "";
    setText(this.#counts, `${taken} · ${count(orderable)} available${own}`);
    PARTS.forEach((part, index) => {
      this.#parts[index].style.width = `${(100 * stock[part]) / Math.max(1, stock.total)}%`;
    });
  }
}

/** @param {Stock} stock */
function stateOf({ sale_state, blocked_by, orderable, held, low_stock_at }) {
  const [state, tone] = STATES[sale_state];
  if (blocked_by) return [`${state}: pool ${blocked_by}`, tone];
  if (sale_state === "sold_out" && held > 0) return ["Rest is held", "warn"];
  const isLow = sale_state === "open" && low_stock_at !== null && orderable <= low_stock_at;
  return isLow ? ["Low stock", "warn"] : [state, tone];
}

/** A list of SKUs with their bars. */
export class StockList {
  /** @type {Map<string, {item: HTMLElement, bar: StockBar}>} */
  #rows = new Map();

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
  }

  get skus() {
    return [...this.#rows.keys()];
  }

  /** @param {Stock[]} stocks */
  show(stocks) {
    const shown = this.#rows;
    this.#rows = new Map(stocks.map(({ sku }) => [sku, shown.get(sku) ?? this.#newRow(sku)]));
    for (const [sku, { item }] of shown) if (!this.#rows.has(sku)) item.remove();
    [...this.#rows.values()].forEach(({ item, bar }, index) => {
      // A row that is in its place is left there, so that it keeps the keyboard's focus.
      const there = this.element.children[index] ?? null;
      if (there !== item) this.element.insertBefore(item, there);
      bar.show(stocks[index]);
    });
  }

  /** @param {string} sku */
  #newRow(sku) {
    const bar = new StockBar(skuLink(sku));
    return { item: make("li", "", bar.element), bar };
  }
}
