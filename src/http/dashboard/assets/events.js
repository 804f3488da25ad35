// The end of the event feed, and how far each sink is behind it.

import { get } from "./api.js";
import { byId, count, link, make, setText, time } from "./dom.js";
import { openOrder } from "./orders.js";
import { Poll } from "./poll.js";
import { openSku } from "./sku.js";

/** @import { FeedEvent, Sink, Status } from "./api.js" */

const SHOWN = 12;
/** @type {Record<string, string>} */
const TONES = {
  "order.confirmed": "good",
  "order.held": "warn",
  "order.confirm_refused": "bad",
  "stock.sold_out": "bad",
};

let head = 0;
let shownHead = -1;

/** Only the latest few are fetched: following the whole feed would swamp the page in a rush. */
export const events = new Poll(load, show, "events-error");

/** @param {Status} status */
export function showDelivery({ feed_head, sinks }) {
  head = feed_head;
  setText("event-count", `${count(head)} in all`);
  const rows = sinks.length ? sinks.map(sinkRow) : [make("li", "muted", "No sink is set up.")];
  byId("sinks").replaceChildren(...rows);
}

/** @param {Sink} sink */
function sinkRow({ name, state, backlog, lag_seconds, error }) {
  const badge = make("span", `badge ${state === "active" ? "good" : "bad"}`, state);
  const behind = `${count(backlog)} behind${lag_seconds >= 1 ? `, ${count(lag_seconds)} s` : ""}`;
  return make("li", "", make("span", "fill", name), behind, badge, make("p", "error", error ?? ""));
}

/** @returns {Promise<{upTo: number, data: FeedEvent[]} | null>} */
async function load() {
  if (head === shownHead) return null;
  const upTo = head;
  const { data } = await get("v1/events", { after: Math.max(0, upTo - SHOWN), limit: SHOWN });
  return { upTo, data };
}

/** @param {Awaited<ReturnType<typeof load>>} page */
function show(page) {
  const list = byId("events");
  // The list holds still while somebody moves through it by keyboard.
  if (!page || list.querySelector(":focus-visible")) return;
  shownHead = page.upTo;
  const rows = page.data.map(eventRow).reverse();
  list.replaceChildren(...(rows.length ? rows : [make("li", "muted", "None yet.")]));
}

/** @param {FeedEvent} event */
function eventRow(event) {
  const open = event.type.startsWith("order.") ? openOrder : openSku;
  const subject = link(event.subject, () => open(event.subject));
  subject.classList.add("fill");
  const badge = make("span", `badge ${TONES[event.type] ?? "muted"}`, event.type);
  return make("li", "", time(event.time), badge, subject);
}
