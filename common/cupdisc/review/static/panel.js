// Show the current photo's name, status, ratios and position around the stage.

import {createStatusBadge, formatNumber, formatPosition, getElement} from "./review.js";

const MAIN_LABELS = {accept: "Accept", correct: "Save correction", note: "Save note", next: "Next"};
const TOOL_HINTS = {
  edit: "Drag a point or the line. Drag inside to move it, or the corner to resize it.",
  find: "Click the optic disc, and the model will outline it.",
  disc: "Drag across the disc from edge to edge, or trace around it.",
  cup: "Drag across the cup from edge to edge, or trace around it.",
};

function setText(id, text) {
  // Rewriting equal text would make a screen reader repeat it, and would clear the user's selection.
  if (getElement(id).textContent !== (text || "")) getElement(id).textContent = text || "";
}

export function renderPanel(queue, catalog) {
  const {photo, editor, state, loadError} = queue, ratios = editor.getRatios();
  setText("position", formatPosition(queue.index, queue.photos.length));
  Object.assign(getElement("progress"), {max: queue.photos.length, value: queue.index + 1});
  setText("remaining", `${formatNumber(catalog.doubtfulCount)} doubtful left`);
  setText("photo-name", photo.file);
  getElement("photo-name").title = photo.file;
  getElement("photo-status").replaceChildren(createStatusBadge(photo.status));
  getElement("unsaved").hidden = !queue.hasUnsavedChanges;
  setText("reason", photo.status !== "corrected" && photo.reason);
  setText("decided-at", photo.reviewedAt && `Decided ${new Date(photo.reviewedAt).toLocaleString([], {
    dateStyle: "medium", timeStyle: "short"})}`);
  getElement("decision").hidden = !photo.reviewedAt && !state?.canUndo;

  // Rounded to the table's four decimals first, so that the last digit agrees with the saved ratio's.
  setText("vcdr", ratios ? Number(ratios.vcdr.toFixed(4)).toFixed(3) : "–");
  for (const name of ["hcdr", "area"]) setText(name, ratios?.[name].toFixed(2) ?? "–");
  const interval = photo.low === null ? "" : ` (90%: ${photo.low.toFixed(2)}–${photo.high.toFixed(2)})`;
  setText("model-vcdr", photo.modelVcdr !== null && `Model: ${photo.modelVcdr.toFixed(3)}${interval}`);
  getElement("sideways").hidden = !editor.isSideways;

  const isIncomplete = state && editor.outlines.cup && !ratios;
  setText("main-label", MAIN_LABELS[queue.getMainAction() ?? (editor.isEdited ? "correct" : "accept")]);
  setText("hint", editor.view.image && (editor.isHidden ? "The outlines are hidden."
    : isIncomplete ? "The cup must be inside the photo." : TOOL_HINTS[editor.tool]));
  getElement("hint").classList.toggle("prompt", editor.tool !== "edit" || editor.isHidden);
  setText("placeholder", !editor.view.image && (loadError ? `The photo cannot be shown: ${loadError}.` : "Loading…"));
  getElement("placeholder").className = loadError ? "" : "loading";
  getElement("note").readOnly = !state || queue.isBusy;
  getElement("editor").ariaBusy = String(queue.isBusy || !state && !loadError);
}
