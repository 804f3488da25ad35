// The operator's changes and their outcomes. The list outlives a dialog and a reload, so that no
// outcome is missed, and a change whose answer was lost is sent again exactly as it was.

import { hasStatus, send } from "./api.js";
import { byId, link, make, messageOf } from "./dom.js";

/**
 * @typedef {object} Change
 * @property {string} id Names the control and its SKU. A change replaces an earlier one of its id.
 * @property {string} label
 * @property {Parameters<typeof send>} [request] Without it, the change cannot be sent again.
 * @typedef {keyof typeof STATES} State
 * @typedef {Change & {state: State, detail: string}} Entry
 */

const STORED = "stocklock-changes";
const REFUSALS = [400, 404, 409, 413, 415, 422];
const STATES = {
  pending: ["Sending", "muted"],
  done: ["Done", "good"],
  refused: ["Refused", "bad"],
  unconfirmed: ["Not confirmed", "warn"],
};

/** Fires `change` when an entry comes, goes or gets its outcome. */
export const changes = new EventTarget();

/** @type {Map<string, Entry & {row: HTMLElement}>} */
const entries = new Map();

for (const entry of JSON.parse(sessionStorage.getItem(STORED) ?? "[]")) {
  if (entry.state === "pending") record(entry, "unconfirmed", "the page was reloaded");
  else record(entry, entry.state, entry.detail);
}

/** @param {string} id */
export const stateOf = (id) => entries.get(id)?.state;

/** @param {Required<Change>} change */
export const submit = (change) => track(change, () => send(...change.request));

/**
 * @param {Change} change
 * @param {() => Promise<unknown>} action
 * @returns {Promise<State>}
 */
export async function track(change, action) {
  if (stateOf(change.id) === "pending") return "pending";
  for (const { id, state } of entries.values()) if (state === "done") dismiss(id);
  record(change, "pending");
  return action().then(
    () => record(change, "done"),
    (error) =>
      record(change, hasStatus(error, ...REFUSALS) ? "refused" : "unconfirmed", messageOf(error)),
  );
}

/**
 * @param {Change} change
 * @param {State} state
 */
function record({ id, label, request }, state, detail = "") {
  const row = entries.get(id)?.row ?? byId("changes").appendChild(make("li", ""));
  const entry = { id, label, request, state, detail, row };
  entries.set(id, entry);
  row.replaceChildren(...describe(entry));
  save();
  return state;
}

/** @param {string} id */
export function dismiss(id) {
  entries.get(id)?.row.remove();
  entries.delete(id);
  save();
}

function save() {
  const open = [...entries.values()].filter(({ state }) => state !== "done");
  sessionStorage.setItem(STORED, JSON.stringify(open.map((it) => ({ ...it, row: undefined }))));
  changes.dispatchEvent(new Event("change"));
}

/** @param {Entry} entry */
function describe({ id, label, request, state, detail }) {
  const [name, tone] = STATES[state];
  const text = make("span", "what", detail ? `${label}: ${detail}.` : label);
  const parts = [make("span", `badge ${tone}`, name), text];
  if (state === "unconfirmed") {
    text.append(" It may have been applied.", request ? " It is safe to try again." : "");
    if (request) parts.push(link("Try again", () => submit({ id, label, request })));
  }
  if (state !== "pending") parts.push(link("Dismiss", () => dismiss(id)));
  return parts;
}
