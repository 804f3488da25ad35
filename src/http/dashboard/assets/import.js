// The dialog that imports a CSV file. Only what was previewed can be imported.

import { ApiError, importStock } from "./api.js";
import { track } from "./changes.js";
import { watchDialog } from "./dialog.js";
import { byId, count, enable, inputById, make, messageOf, on, selectById, setText } from "./dom.js";
import { go } from "./place.js";

/**
 * @import { Query, RowNote } from "./api.js"
 * @typedef {{dry_run: boolean, created: number, updated: number, unchanged: number,
 *   choices: number, read_as: {heading: string, column: string}[], ignored_columns: string[],
 *   skipped: RowNote[], short: RowNote[]}} Report
 */

const NOTES_MAX = 100;

/** @type {{name: string, file: Blob, query: Query} | null} */
let previewed = null;
/** Tells a preview from those of an earlier file or other options. */
let turn = 0;

watchDialog("import");
on("open-import", () => go({ import: "csv" }));
on("import-form", preview);
on("import-send", apply);
byId("import-form").addEventListener("input", () => startOver(""));

/** @param {string} message */
function startOver(message) {
  previewed = null;
  enable("import-send", false);
  show(message, "muted", []);
  return (turn += 1);
}

async function preview() {
  const chosen = inputById("import-file").files?.[0];
  if (!chosen) return;
  const [own, query] = [startOver("Checking the file…"), options()];
  const type = `text/csv; charset=${selectById("import-charset").value}`;
  // The browser refuses to read a file that has changed since it was chosen.
  const bytes = await chosen.arrayBuffer().catch(() => null);
  if (!bytes) return startOver("The file has changed or cannot be read. Choose it again.");
  const file = new Blob([bytes], { type });
  try {
    const report = await importStock(file, { ...query, dry_run: true });
    if (own !== turn) return;
    previewed = { name: chosen.name, file, query };
    enable("import-send", true);
    showReport(report);
  } catch (error) {
    if (own === turn) showRefusal(error);
  }
}

async function apply() {
  if (!previewed) return;
  const { name, file, query } = previewed;
  const [own, label] = [startOver(""), `Import ${name}`];
  enable("import-preview", false);
  await track({ id: label, label }, async () => {
    try {
      const report = await importStock(file, query);
      if (own === turn) showReport(report);
    } catch (error) {
      if (own === turn) showRefusal(error);
      throw error;
    }
  });
  enable("import-preview", true);
}

/** @returns {Query} */
function options() {
  const countedAt = inputById("import-counted").value;
  return {
    skip_bad_rows: inputById("import-skip").checked,
    ignore_unknown: inputById("import-ignore").checked,
    counted_at: countedAt && new Date(countedAt).toISOString(),
    column: ["sku", "on_hand"].map((column) => {
      const heading = inputById(`import-${column}`).value.trim();
      return heading && `${column}:${heading}`;
    }),
  };
}

/** @param {Report} report */
function showReport(report) {
  const { dry_run, read_as, ignored_columns, choices, skipped, short } = report;
  const [created, updated] = dry_run ? ["to create", "to update"] : ["created", "updated"];
  const summary =
    `${dry_run ? "Preview" : "Imported"}: ${count(report.created)} ${created}, ` +
    `${count(report.updated)} ${updated}, ${count(report.unchanged)} unchanged, ` +
    `${count(skipped.length)} skipped.`;
  const notes = read_as.map(({ heading, column }) => `“${heading}” is read as ${column}.`);
  if (ignored_columns.length) notes.push(`Ignored columns: ${ignored_columns.join(", ")}.`);
  if (choices) notes.push(`Choices with new members: ${count(choices)}.`);
  const rows = [...short, ...skipped];
  show(summary, rows.length ? "warn" : "good", [...notes, ...rows.map(rowNote)]);
}

/** @param {unknown} error */
function showRefusal(error) {
  const rows = error instanceof ApiError ? error.rows : [];
  const advice = "Nothing was imported. Correct these rows, or choose to skip bad rows.";
  show(rows.length ? advice : `Failed: ${messageOf(error)}.`, "error", rows.map(rowNote));
}

/** @param {RowNote} note */
const rowNote = ({ row, column, detail }) => `Row ${row}, ${column}: ${detail}`;

/**
 * @param {string} summary
 * @param {string} tone
 * @param {string[]} notes
 */
function show(summary, tone, notes) {
  setText("import-result", summary);
  byId("import-result").className = tone;
  const shown = notes.slice(0, NOTES_MAX);
  if (notes.length > NOTES_MAX) shown.push(`And ${count(notes.length - NOTES_MAX)} more.`);
  byId("import-notes").replaceChildren(...shown.map((note) => make("li", "", note)));
}
