// Signing in, and the state of the connection.

import { forgetKey, get, hasKey, hasStatus, keepKey } from "./api.js";
import { byId, inputById, messageOf, on, setText } from "./dom.js";
import { events, showDelivery } from "./events.js";
import { Poll } from "./poll.js";
import "./rush.js";
import { closeSku } from "./sku.js";
import { stock } from "./stock.js";
import { showInstance, vitals } from "./vitals.js";

const main = byId("main");
const panels = [vitals, stock, events];
const status = new Poll(() => get("v1/status"), showLive, showFailure);
let lastAnswer = "";

on("sign-in", () => {
  const field = inputById("key");
  keepKey(field.value.trim());
  field.value = "";
  return status.start();
});
on("sign-out", () => {
  forgetKey();
  location.reload();
});
status.start();

/** @param {import("./api.js").Status} answer */
function showLive(answer) {
  lastAnswer = new Date().toLocaleTimeString();
  showConnection("Live", "good");
  showInstance(answer);
  showDelivery(answer);
  byId("rush").hidden = !answer.dev;
  byId("sign-out").hidden = answer.dev;
  if (main.hidden) {
    showPanels(true);
    panels.forEach((panel) => panel.start());
  }
}

/** @param {unknown} error */
function showFailure(error) {
  if (hasStatus(error, 401, 403)) return askForKey(hasKey() ? messageOf(error) : "");
  const since = lastAnswer && ` The last update was at ${lastAnswer}.`;
  const state = hasStatus(error, 0) ? "Connection lost" : "Unavailable";
  showConnection(state, "bad", `${state}: ${messageOf(error)}.${since} Trying again.`);
}

/** @param {string} refusal */
function askForKey(refusal) {
  [status, ...panels].forEach((poll) => poll.stop());
  forgetKey();
  closeSku();
  showConnection("Signed out", "muted");
  showPanels(false);
  byId("sign-out").hidden = true;
  setText("sign-in-error", refusal && `That key was refused: ${refusal}.`);
  byId("key").focus();
}

/** @param {boolean} isSignedIn */
function showPanels(isSignedIn) {
  main.hidden = !isSignedIn;
  byId("sign-in").hidden = isSignedIn;
}

/**
 * @param {string} state
 * @param {string} tone
 */
function showConnection(state, tone, outage = "") {
  setText("connection", state);
  byId("connection").className = `badge ${tone}`;
  setText("outage", outage);
  main.classList.toggle("stale", outage !== "");
}
