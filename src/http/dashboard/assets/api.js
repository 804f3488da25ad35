// The service's API. Paths are relative, so that a proxy can mount it under a prefix.

/**
 * @typedef {{total: number, available: number, held: number, sold: number,
 *   shipped: number}} Balances
 * @typedef {"open" | "sold_out" | "paused" | "not_started" | "ended" | "archived"} SaleState
 * @typedef {Balances & {sku: string, name: string | null, orderable: number, on_hand: number,
 *   version: number, paused: boolean, sale_state: SaleState, blocked_by: string | null,
 *   sale_starts_at: string | null, sale_ends_at: string | null, low_stock_at: number | null,
 *   draws_from: Units[], choose_from: string[]}} Stock
 * @typedef {Balances & {version: number, at: string, cause: string, order_id: string | null,
 *   client: string | null, reason: string | null, changed: Record<string, unknown>, other_sku: string | null,
 *   change: Balances}} Movement
 * @typedef {{sku: string, quantity: number}} Units
 * @typedef {{shipment_reference: string | null, shipped_at: string, items: Units[]}} Shipment
 * @typedef {{refunded_at: string, items: Units[], restock: boolean, restock_to?: string | null,
 *   reason?: string | null}} Refund
 * @typedef {{id: string, status: string, customer: string | null, reference: string | null,
 *   items: (Units & {refunded: number, shipped: number, chosen_for?: string})[],
 *   created_at: string, expires_at: string | null, revision: number, payment_reference?: string,
 *   refused_payments?: (string | null)[], shipments?: Shipment[], refunds?: Refund[]}} Order
 * @typedef {{type: string, subject: string, time: string}} FeedEvent
 * @typedef {{name: string, state: string, backlog: number, lag_seconds: number,
 *   set_aside: number, parked: number, error: string | null}} Sink
 * @typedef {{name: string, state: string, dead_letters: number, error: string | null}} Queue
 * @typedef {{dev: boolean, version: string, instance: string, role: string, feed_head: number,
 *   write_fault: string | null, lock: {backend: string, healthy: boolean}, sinks: Sink[],
 *   queues: Queue[]}} Status
 * @typedef {{row: number, column: string, detail: string}} RowNote
 * @typedef {Record<string, string | number | boolean | string[] | null>} Query
 */

/**
 * @template T
 * @typedef {{data: T[], next: string | null}} Page
 */

const KEY = "stocklock-key";
const READ_TIMEOUT_MS = 5000;
const WRITE_TIMEOUT_MS = 20000;
/** The service gives an import five minutes. */
const IMPORT_TIMEOUT_MS = 360000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   * @param {RowNote[]} [rows] The faults of an imported file.
   */
  constructor(status, message, rows = []) {
    super(message);
    this.status = status;
    this.rows = rows;
  }
}

/**
 * @param {unknown} error
 * @param {...number} statuses
 */
export const hasStatus = (error, ...statuses) =>
  error instanceof ApiError && statuses.includes(error.status);

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** @param {string} key */
export function keepKey(key) {
  // A header holds bytes, so a key in any script goes as UTF-8.
  sessionStorage.setItem(KEY, String.fromCharCode(...new TextEncoder().encode(key)));
}

/**
 * @param {string} path
 * @param {RequestInit} [request]
 */
export async function fetchText(path, request = {}, timeoutMs = READ_TIMEOUT_MS) {
  const headers = new Headers(request.headers);
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
  const signal = AbortSignal.timeout(timeoutMs);
  let response, text;
  try {
    response = await fetch(path, { ...request, headers, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new ApiError(0, "the service does not answer");
  }
  if (response.ok) return text;
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  const { detail, errors } = isProblem ? JSON.parse(text) : {};
  throw new ApiError(response.status, detail ?? `HTTP ${response.status}`, errors);
}

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, String(value)]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<any>}
 */
export const get = async (path, query = {}) => JSON.parse(await fetchText(withQuery(path, query)));

/**
 * @param {"POST" | "PATCH"} method
 * @param {string} path
 * @param {object} body
 * @param {string} [key] The idempotency key.
 * @returns {Promise<any>}
 */
export async function send(method, path, body, key = randomId()) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const request = { method, headers, body: JSON.stringify(body) };
  return JSON.parse(await fetchText(path, request, WRITE_TIMEOUT_MS));
}

/**
 * @param {Blob} file Its type is sent as the content type.
 * @param {Query} query
 * @returns {Promise<any>}
 */
export async function importStock(file, query) {
  const path = withQuery("v1/imports/stock", query);
  return JSON.parse(await fetchText(path, { method: "POST", body: file }, IMPORT_TIMEOUT_MS));
}

/**
 * @param {string[]} skus
 * @returns {Promise<Stock[]>} In the order of `skus`.
 */
export async function getStocks(skus) {
  if (skus.length === 0) return [];
  /** @type {Page<Stock>} */
  const { data } = await get("v1/stock", { sku: skus, archived: true });
  return skus.flatMap((sku) => data.filter((stock) => stock.sku === sku));
}

/** @param {string} sku */
export const stockPath = (sku) => `v1/stock/${encodeURIComponent(sku)}`;

/** `crypto.randomUUID` is missing on a page served over plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");
