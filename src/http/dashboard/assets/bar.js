import { count, make, setText } from "./dom.js";

const PARTS = /** @type {const} */ (["sold", "held", "available"]);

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

  /** @param {import("./api.js").Stock} stock */
  show(stock) {
    const [state, tone] = stateOf(stock);
    setText(this.#name, stock.name ?? "");
    setText(this.#state, state);
    this.#state.className = `badge ${tone}`;
    setText(this.#counts, PARTS.map((part) => `${count(stock[part])} ${part}`).join(" · "));
    PARTS.forEach((part, index) => {
      this.#parts[index].style.width = `${(100 * stock[part]) / Math.max(1, stock.total)}%`;
    });
  }
}

/** @param {import("./api.js").Stock} stock */
function stateOf({ paused, sale_starts_at, sale_ends_at, orderable, available, held }) {
  if (paused) return ["Paused", "warn"];
  if (sale_starts_at && Date.parse(sale_starts_at) > Date.now())
    return ["Not yet on sale", "muted"];
  if (sale_ends_at && Date.parse(sale_ends_at) <= Date.now()) return ["Sale ended", "muted"];
  if (orderable === 0) return held > 0 ? ["Rest is held", "warn"] : ["Sold out", "bad"];
  if (orderable < available) return [`${count(orderable)} orderable`, "muted"];
  return ["", ""];
}
