// Buttons that lead to a SKU or an order.

import { inputById, link } from "./dom.js";
import { go } from "./place.js";

/** @param {string} sku */
export const skuLink = (sku) => link(sku, () => go({ sku }));

/** @param {string} id */
export const orderLink = (id, text = id) =>
  link(text, () => {
    go({ sku: "", by: "id", find: id });
    inputById("find-text").focus();
  });
