import { byId, on, typed } from "./dom.js";
import { go, placeOf, watch } from "./place.js";

/**
 * Keeps the dialog `id` open while the place has a value of that name.
 * @param {string} id
 * @param {(value: string) => void} [show] Gets an empty value when the dialog closes.
 */
export function watchDialog(id, show) {
  const dialog = typed(id, HTMLDialogElement);
  const leave = () => go({ [id]: "" });
  on(`${id}-close`, leave);
  dialog.addEventListener("close", () => !dialog.open && placeOf(id) && leave());
  watch([id], (value) => {
    if (dialog.matches(".read-only .write")) return;
    if (!value) dialog.close();
    else if (!dialog.open) dialog.showModal();
    // Nothing outside an open dialog can be pressed, so the list of changes moves into it.
    (document.querySelector("dialog[open]") ?? document.body).append(byId("changes"));
    show?.(value);
  });
}
