// The figures of this instance alone.

import { fetchText } from "./api.js";
import { CHART_SECONDS, drawChart } from "./chart.js";
import { byId, count, milliseconds, setText } from "./dom.js";
import { Sample } from "./metrics.js";
import { Poll } from "./poll.js";

/** Latency, group size and lock wait are taken over this many seconds, to steady them. */
const RECENT_SECONDS = 10;

/** @type {Sample[]} */
let samples = [];
/** @type {string[]} */
const instances = [];

export const vitals = new Poll(
  async () => new Sample(await fetchText("metrics")),
  show,
  "vitals-error",
);

/** @param {import("./api.js").Status} status */
export function showInstance({ instance, version, dev, lock }) {
  if (instance !== instances.at(-1)) {
    // A restart brings a new id. Only a load balancer brings back an old one.
    if (instances.includes(instance)) byId("balanced").hidden = false;
    if (instances.push(instance) > 100) instances.shift();
    samples = [];
  }
  setText("instance", `${instance} · ${dev ? "dev · " : ""}v${version}`);
  setText("lock-name", `Lock (${lock.backend})`);
  setText("lock", lock.healthy ? "Healthy" : "Down");
  byId("lock").className = lock.healthy ? "good" : "bad";
}

/** @param {Sample} now */
function show(now) {
  const isSameRun = (/** @type {Sample} */ old) =>
    now.growthSince(old, "http_responses_total") >= 0;
  samples = [
    ...samples.filter((old) => now.at - old.at <= CHART_SECONDS + 2 && isSameRun(old)),
    now,
  ];
  const history = samples.slice(1).map((sample, i) => ratesBetween(samples[i], sample));
  drawChart(history);

  const rates = history.at(-1);
  const recent = samples.find((old) => now.at - old.at <= RECENT_SECONDS) ?? now;
  const total = (/** @type {string} */ name) => count(now.sum(name));
  const mean = (/** @type {string} */ sum, /** @type {string} */ times) =>
    now.growthSince(recent, sum) / Math.max(1, now.growthSince(recent, times));

  const groupSize = count(mean("group_size_sum", "group_size_count"));
  setText("order-rate", rates ? count(rates.orders) : "–");
  setText("order-note", `${count(now.orders)} since start\n${groupSize} per commit`);
  setText("refusal-rate", rates ? count(rates.refusals) : "–");
  setText(
    "refusal-note",
    `${count(now.refusals)} since start\n${count(now.failedWrites)} failed writes`,
  );

  const [p50, p99] = [0.5, 0.99].map((quantile) => now.latencySince(recent, quantile));
  const median = p50 === null ? "No recent writes" : `Median ≈ ${milliseconds(p50)}`;
  setText("latency", p99 === null ? "–" : `≈ ${milliseconds(p99)}`);
  setText("latency-note", `${median}\n${total("queue_depth")} queued`);

  const wait = milliseconds(mean("lock_wait_seconds_total", "lock_acquisitions_total"));
  const [lost, conflicts] = ["lock_leases_lost_total", "version_conflicts_total"].map(total);
  const waiting = now.sum("lock_up") ? `Mean wait ${wait}` : "Selling on Postgres alone";
  setText("lock-note", `${waiting}\n${lost} lost, ${conflicts} conflicts`);
}

/**
 * @param {Sample} before
 * @param {Sample} after
 */
function ratesBetween(before, after) {
  const rate = (/** @type {"orders" | "refusals" | "failedWrites" | "failedAnswers"} */ name) =>
    Math.max(0, after[name] - before[name]) / Math.max(0.001, after.at - before.at);
  return {
    at: after.at,
    orders: rate("orders"),
    refusals: rate("refusals"),
    errors: Math.max(rate("failedWrites"), rate("failedAnswers")),
  };
}
