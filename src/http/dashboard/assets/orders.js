// Order look-up.

import { get, hasStatus } from "./api.js";
import { byId, count, enable, inputById, messageOf, on, selectById, setText } from "./dom.js";
import { orderRow } from "./order.js";
import { go, placeOf, watch } from "./place.js";

/** @import { Order, Page } from "./api.js" */

const [by, text] = [selectById("find-by"), inputById("find-text")];

/** @type {{by: string, text: string, after: string | null}} */
let query = { by: "", text: "", after: null };

watch(["by", "find"], (field, value) => {
  [by.value, text.value] = [field, value];
  by.value ||= "id";
  find();
});
on("find", () => {
  const place = { by: by.value, find: text.value.trim() };
  if (place.by === placeOf("by") && place.find === placeOf("find")) find();
  else go(place);
});
on("more-orders", showNextPage);

function find() {
  query = { by: by.value, text: text.value.trim(), after: null };
  byId("orders").replaceChildren();
  byId("more-orders").hidden = true;
  setText("find-result", "");
  if (query.text) showNextPage();
}

async function showNextPage() {
  const asked = query;
  const list = byId("orders");
  enable("more-orders", false);
  try {
    const page = await load();
    if (asked !== query) return;
    query.after = page.next;
    list.append(...page.data.map(orderRow));
    byId("more-orders").hidden = page.next === null;
    const found = list.children.length;
    const shown = found > 1 ? `${count(found)} shown, newest first.` : "1 found.";
    setText("find-result", found ? shown : "No order found.");
    list.parentElement?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (asked !== query) return;
    setText("find-result", hasStatus(error, 404) ? "No order found." : messageOf(error));
  }
  enable("more-orders", true);
}

/** @returns {Promise<Page<Order>>} */
async function load() {
  const { by, text, after } = query;
  if (by !== "id") return get("v1/orders", { [by]: text, sort: "newest", after, limit: 10 });
  return { data: [await get(`v1/orders/${encodeURIComponent(text)}`)], next: null };
}
