// Order look-up.

import { get, hasStatus } from "./api.js";
import { byId, count, inputById, link, make, messageOf, on, setText, time, typed } from "./dom.js";
import { openSku } from "./sku.js";

/** @import { Order, Page } from "./api.js" */

/** @type {Record<string, string>} */
const TONES = { confirmed: "good", shipped: "good", held: "warn" };
const by = typed("find-by", HTMLSelectElement);
const text = inputById("find-text");

/** @type {{by: string, text: string, after: string | null}} */
let query = { by: "", text: "", after: null };

/** @param {string} id */
export function openOrder(id) {
  [by.value, text.value] = ["id", id];
  text.focus();
  find();
}

on("find", find);
on("more-orders", showNextPage);

function find() {
  query = { by: by.value, text: text.value.trim(), after: null };
  byId("orders").replaceChildren();
  byId("more-orders").hidden = true;
  return query.text && showNextPage();
}

async function showNextPage() {
  const asked = query;
  const list = byId("orders");
  try {
    const page = await load();
    if (asked !== query) return;
    query.after = page.next;
    list.append(...page.data.map(row));
    byId("more-orders").hidden = page.next === null;
    const found = list.children.length;
    setText("find-result", found ? `${count(found)} shown.` : "No order found.");
  } catch (error) {
    if (asked !== query) return;
    setText("find-result", hasStatus(error, 404) ? "No order found." : messageOf(error));
  }
}

/** @returns {Promise<Page<Order>>} */
async function load() {
  const { by, text, after } = query;
  if (by !== "id") return get("v1/orders", { [by]: text, after, limit: 10 });
  return { data: [await get(`v1/orders/${encodeURIComponent(text)}`)], next: null };
}

/** @param {Order} order */
function row({ id, status, created_at, expires_at, customer, reference, items }) {
  const badge = make("span", `badge ${TONES[status] ?? "muted"}`, status);
  const head = make("p", "order-head", badge, make("code", "", id), time(created_at));
  if (status === "held" && expires_at) head.append("held until", time(expires_at));
  const labels = [customer && `Customer ${customer}`, reference && `Reference ${reference}`];
  const lines = items.map(({ sku, quantity, refunded }) => {
    const refund = refunded ? ` (${count(refunded)} refunded)` : "";
    return make(
      "p",
      "",
      `${count(quantity)} × `,
      link(sku, () => openSku(sku)),
      refund,
    );
  });
  return make("li", "", head, make("p", "muted", labels.filter(Boolean).join(" · ")), ...lines);
}
