// One pass through a list of photos: navigation, prefetching and decisions.

import {imageCache, requestJson, stateCache} from "./api.js";
import {askExclusionReason, askQuestion, showMessage} from "./dialogs.js";
import {OutlineEditor} from "./outline_editor.js";
import {parseOutlines} from "./outlines.js";
import {createElement, formatPhotoCount, getElement, parseRow, setHashParameters} from "./review.js";

const PREFETCH_OFFSETS = [1, 2, -1];
const PREFETCH_DELAY_MS = 60; // leaves the processor to painting the current photo
const DECIDED_STATUSES = ["accepted", "corrected", "excluded"];

export class ReviewQueue {
  editor;
  photos = []; // fixed while the editor is open, so that a decided photo keeps its position
  index = 0;
  state = null; // the server's state of the current photo; null while it loads
  photo = null; // its parsed row
  loadError = null;
  #catalog;
  #callbacks;
  #loadCount = 0;
  #generation = null;
  #noteInput = getElement("note");

  /** `callbacks` has onChange() and onClose(photo). */
  constructor(catalog, callbacks) {
    this.#catalog = catalog;
    this.#callbacks = callbacks;
    this.editor = new OutlineEditor(callbacks.onChange);
    this.#noteInput.oninput = callbacks.onChange;
  }

  get isOpen() { return this.photos.length > 0; }
  get isBusy() { return this.editor.isLocked; }
  get hasUnsavedChanges() { return Boolean(this.state) && (this.editor.isEdited || this.#isNoteEdited); }
  get #isNoteEdited() { return this.#noteInput.value.trim() !== (this.photo.note ?? ""); }

  /** Return what the main button does: "correct", "accept", "note" or "next"; null if the outlines are incomplete. */
  getMainAction() {
    if (!this.state) return null;
    if (this.editor.isEdited) return this.editor.getRegions() ? "correct" : null;
    if (DECIDED_STATUSES.includes(this.photo.status)) return this.#isNoteEdited ? "note" : "next";
    return this.editor.getRegions() ? "accept" : null;
  }

  open(photos, index) {
    this.photos = photos;
    showMessage("");
    return this.#showPhoto(index);
  }

  async close() {
    if (!await this.#confirmLeaving()) return;
    const photo = this.photos[this.index];
    this.#loadCount++;
    this.photos = [];
    this.state = null;
    this.editor.load(null, null);
    setHashParameters([["photo", ""]]);
    this.#callbacks.onClose(photo);
  }

  async goTo(index) {
    if (!this.photos[index]) return false;
    if (!this.hasUnsavedChanges) showMessage("");
    if (!await this.#confirmLeaving()) return false;
    await this.#showPhoto(index);
    return this.index === index;
  }

  /** Load the current photo again if that has failed, as it does while `cupdisc segment` runs. */
  retryLoading() {
    if (this.loadError && !this.state) this.#showPhoto(this.index);
  }

  submit() { return this.#decideAndAdvance(() => this.#saveMainAction()); }

  async exclude() {
    const reason = await askExclusionReason();
    if (reason) await this.#decideAndAdvance(() => this.#saveDecision({action: "exclude", reason}));
  }

  async setEye(eye) {
    if (await this.#saveDecision({action: "set_eye", eye})) {
      showMessage(eye ? `Saved: ${eye} eye.` : "Saved: the eye is detected automatically.", "saved");
      this.editor.rebase(this.state);
    }
  }

  async undoDecision() {
    if (await this.#saveDecision({action: "undo"})) {
      showMessage(`Undone: ${this.photo.file} is now “${this.photo.status}”.`, "saved");
      this.#noteInput.value = this.photo.note ?? "";
      this.editor.rebase(this.state);
    }
  }

  async findDisc([x, y]) {
    showMessage("Finding the disc…");
    try {
      const outlines = await this.#postExclusively("segmentation", {x, y});
      if (!outlines.disc) return showMessage("The model finds no disc there. Click again, or use Draw disc.", "error");
      this.editor.isSideways = outlines.isSideways;
      this.editor.commit(parseOutlines(outlines));
      this.editor.view.zoomToBounds(this.editor.discBounds);
      showMessage("Check the new outlines, then save them.");
    } catch (error) {
      showMessage(`The disc was not found: ${error.message}.`, "error");
    }
  }

  async #showPhoto(index) {
    const loadNumber = ++this.#loadCount, photo = this.photos[index];
    Object.assign(this, {index, photo, state: null, loadError: null});
    this.#noteInput.value = photo.note ?? "";
    this.editor.load(null, null);
    setHashParameters([["photo", String(photo.id)]]);
    const neighbourIds = PREFETCH_OFFSETS.map(offset => this.photos[index + offset]?.id).filter(id => id !== undefined);
    const isCacheCurrent = this.#generation === this.#catalog.generation; // a rerun may have read replaced photos
    this.#generation = this.#catalog.generation;
    for (const cache of [stateCache, imageCache]) cache.retain(isCacheCurrent ? [photo.id, ...neighbourIds] : []);
    const loadPhoto = id => Promise.allSettled([stateCache.get(id), imageCache.get(id)]);

    const [state, image] = await loadPhoto(photo.id);
    if (loadNumber !== this.#loadCount) return;
    this.loadError = (state.reason ?? image.reason)?.message;
    if (state.value) this.#setState(state.value);
    this.#noteInput.value = this.photo.note ?? "";
    this.editor.load(this.state, this.state && image.value || null);
    setTimeout(async () => { // one at a time, so that the next photo is ready first
      for (const id of neighbourIds) if (loadNumber === this.#loadCount) await loadPhoto(id);
    }, PREFETCH_DELAY_MS);
  }

  #setState(state) {
    this.state = state;
    this.photo = parseRow(state.row);
  }

  /** Return whether the current photo may be left, after asking what to do with unsaved changes. */
  async #confirmLeaving() {
    if (!this.hasUnsavedChanges) return true;
    const action = this.getMainAction();
    const choice = await askQuestion("This photo has unsaved changes", this.photo.file, {
      ...action && {save: action === "accept" ? "Accept with the note" : "Save"},
      stay: "Keep editing",
      discard: "Discard",
    });
    if (choice !== "save" || !await this.#saveMainAction()) return choice === "discard";
    this.#showSavedMessage();
    return true;
  }

  async #saveMainAction() {
    const action = this.getMainAction();
    if (action === "next") return true;
    if (action === "correct") {
      return this.#saveDecision({action, ...this.editor.getRegions(), rotation_deg: this.editor.isSideways ? 90 : 0});
    }
    const isExcluded = this.photo.status === "excluded";
    return this.#saveDecision(isExcluded ? {action: "exclude", reason: this.photo.reason} : {action: "accept"});
  }

  async #decideAndAdvance(saveDecision) {
    const {index, state} = this, hadDoubtful = this.#catalog.doubtfulCount > 0;
    if (!await saveDecision()) return;
    if (this.state !== state) this.#showSavedMessage();
    const isLast = index === this.photos.length - 1, {doubtfulCount} = this.#catalog;
    await this.#showPhoto(isLast ? index : index + 1);
    if (!isLast && !(hadDoubtful && !doubtfulCount)) return;
    const title = isLast ? "That was the last photo of this list" : "No doubtful photo is left";
    const text = "Your decisions are saved."
      + (doubtfulCount ? ` Still doubtful: ${formatPhotoCount(doubtfulCount)}.` : "");
    const choices = {list: "Back to the list", stay: isLast ? "Stay here" : "Review the other photos"};
    if (await askQuestion(title, text, choices) === "list") await this.close();
  }

  #showSavedMessage() {
    const {index, photo: {file, status, vcdr}} = this;
    const onclick = async () => {
      getElement("stage").focus(); // the button is about to disappear
      if (!this.isBusy && await this.goTo(index) && this.state) await this.undoDecision();
    };
    const ratio = vcdr === null ? "" : `, vCDR ${vcdr.toFixed(3)}`;
    showMessage(`Saved: ${file} is ${status}${ratio}.`, "saved", createElement("button", {onclick}, "Undo"));
  }

  /** Send `decision` with the note, and return whether it is on disk. After a failure, the edits stay on the page. */
  async #saveDecision(decision) {
    showMessage("Saving…");
    const note = this.#noteInput.value.trim();
    try {
      this.#setState(await this.#postExclusively("decisions", {...decision, note, version: this.state.version}));
      this.#catalog.updatePhoto(this.state.row);
      return true;
    } catch (error) {
      let cause = error.message;
      if (error.state) {
        if (!this.#isNoteEdited) this.#noteInput.value = parseRow(error.state.row).note ?? "";
        this.#setState(error.state);
        this.#catalog.updatePhoto(error.state.row);
        this.editor.rebase(error.state);
        cause = `another tab or a rerun has changed it, and it is now “${this.photo.status}”. Check it again`;
      }
      showMessage(`Not saved: ${this.photo.file}: ${cause}.`, "error");
      return false;
    }
  }

  /** POST to an endpoint of the current photo, with edits and navigation locked until the server answers. */
  async #postExclusively(endpoint, body) {
    this.editor.isLocked = true;
    this.#callbacks.onChange();
    try {
      return await requestJson(`photos/${this.photo.id}/${endpoint}`, body);
    } finally {
      this.editor.isLocked = false;
      this.#callbacks.onChange();
    }
  }
}
