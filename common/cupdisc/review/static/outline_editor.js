// The outlines being edited, with their history, the selection and the active tool.

import {SAMPLES_PER_SEGMENT, add, getBounds} from "./curves.js";
import {drawOutlines} from "./outline_layer.js";
import * as edits from "./outlines.js";
import {PhotoView} from "./photo_view.js";
import {computeRatios} from "./regions.js";

const NO_OUTLINES = {disc: null, cup: null};

export class OutlineEditor {
  view = new PhotoView(() => this.#draw());
  outlines = NO_OUTLINES; // during a drag, these are not yet in the history
  modelOutlines = NO_OUTLINES;
  selection = {name: "cup", index: null};
  tool = "edit"; // or "find", "disc" (draws it) or "cup"
  stroke = null;
  isSideways = false;
  isHidden = false;
  isLocked = false; // while the server works on the outlines
  #savedOutlines = NO_OUTLINES;
  #savedIsSideways = false;
  #history = [NO_OUTLINES];
  #historyIndex = 0;
  #onChange;

  constructor(onChange) { this.#onChange = onChange; }

  get isEdited() { return this.outlines !== this.#savedOutlines || this.isSideways !== this.#savedIsSideways; }
  get isEditable() { return Boolean(this.view.image) && !this.isLocked; }
  get canUndo() { return this.#historyIndex > 0; }
  get canRedo() { return this.#historyIndex < this.#history.length - 1; }
  get canReset() { return this.outlines !== this.modelOutlines || this.isSideways !== this.#savedIsSideways; }
  get selectedOutline() { return this.outlines[this.selection.name]; }
  get discBounds() { return this.outlines.disc && getBounds(this.outlines.disc.polygon); }

  /** Show a photo's `state` from the server on the ImageBitmap `image`. Either may be null. */
  load(state, image) {
    this.isHidden = false;
    this.#setSavedState(state);
    this.view.setImage(image, this.discBounds);
    this.#onChange();
  }

  /** Replace the saved outlines by those of `state`. Unsaved ones stay on top of them, and Undo reveals them. */
  rebase(state) {
    const {isEdited, outlines, isSideways} = this;
    this.#setSavedState(state);
    if (isEdited) this.isSideways = isSideways;
    this.commit(isEdited ? outlines : this.outlines);
  }

  getRegions() { return this.view.image && edits.rasterizeOutlines(this.outlines, this.view.photoSize); }

  getRatios() {
    const regions = this.getRegions();
    return regions && computeRatios(regions.disc, regions.cup, this.isSideways);
  }

  /** Show `outlines` without adding them to the history; by default, those that were last committed. */
  preview(outlines = this.#history[this.#historyIndex], stroke = null) {
    this.#update({outlines, stroke});
  }

  commit(outlines = this.outlines) {
    if (outlines !== this.#history[this.#historyIndex]) this.#history.splice(++this.#historyIndex, Infinity, outlines);
    this.stepHistory(0);
  }

  /** Return to the model's outlines, and to the saved orientation. */
  reset() {
    this.isSideways = this.#savedIsSideways;
    this.commit(this.modelOutlines);
  }

  stepHistory(step) {
    this.#historyIndex += step;
    const outlines = this.#history[this.#historyIndex], {name, index} = this.selection;
    const selection = index === null || outlines[name]?.points[index] ? this.selection : {name, index: null};
    this.#update({outlines, selection, stroke: null, tool: getDefaultTool(outlines), isHidden: false});
  }

  select(name, index = null) { this.#update({selection: {name, index}, tool: getDefaultTool(this.outlines)}); }
  toggleSideways() { this.#update({isSideways: !this.isSideways}); }
  toggleVisibility() { this.#update({isHidden: !this.isHidden}); }

  toggleTool(tool) {
    this.#update({tool: this.tool === tool ? getDefaultTool(this.outlines) : tool, isHidden: false});
    if (tool === "find") this.view.zoomToBounds(this.tool === "find" ? null : this.discBounds);
  }

  stepSelectedPoint(step) {
    const {name, index} = this.selection, count = this.selectedOutline.points.length;
    this.select(name, index === null ? 0 : (index + step + count) % count);
  }

  /** Move the selected point, or else the selected outline, by `stageOffset`. */
  moveSelection(stageOffset) {
    const {name, index} = this.selection, offset = add([0, 0], stageOffset, 1 / this.view.scale);
    this.commit(index === null ? edits.moveOutline(this.outlines, name, offset)
      : edits.movePoint(this.outlines, name, index, offset));
  }

  scaleSelection(factor) { this.commit(edits.scaleOutline(this.outlines, this.selection.name, factor)); }

  /** Insert a point at `vertexIndex` of the selected outline's polygon; by default, after the selected point. */
  insertPoint(vertexIndex = ((this.selection.index ?? 0) + 0.5) * SAMPLES_PER_SEGMENT) {
    this.commit(edits.insertPoint(this.outlines, this.selection.name, vertexIndex));
    this.select(this.selection.name, Math.floor(vertexIndex / SAMPLES_PER_SEGMENT) + 1);
  }

  get canRemovePoint() {
    return this.selection.index !== null && this.selectedOutline?.points.length > edits.MIN_POINT_COUNT;
  }

  removePoint() {
    const {name, index} = this.selection;
    this.commit(edits.removePoint(this.outlines, name, index));
    this.select(name);
  }

  /** Draw the active tool's outline as a circle at the centre of the view, for those who use no pointer. */
  drawDefaultCircle() {
    const name = this.tool, {view} = this;
    const {centre, size} = name === "cup" ? this.discBounds
      : {centre: view.centre, size: 0.8 * Math.min(...view.stageSize) / view.scale};
    this.commit(edits.drawOutline(this.outlines, name, [-0.25, 0.25].map(factor => add(centre, [0, size], factor))));
    this.select(name);
  }

  #setSavedState(state) {
    this.outlines = this.#savedOutlines = state ? edits.parseOutlines(state.outlines) : NO_OUTLINES;
    this.modelOutlines = state?.modelOutlines ? edits.parseOutlines(state.modelOutlines) : this.outlines;
    this.#history = [this.outlines];
    this.#historyIndex = 0;
    this.isSideways = this.#savedIsSideways = Boolean(state?.isSideways);
    this.selection = {name: "cup", index: null};
    this.tool = getDefaultTool(this.outlines);
  }

  #update(properties) {
    Object.assign(this, properties);
    this.#draw();
    this.#onChange();
  }

  #draw() { drawOutlines(this.view, this.isHidden ? {outlines: NO_OUTLINES} : this); }
}

function getDefaultTool({disc, cup}) {
  return !disc ? "find" : !cup ? "cup" : "edit";
}
