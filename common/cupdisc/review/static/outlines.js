// Edits of a pair of outlines, {disc, cup}, each null or {points, polygon, runs}. No function modifies its arguments.
// An outline has `runs` until it is edited, so that the one that was not touched is saved pixel for pixel as it was.

import {
  SAMPLES_PER_SEGMENT, add, containsPoint, createCircle, findNearest, getBounds, getCumulativeLengths, getDistance,
  interpolate, resamplePolygon, sampleCurve, subtract,
} from "./curves.js";
import {extractLargestComponent, intersectRegions, rasterizePolygon} from "./regions.js";

export const MIN_POINT_COUNT = 4;
const MIN_SIZE_PX = 3;
const CONTAINMENT_TOLERANCE_PX = 0.75; // the fitted curves of a cup that touches the disc may cross by this much
const SLIDE_ITERATION_COUNT = 12;
const PULL_SIGMA = 0.085; // of the perimeter
const DRAWN_POINT_COUNT = 8, TRACED_POINT_COUNT = 12;
const MIN_TRACE_RATIO = 2.2; // a stroke's length over the distance between its ends; π / 2 for half a circle

const createOutline = (points, runs = null) => ({points, runs, polygon: sampleCurve(points)});

export function parseOutlines({disc, cup}) {
  return {disc: disc && createOutline(disc.points, disc.runs), cup: cup && createOutline(cup.points, cup.runs)};
}

/** Return the runs of the disc and of the cup inside it, or null if either is empty. */
export function rasterizeOutlines(outlines, photoSize) {
  if (!outlines.disc || !outlines.cup) return null;
  const getRuns = outline => outline.runs ?? rasterizePolygon(outline.polygon, photoSize);
  const disc = extractLargestComponent(getRuns(outlines.disc));
  const cup = extractLargestComponent(intersectRegions(getRuns(outlines.cup), disc));
  return cup.length ? {disc, cup} : null;
}

/** Return the vector from `point` to the disc's boundary, or null if `point` is inside the disc. */
function getOverhang(disc, point) {
  if (containsPoint(disc.polygon, point)) return null;
  const nearest = findNearest(disc.polygon, point);
  return nearest.distance > CONTAINMENT_TOLERANCE_PX ? subtract(nearest.point, point) : null;
}

/** Return `cup` with its points inside `disc`. With `isRigid`, it slides along the boundary before it is deformed. */
function constrainCup(disc, cup, isRigid) {
  let points = cup.points;
  for (let iteration = 0; isRigid && iteration < SLIDE_ITERATION_COUNT; iteration++) {
    const overhangs = points.map(point => getOverhang(disc, point)).filter(Boolean);
    if (!overhangs.length) break;
    const [largest] = overhangs.sort((a, b) => Math.hypot(...b) - Math.hypot(...a));
    points = points.map(point => add(point, largest));
  }
  const overhangs = points.map(point => getOverhang(disc, point));
  if (points === cup.points && !overhangs.some(Boolean)) return cup;
  return createOutline(points.map((point, index) => add(point, overhangs[index] ?? [0, 0])));
}

function replacePoints(outlines, name, points, isRigid = false) {
  const {disc, cup} = {...outlines, [name]: createOutline(points)};
  return {disc, cup: cup && constrainCup(disc, cup, isRigid)};
}

export function movePoint(outlines, name, index, offset) {
  const {points} = outlines[name];
  return replacePoints(outlines, name, points.with(index, add(points[index], offset)));
}

/** Move the curve at the vertex `vertexIndex` of its polygon by `offset`, and its neighbourhood by less. */
export function pullCurve(outlines, name, vertexIndex, offset) {
  const {points, polygon} = outlines[name];
  const lengths = getCumulativeLengths([...polygon, polygon[0]]), perimeter = lengths.at(-1);
  const weights = points.map((_, index) => {
    const fraction = Math.abs(lengths[index * SAMPLES_PER_SEGMENT] - lengths[vertexIndex]) / perimeter;
    return Math.exp(-0.5 * (Math.min(fraction, 1 - fraction) / PULL_SIGMA) ** 2);
  });
  const gain = 1 / Math.max(...weights);
  return replacePoints(outlines, name, points.map((point, index) => add(point, offset, gain * weights[index])));
}

export function moveOutline(outlines, name, offset) {
  return replacePoints(outlines, name, outlines[name].points.map(point => add(point, offset)), true);
}

export function scaleOutline(outlines, name, factor) {
  const {points, polygon} = outlines[name], {centre, size} = getBounds(polygon);
  const boundedFactor = Math.max(factor, MIN_SIZE_PX / size);
  return replacePoints(outlines, name, points.map(point => interpolate(centre, point, boundedFactor)));
}

/** Insert a point at the vertex `vertexIndex` of the outline's polygon. */
export function insertPoint(outlines, name, vertexIndex) {
  const {points, polygon} = outlines[name], index = Math.floor(vertexIndex / SAMPLES_PER_SEGMENT) + 1;
  return replacePoints(outlines, name, points.toSpliced(index, 0, polygon[vertexIndex]));
}

export function removePoint(outlines, name, index) {
  return replacePoints(outlines, name, outlines[name].points.toSpliced(index, 1));
}

/** Replace an outline by `stroke`: a loop is traced, and any other stroke is the diameter of a circle. */
export function drawOutline(outlines, name, stroke) {
  const [start, end] = [stroke[0], stroke.at(-1)], diameter = getDistance(start, end);
  const points = getCumulativeLengths(stroke).at(-1) > MIN_TRACE_RATIO * diameter
    ? resamplePolygon(stroke, TRACED_POINT_COUNT)
    : createCircle(interpolate(start, end, 0.5), Math.max(diameter, MIN_SIZE_PX) / 2, DRAWN_POINT_COUNT);
  if (name === "cup") return replacePoints(outlines, name, points, true);
  // A disc drawn elsewhere leaves the old cup behind.
  const keepsCup = outlines.cup && containsPoint(sampleCurve(points), getBounds(outlines.cup.polygon).centre);
  return replacePoints({cup: keepsCup ? outlines.cup : null}, name, points);
}
