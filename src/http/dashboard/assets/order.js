// One order, with all that happened to it.

import { count, make, time } from "./dom.js";
import { skuLink } from "./links.js";

/** @import { Order, Refund, Shipment, Units } from "./api.js" */

/** @type {Record<string, string>} */
const TONES = { confirmed: "good", shipped: "good", held: "warn" };

/** @param {Order} order */
export function orderRow(order) {
  const { id, status, customer, reference, items } = order;
  const badge = make("span", `badge ${TONES[status] ?? "muted"}`, status);
  const labels = [customer && `Customer ${customer}`, reference && `Reference ${reference}`];
  return make(
    "li",
    "",
    make("p", "order-head", badge, make("code", "", id)),
    make("p", "muted", labels.filter(Boolean).join(" · ")),
    ...items.map(itemLine),
    make("ol", "story", ...story(order)),
  );
}

/** @param {Order["items"][number]} item */
function itemLine({ sku, quantity, shipped, refunded, chosen_for }) {
  const notes = [
    chosen_for && `chosen for ${chosen_for}`,
    shipped && `${count(shipped)} shipped`,
    refunded && `${count(refunded)} refunded`,
  ].filter(Boolean);
  const suffix = notes.length ? ` (${notes.join(", ")})` : "";
  return make("p", "", `${count(quantity)} × `, skuLink(sku), suffix);
}

/** @param {Order} order */
function story(order) {
  const { status, revision, expires_at, payment_reference } = order;
  const { refused_payments = [], shipments = [], refunds = [] } = order;
  const steps = [step("Placed ", time(order.created_at))];
  if (revision > 1) steps.push(step(`Items changed, now revision ${revision}`));
  if (expires_at)
    steps.push(step(status === "held" ? "Held until " : "Expired ", time(expires_at)));
  if (status === "cancelled") steps.push(step("Cancelled"));
  for (const payment of refused_payments) {
    steps.push(make("li", "bad", `Payment ${payment ?? "without a reference"} was refused`));
  }
  if (payment_reference) steps.push(step(`Paid with ${payment_reference}`));
  const later = [...shipments.map(shipmentStep), ...refunds.map(refundStep)];
  later.sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return [...steps, ...later.map(({ at, text }) => step(`${text} `, time(at)))];
}

/** @param {...(Node | string)} parts */
const step = (...parts) => make("li", "", ...parts);

/** @param {Units[]} items */
const list = (items) => items.map(({ sku, quantity }) => `${count(quantity)} × ${sku}`).join(", ");

/** @param {Shipment} shipment */
function shipmentStep({ shipped_at, items, shipment_reference }) {
  const parcel = shipment_reference ? ` as ${shipment_reference}` : "";
  return { at: shipped_at, text: `Shipped ${list(items)}${parcel}` };
}

/** @param {Refund} refund */
function refundStep({ refunded_at, items, restock, restock_to, reason }) {
  const fate = restock_to ? `moved to ${restock_to}` : restock ? "back in stock" : "written off";
  const why = reason ? ` (${reason})` : "";
  return { at: refunded_at, text: `Refunded ${list(items)}, ${fate}${why}` };
}
