import { count, setText, typed } from "./dom.js";

/** @typedef {{at: number, orders: number, refusals: number, errors: number}} Rates */

export const CHART_SECONDS = 60;
const [WIDTH, HEIGHT] = [600, 100];
export const compact = new Intl.NumberFormat(undefined, { notation: "compact" }).format;

/** @param {Rates[]} history Oldest first. */
export function drawChart(history) {
  const now = history.at(-1)?.at ?? 0;
  const peak = Math.max(0, ...history.flatMap((r) => [r.orders, r.refusals, r.errors]));
  const top = roundUp(Math.max(peak, 10));
  const xs = history.map(({ at }) => Math.max(0, WIDTH * (1 - (now - at) / CHART_SECONDS)));
  for (const series of /** @type {const} */ (["orders", "refusals", "errors"])) {
    const points = history.map((rates, i) => `${xs[i]} ${HEIGHT * (1 - rates[series] / top)}`);
    const isShown = history.some((rates) => series === "orders" || rates[series] > 0);
    const line = isShown ? `M${points.join("L")}` : "";
    setPath(`line-${series}`, line);
    if (series !== "errors") setPath(`area-${series}`, line && `${line}V${HEIGHT}H${xs[0]}Z`);
  }
  setText("chart-top", compact(top));
  setText("chart-middle", compact(top / 2));
  typed("chart", SVGElement).ariaLabel =
    `Orders, refusals and errors over the last minute. The peak is ${count(peak)} per second.`;
}

/**
 * @param {string} id
 * @param {string} path
 */
function setPath(id, path) {
  typed(id, SVGPathElement).setAttribute("d", path);
}

/** @param {number} value */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
