// One SKU's ledger, newest first.

import { get, stockPath } from "./api.js";
import { byId, count, enable, isInUse, make, on, time } from "./dom.js";
import { orderLink } from "./links.js";

/** @import { Movement, Stock } from "./api.js" */

const PAGE_SIZE = 10;
const BALANCES = /** @type {const} */ (["available", "held", "sold", "shipped", "total"]);
/** @type {Record<string, string[]>} What it means when a rule becomes false, or true. */
const FLAGS = { paused: ["resumed", "paused"], archived: ["restored", "archived"] };

/** @type {number | null} The newest version to list; null follows the latest. */
let upTo = null;
let oldestShown = 0;
let isNewPage = true;
let reload = () => {};

on("latest", () => turnTo(null));
on("older", () => turnTo(oldestShown - 1));

/** @param {() => void} load Loads and shows the movements again. */
export function resetMovements(load) {
  [upTo, isNewPage, reload] = [null, true, load];
  byId("movements").replaceChildren();
  enable("older", false);
}

/** @param {number | null} version */
function turnTo(version) {
  [upTo, isNewPage] = [version, true];
  reload();
}

/**
 * @param {Stock} stock
 * @returns {Promise<Movement[]>}
 */
export async function loadMovements({ sku, version }) {
  const newest = upTo ?? version;
  const after = Math.max(0, newest - PAGE_SIZE);
  return (await get(`${stockPath(sku)}/movements`, { after, limit: newest - after })).data;
}

/** @param {Movement[]} movements Oldest first. */
export function showMovements(movements) {
  if (!isNewPage && isInUse("movements")) return;
  [oldestShown, isNewPage] = [movements[0]?.version ?? 0, false];
  enable("latest", upTo !== null);
  enable("older", oldestShown > 1);
  byId("movements").replaceChildren(...movements.map(row).reverse());
}

/** @param {Movement} movement */
function row(movement) {
  const { at, order_id, client, reason } = movement;
  const cause = make("td", "", causeOf(movement), reason ? `: ${reason}` : "");
  if (order_id) cause.append(" ", orderLink(order_id, `order ${order_id.slice(0, 8)}`));
  const balances = BALANCES.map((name) => {
    const change = movement.change[name];
    const signed = change ? `${change > 0 ? "+" : "−"}${count(Math.abs(change))} → ` : "";
    const cell = make(
      "td",
      change ? "" : "unchanged",
      make("span", "muted", signed),
      count(movement[name]),
    );
    cell.dataset.name = name;
    return cell;
  });
  return make("tr", "", make("td", "", time(at)), cause, make("td", "", client ?? ""), ...balances);
}

/** @param {Movement} movement */
function causeOf({ cause, changed, other_sku, change }) {
  if (other_sku) return `${cause} ${change.total < 0 ? "to" : "from"} ${other_sku}`;
  const rules = Object.entries(cause === "created" ? {} : changed).map(([rule, value]) => {
    return FLAGS[rule]?.[Number(value)] ?? `${rule.replaceAll("_", " ")} changed`;
  });
  const isOnlyRules = cause === "edited" && rules.length > 0 && change.total === 0;
  return (isOnlyRules ? rules : [cause.replaceAll("_", " "), ...rules]).join(", ");
}
