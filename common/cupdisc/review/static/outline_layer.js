// Draw the outlines, their points and their vertical extents over the photo, in the stage's pixels.

import {add, getBounds} from "./curves.js";
import {getElement} from "./review.js";

const SCALE_HANDLE_MARGIN_PX = 8;
const CALIPER_MARGINS_PX = {disc: 44, cup: 28};

function createShape(tag, className, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries({class: className, ...attributes})) shape.setAttribute(name, value);
  return shape;
}

const formatPath = points => `M${points.map(point => point.map(value => value.toFixed(1))).join("L")}`;
// A dark casing keeps a line visible on both the pale cup and the dark retina.
const createLine = (className, attributes) =>
  [createShape("path", "casing", attributes), createShape("path", className, attributes)];

/** Return the position on the stage of the handle that scales `outline`. */
export function getScaleHandle(view, outline) {
  const {right, bottom} = getBounds(outline.polygon);
  return add(view.toStage([right, bottom]), [1, 1], SCALE_HANDLE_MARGIN_PX);
}

/** Return a bracket beside the disc that spans the extent of an outline along the eye's vertical. */
function createCaliper(name, bounds, discBounds, isSideways) {
  const position = (isSideways ? discBounds.top : discBounds.left) - CALIPER_MARGINS_PX[name];
  const [start, stop] = isSideways ? [bounds.left, bounds.right] : [bounds.top, bounds.bottom];
  const corners = [[position + 7, start], [position, start], [position, stop], [position + 7, stop]];
  const points = isSideways ? corners.map(corner => corner.toReversed()) : corners;
  return createLine(`caliper ${name}`, {d: formatPath(points)});
}

export function drawOutlines(view, {outlines, selection, stroke, tool, isSideways}) {
  const lines = [], handles = [], polygons = {};
  for (const name of ["disc", "cup"].filter(name => view.image && outlines[name])) {
    polygons[name] = outlines[name].polygon.map(point => view.toStage(point));
    const d = `${formatPath(polygons[name])}Z`, bounds = getBounds(polygons[name]);
    if (name === "disc") getElement("disc-clip").firstElementChild.setAttribute("d", d);
    lines.push(...createLine(`curve ${name}`, name === "cup" ? {d, "clip-path": "url(#disc-clip)"} : {d}));
    if (tool !== "edit" || getBounds(polygons.disc).size < 60) continue; // points would cover so small a disc
    lines.push(...createCaliper(name, bounds, getBounds(polygons.disc), isSideways));
    const isSelected = selection.name === name;
    for (const [index, point] of outlines[name].points.entries()) {
      const [x, y] = view.toStage(point), radius = isSelected ? 5 : 3.5;
      const className = `point ${name}${isSelected && selection.index === index ? " selected" : ""}`;
      // The shapes differ too, for those who cannot tell the colours apart.
      const diamond = [[0, -1], [1, 0], [0, 1], [-1, 0]].map(corner => add([x, y], corner, 1.3 * radius));
      handles.push(name === "disc" ? createShape("circle", className, {cx: x, cy: y, r: radius})
        : createShape("path", className, {d: `${formatPath(diamond)}Z`}));
    }
    if (isSelected) {
      const [x, y] = getScaleHandle(view, outlines[name]);
      handles.push(createShape("use", `scale-handle ${name}`, {href: "#scale-icon", x, y}));
    }
  }
  if (stroke) lines.push(createShape("path", "stroke", {d: formatPath(stroke.map(point => view.toStage(point)))}));
  getElement("shapes").replaceChildren(...lines, ...handles);
}
