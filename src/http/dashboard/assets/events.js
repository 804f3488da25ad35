// The end of the event feed.

import { get } from "./api.js";
import { byId, count, isInUse, make, setText, time } from "./dom.js";
import { orderLink, skuLink } from "./links.js";
import { Poll } from "./poll.js";

/** @import { FeedEvent } from "./api.js" */

const SHOWN = 12;
/** @type {Record<string, string>} */
const TONES = {
  "order.confirmed": "good",
  "order.held": "warn",
  "order.confirm_refused": "bad",
  "stock.low": "warn",
  "stock.sold_out": "bad",
};

let head = 0;
let shownHead = -1;

/** Only the latest few are fetched: following the whole feed would swamp the page in a rush. */
export const events = new Poll(load, show, "events-error");

/** @param {number} position */
export function showFeedHead(position) {
  head = position;
  const waiting = isInUse("events") && shownHead >= 0 ? head - shownHead : 0;
  setText("event-count", waiting > 0 ? `${count(waiting)} newer` : `${count(head)} in all`);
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
  if (!page || isInUse("events")) return;
  shownHead = page.upTo;
  const rows = page.data.map(eventRow).reverse();
  byId("events").replaceChildren(...(rows.length ? rows : [make("li", "muted", "None yet.")]));
}

/** @param {FeedEvent} event */
function eventRow(event) {
  const subject = (event.type.startsWith("order.") ? orderLink : skuLink)(event.subject);
  subject.classList.add("fill");
  const badge = make("span", `badge ${TONES[event.type] ?? "muted"}`, event.type);
  return make("li", "", time(event.time), badge, subject);
}
