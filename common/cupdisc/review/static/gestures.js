// Turn mouse, pen and touch input on the stage into edits, zooming and panning.

import {containsPoint, findNearest, getBounds, getDistance, interpolate, subtract} from "./curves.js";
import {getScaleHandle} from "./outline_layer.js";
import {drawOutline, moveOutline, movePoint, pullCurve, scaleOutline} from "./outlines.js";
import {getElement} from "./review.js";

// In the stage's pixels.
const MOUSE_TOLERANCES = {handle: 11, curve: 8, drag: 2}, TOUCH_TOLERANCES = {handle: 22, curve: 16, drag: 6};
const CURSORS = {point: "pointer", curve: "pointer", scale: "nwse-resize", interior: "move", background: "grab"};
const getTolerances = event => event.pointerType === "touch" ? TOUCH_TOLERANCES : MOUSE_TOLERANCES;

/** Return what is at `stagePoint`: its `kind`, the outline's `name`, and the `index` of a point or polygon vertex. */
function findTarget(editor, stagePoint, tolerances) {
  const {view, outlines, selection} = editor, point = view.toPhoto(stagePoint);
  if (!editor.isEditable || editor.isHidden) return {kind: "background"};
  if (editor.tool !== "edit") return {kind: editor.tool === "find" ? "find" : "draw", name: editor.tool};
  // Of two equally near targets, that of the selected outline comes first.
  const names = selection.name === "disc" ? ["disc", "cup"] : ["cup", "disc"];
  const findClosest = (targets, tolerance) => targets.filter(target => target.distance * view.scale <= tolerance)
    .sort((a, b) => Math.round(a.distance * view.scale / 3) - Math.round(b.distance * view.scale / 3))[0];
  const handles = names.flatMap(name => outlines[name].points.map((handle, index) =>
    ({kind: "point", name, index, distance: getDistance(handle, point)})));
  const scaleHandle = view.toPhoto(getScaleHandle(view, editor.selectedOutline));
  handles.push({kind: "scale", name: selection.name, distance: getDistance(scaleHandle, point)});
  const curves = names.map(name => ({kind: "curve", name, ...findNearest(outlines[name].polygon, point)}));
  const name = ["cup", "disc"].find(name => containsPoint(outlines[name].polygon, point));
  return findClosest(handles, tolerances.handle) ?? findClosest(curves, tolerances.curve)
    ?? {kind: name ? "interior" : "background", name};
}

/** Return the outlines after `drag`. They derive from those at its start, so a cup that was squeezed springs back. */
function applyDrag({target: {kind, name, index}, outlines, stroke}) {
  const [start, end] = [stroke[0], stroke.at(-1)], offset = subtract(end, start);
  if (kind === "point") return movePoint(outlines, name, index, offset);
  if (kind === "curve") return pullCurve(outlines, name, index, offset);
  if (kind === "interior") return moveOutline(outlines, name, offset);
  if (kind === "draw") return drawOutline(outlines, name, stroke);
  const {centre} = getBounds(outlines[name].polygon);
  return scaleOutline(outlines, name, getDistance(end, centre) / getDistance(start, centre));
}

/** Handle the stage's pointers. `onFind(point)` is called for a click with the tool that finds the disc. */
export function attachGestures(editor, onFind) {
  const stage = getElement("stage"), {view} = editor, pointers = new Map();
  let drag = null;

  function getStagePoint(event) {
    const {left, top} = stage.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  function cancelDrag() {
    if (drag) editor.preview();
    drag = null;
  }

  stage.onpointerdown = event => {
    if (!view.image || event.button === 2 || event.target.closest("button")) return;
    const stagePoint = getStagePoint(event);
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, stagePoint);
    cancelDrag(); // a second finger starts a pinch
    if (pointers.size > 1) return;
    const target = event.button ? {kind: "background"} : findTarget(editor, stagePoint, getTolerances(event));
    const pointIndex = target.kind === "point" ? target.index : null;
    if (editor.tool === "edit" && target.name) editor.select(target.name, pointIndex);
    drag = {target, stagePoint, outlines: editor.outlines, stroke: [view.toPhoto(stagePoint)], image: view.image};
  };

  stage.onpointermove = event => {
    if (!view.image) return;
    const stagePoint = getStagePoint(event), previous = pointers.get(event.pointerId);
    if (!previous) {
      stage.style.cursor = CURSORS[findTarget(editor, stagePoint, MOUSE_TOLERANCES).kind] ?? "crosshair";
      return;
    }
    pointers.set(event.pointerId, stagePoint);
    if (pointers.size > 1) {
      const [, other] = [...pointers].find(([id]) => id !== event.pointerId);
      const [before, after] = [previous, stagePoint].map(point => interpolate(point, other, 0.5));
      const factor = Math.max(getDistance(stagePoint, other), 1) / Math.max(getDistance(previous, other), 1);
      return view.zoom(factor, view.toPhoto(before), subtract(after, before));
    }
    // A key may have saved the photo or opened another since the drag began.
    if (drag && (drag.image !== view.image || editor.isLocked)) drag = null;
    if (drag && !(drag.hasMoved ||= getDistance(stagePoint, drag.stagePoint) > getTolerances(event).drag)) return;
    if (!drag || ["background", "find"].includes(drag.target.kind)) return view.pan(subtract(stagePoint, previous));
    drag.stroke.push(view.toPhoto(stagePoint));
    editor.preview(applyDrag(drag), drag.target.kind === "draw" ? drag.stroke : null);
  };

  stage.onpointerup = event => {
    pointers.delete(event.pointerId);
    if (drag?.image === view.image) {
      const {kind, name} = drag.target;
      if (kind === "find" && !drag.hasMoved) onFind(drag.stroke[0]);
      if (drag.stroke.length > 1) editor.commit();
      if (kind === "draw" && drag.hasMoved) editor.select(name);
      if (kind === "draw" && drag.hasMoved && !editor.outlines.cup) view.zoomToBounds(editor.discBounds);
    }
    drag = null;
  };

  stage.onpointercancel = event => {
    pointers.delete(event.pointerId);
    cancelDrag();
  };

  stage.ondblclick = event => {
    if (!view.image || event.target.closest("button")) return;
    const {kind, index} = findTarget(editor, getStagePoint(event), MOUSE_TOLERANCES);
    if (kind === "curve") editor.insertPoint(index);
    if (kind === "point" && editor.canRemovePoint) editor.removePoint();
  };

  stage.addEventListener("wheel", event => {
    event.preventDefault();
    const rate = event.ctrlKey ? 0.01 : 0.002; // a pinch on a touchpad arrives as small steps with Ctrl
    const exponent = Math.min(Math.max(-event.deltaY * rate, -0.25), 0.25);
    if (view.image) view.zoom(Math.exp(exponent), view.toPhoto(getStagePoint(event)));
  }, {passive: false});
}
