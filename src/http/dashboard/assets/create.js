// The dialog that creates a SKU.

import { randomId } from "./api.js";
import { submit } from "./changes.js";
import { watchDialog } from "./dialog.js";
import { enable, formById, on } from "./dom.js";
import { go, placeOf } from "./place.js";

const form = formById("create-form");

watchDialog("create");
on("open-create", () => go({ create: "sku" }));
on("create-form", async () => {
  const filled = [...form.querySelectorAll("input")].filter((input) => input.value.trim());
  const body = Object.fromEntries(filled.map((input) => [input.name, valueOf(input)]));
  const sku = String(body.sku ?? "");
  const label = `Create ${sku}`;
  enable("create-send", false);
  const state = await submit({ id: label, label, request: ["POST", "v1/stock", body, randomId()] });
  enable("create-send", true);
  if (state !== "done") return;
  form.reset();
  if (placeOf("create")) go({ create: "", search: sku, state: "", pages: "" }, "replaceState");
});

/** @param {HTMLInputElement} input */
function valueOf(input) {
  if (input.type === "checkbox") return input.checked;
  return input.type === "number" ? input.valueAsNumber : input.value.trim();
}
