// One SKU's sales over time, from the sales report.

import { get } from "./api.js";
import { compact, roundUp } from "./chart.js";
import { byId, count, make, selectById, setText } from "./dom.js";
import { go, watch } from "./place.js";
import { Poll } from "./poll.js";

/** @typedef {{sold: number, refunded: number, expired: number}} Sales */

const REFRESH_MS = 5000;
/** @type {Record<string, {ms: number, bars: number, format: Intl.DateTimeFormatOptions}>} */
const PERIODS = {
  minute: { ms: 60_000, bars: 60, format: { timeStyle: "short", hourCycle: "h23" } },
  hour: {
    ms: 3_600_000,
    bars: 48,
    format: { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  },
  day: { ms: 86_400_000, bars: 30, format: { month: "short", day: "numeric", timeZone: "UTC" } },
};
const KINDS = /** @type {const} */ (["sold", "refunded", "expired"]);

const period = selectById("sales-period");
const poll = new Poll(load, show, "sales-error", REFRESH_MS);
let sku = "";

period.addEventListener("change", () => go({ sales: period.value }, "replaceState"));
watch(["sales"], (by) => {
  period.value = Object.hasOwn(PERIODS, by) ? by : "minute";
  if (sku) poll.start();
});

/** @param {string} name Empty to show none. */
export function showSalesOf(name) {
  for (const id of ["bars", "top", "times", "totals", "error"]) setText(`sales-${id}`, "");
  sku = name;
  if (sku) poll.start();
  else poll.stop();
}

async function load() {
  const by = period.value;
  const { ms, bars, format } = PERIODS[by];
  const from = (Math.floor(Date.now() / ms) - bars + 1) * ms;
  const label = new Intl.DateTimeFormat(undefined, format).format;
  const periods = Array.from({ length: bars }, (_, index) => {
    return { label: label(from + index * ms), sold: 0, refunded: 0, expired: 0 };
  });
  const query = { sku, by, from: new Date(from).toISOString() };
  /** @type {{data: (Sales & {period: string})[]}} */
  const { data } = await get("v1/reports/sales", query);
  for (const row of data) {
    // The service's clock may be a little ahead of this one.
    const sums = periods[Math.min(bars - 1, Math.floor((Date.parse(row.period) - from) / ms))];
    for (const kind of KINDS) sums[kind] += row[kind];
  }
  return periods;
}

/** @param {Sales[]} periods */
const totals = (periods) =>
  KINDS.map((kind) => `${count(periods.reduce((sum, it) => sum + it[kind], 0))} ${kind}`);

/** @param {Awaited<ReturnType<typeof load>>} periods */
function show(periods) {
  const top = roundUp(Math.max(10, ...periods.map(({ sold }) => sold)));
  const bars = periods.map((sales) => {
    const bar = make("span", "sold");
    bar.style.height = sales.sold > 0 ? `max(2px, ${(100 * sales.sold) / top}%)` : "0";
    const column = make("div", "", bar);
    column.title = `${sales.label}: ${totals([sales]).join(", ")}`;
    return column;
  });
  byId("sales-bars").replaceChildren(...bars);
  byId("sales-bars").ariaLabel = `Units sold per ${period.value}`;
  setText("sales-top", compact(top));
  setText("sales-totals", totals(periods).join(" · "));
  const ticks = [0, periods.length / 2, periods.length - 1].map((index) => periods[index].label);
  byId("sales-times").replaceChildren(...ticks.map((tick) => make("span", "", tick)));
}
