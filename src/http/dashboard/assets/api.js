// The service's API. Paths are relative, so that a proxy can mount it under a prefix.

/**
 * @typedef {{total: number, available: number, held: number, sold: number}} Balances
 * @typedef {Balances & {sku: string, name: string | null, orderable: number, version: number,
 *   paused: boolean, sale_starts_at: string | null, sale_ends_at: string | null}} Stock
 * @typedef {Balances & {version: number, at: string, cause: string, order_id: string | null,
 *   reason: string | null, change: Balances}} Movement
 * @typedef {{id: string, status: string, customer: string | null, reference: string | null,
 *   items: {sku: string, quantity: number, refunded: number}[], created_at: string,
 *   expires_at: string | null}} Order
 * @typedef {{type: string, subject: string, time: string}} FeedEvent
 * @typedef {{name: string, state: string, backlog: number, lag_seconds: number,
 *   error: string | null}} Sink
 * @typedef {{dev: boolean, version: string, instance: string, feed_head: number,
 *   lock: {backend: string, healthy: boolean}, sinks: Sink[]}} Status
 */

/**
 * @template T
 * @typedef {{data: T[], next: string | null}} Page
 */

const KEY = "stocklock-key";
const READ_TIMEOUT_MS = 5000;
const WRITE_TIMEOUT_MS = 20000;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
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
export async function fetchText(path, request = {}) {
  const headers = new Headers(request.headers);
  if (hasKey()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
  const signal = AbortSignal.timeout(request.body ? WRITE_TIMEOUT_MS : READ_TIMEOUT_MS);
  let response, text;
  try {
    response = await fetch(path, { ...request, headers, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new ApiError(0, "the service does not answer");
  }
  if (response.ok) return text;
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  throw new ApiError(
    response.status,
    isProblem ? JSON.parse(text).detail : `HTTP ${response.status}`,
  );
}

/**
 * @param {string} path
 * @param {Record<string, string | number | string[] | null>} [query] Empty values are left out.
 * @returns {Promise<any>}
 */
export async function get(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, String(value)]),
  );
  return JSON.parse(await fetchText(pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path));
}

/**
 * @param {"POST" | "PATCH"} method
 * @param {string} path
 * @param {object} body
 * @param {string} [key] The idempotency key.
 * @returns {Promise<any>}
 */
export async function send(method, path, body, key = randomId()) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  return JSON.parse(await fetchText(path, { method, headers, body: JSON.stringify(body) }));
}

/** @param {string} sku */
export const stockPath = (sku) => `v1/stock/${encodeURIComponent(sku)}`;

/** `crypto.randomUUID` is missing on a page served over plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");
