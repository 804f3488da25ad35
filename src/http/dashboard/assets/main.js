// Signing in, and the state of the connection.

import { forgetKey, get, hasKey, hasStatus, keepKey } from "./api.js";
import "./create.js";
import { showDelivery } from "./delivery.js";
import { byId, inputById, messageOf, on, setText } from "./dom.js";
import { events, showFeedHead } from "./events.js";
import "./import.js";
import "./orders.js";
import { followPlace } from "./place.js";
import { Poll } from "./poll.js";
import "./rush.js";
import "./sku.js";
import "./stock.js";
import { showInstance, vitals } from "./vitals.js";

const UNKNOWN_KEY = "This API key is not known here. Check that you copied all of it, and no more.";
const WRONG_ROLE = "This API key cannot open the dashboard. Use an admin key or a read key.";

const main = byId("main");
const status = new Poll(() => get("v1/status"), showLive, showFailure);
let lastAnswer = "";

on("sign-in", () => {
  const field = inputById("key");
  keepKey(field.value.trim());
  field.value = "";
  return status.start();
});
on("sign-out", () => {
  // Idempotency keys belong to one client, so the next person must not send these changes again.
  sessionStorage.clear();
  location.reload();
});
status.start();

/** @param {import("./api.js").Status} answer */
function showLive(answer) {
  lastAnswer = new Date().toLocaleTimeString();
  const fault = answer.write_fault;
  if (!fault) showConnection("Live", "good");
  else showConnection("Postgres fault", "bad", `Orders and other changes can fail: ${fault}.`);
  main.classList.remove("stale");
  showInstance(answer);
  showDelivery(answer);
  showFeedHead(answer.feed_head);
  byId("rush").hidden = !answer.dev;
  byId("sign-out").hidden = answer.dev;
  byId("read-only").hidden = answer.role === "admin";
  document.body.classList.toggle("read-only", answer.role !== "admin");
  if (main.hidden) {
    [main.hidden, byId("sign-in").hidden] = [false, true];
    vitals.start();
    events.start();
    followPlace();
  }
}

/** @param {unknown} error */
function showFailure(error) {
  if (hasStatus(error, 401)) return askForKey(hasKey() ? UNKNOWN_KEY : "");
  if (hasStatus(error, 403)) return askForKey(WRONG_ROLE);
  const since = lastAnswer && ` The last update was at ${lastAnswer}.`;
  const state = hasStatus(error, 0) ? "Connection lost" : "Unavailable";
  showConnection(state, "bad", `${state}: ${messageOf(error)}.${since} Trying again.`);
  main.classList.add("stale");
}

/** @param {string} refusal */
function askForKey(refusal) {
  status.stop();
  // The key was withdrawn while in use. A reload clears what it showed, and ends up here again.
  if (!main.hidden) return location.reload();
  forgetKey();
  showConnection("Signed out", "muted");
  byId("sign-in").hidden = false;
  setText("sign-in-error", refusal);
  byId("key").focus();
}

/**
 * @param {string} state
 * @param {string} tone
 */
function showConnection(state, tone, outage = "") {
  setText("connection", state);
  byId("connection").className = `badge ${tone}`;
  setText("outage", outage);
}
