// What each sink and webhook has not yet received, and the state of the command queue.

import { get } from "./api.js";
import { byId, count, make } from "./dom.js";

/** @import { Queue, Sink, Status } from "./api.js" */

/** @type {Map<string, string>} By webhook id. A webhook's URL never changes. */
const urls = new Map();
let isLoading = false;

/** @param {Sink} sink */
const isWebhook = ({ name }) => /^[\da-f-]{36}$/.test(name);

/** @param {Status} status */
export function showDelivery({ sinks, queues }) {
  if (sinks.some((sink) => isWebhook(sink) && !urls.has(sink.name))) loadUrls();
  const rows = [...sinks.map(sinkRow), ...queues.map(queueRow)];
  byId("sinks").replaceChildren(...(rows.length ? rows : [make("li", "muted", "None is set up.")]));
}

async function loadUrls() {
  if (isLoading) return;
  isLoading = true;
  // After a failure the ids stay on show, and the next status asks again.
  const page = await get("v1/webhooks", { limit: 1000 }).catch(() => ({ data: [] }));
  for (const { id, url } of page.data) urls.set(id, url);
  isLoading = false;
}

/** @param {Sink} sink */
function sinkRow({ name, state, backlog, set_aside, parked, lag_seconds, error }) {
  const facts = [`${count(backlog + set_aside)} undelivered`];
  if (parked > 0) facts.push(`${count(parked)} parked until a replay`);
  if (lag_seconds >= 1) facts.push(`${count(lag_seconds)} s behind`);
  const stuck = parked > 0 ? "parked" : set_aside > 0 && "retrying";
  return row(urls.get(name) ?? name, (state === "active" && stuck) || state, facts, error);
}

/** @param {Queue} queue */
const queueRow = ({ name, state, dead_letters, error }) =>
  row(`Command queue (${name})`, state, [`${count(dead_letters)} dead letters`], error);

/**
 * @param {string} name
 * @param {string} state
 * @param {string[]} facts
 * @param {string | null} error
 */
function row(name, state, facts, error) {
  const badge = make("span", `badge ${state === "active" ? "good" : "bad"}`, state);
  const notes = [make("p", "muted", facts.join(" · ")), make("p", "error", error ?? "")];
  return make("li", "", make("span", "name", name), badge, ...notes);
}
