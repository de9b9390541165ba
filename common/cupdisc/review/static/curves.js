// Smooth closed curves and polygons. A point is [x, y] in continuous pixel coordinates of the photo.

export const SAMPLES_PER_SEGMENT = 24;
const SOLVER_ITERATION_COUNT = 24;

export const add = (a, b, factor = 1) => [a[0] + factor * b[0], a[1] + factor * b[1]];
export const subtract = (a, b) => add(a, b, -1);
export const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const interpolate = (a, b, fraction) => add(a, subtract(b, a), fraction);

/** Return a polygon along the periodic cubic spline through `points`, parametrised by chord length as in curves.py. */
export function sampleCurve(points) {
  const count = points.length, getNext = index => (index + 1) % count;
  const chords = points.map((point, index) => Math.max(getDistance(point, points[getNext(index)]), 1e-3));
  const [xs, ys] = [0, 1].map(axis => {
    const values = points.map(point => point[axis]);
    const slopes = values.map((value, index) => (values[getNext(index)] - value) / chords[index]);
    // The cyclic system of second derivatives is diagonally dominant, so Gauss-Seidel iteration converges quickly.
    const curvatures = values.map(() => 0);
    for (let iteration = 0; iteration < SOLVER_ITERATION_COUNT; iteration++) {
      for (let index = 0; index < count; index++) {
        const previous = (index + count - 1) % count;
        curvatures[index] = (6 * (slopes[index] - slopes[previous]) - chords[previous] * curvatures[previous]
          - chords[index] * curvatures[getNext(index)]) / (2 * (chords[previous] + chords[index]));
      }
    }
    return values.flatMap((value, index) => Array.from({length: SAMPLES_PER_SEGMENT}, (_, step) => {
      const t = step / SAMPLES_PER_SEGMENT, s = 1 - t, next = getNext(index);
      return s * value + t * values[next]
        + ((s ** 3 - s) * curvatures[index] + (t ** 3 - t) * curvatures[next]) * chords[index] ** 2 / 6;
    }));
  });
  return xs.map((x, index) => [x, ys[index]]);
}

export function getBounds(polygon) {
  const xs = polygon.map(point => point[0]), ys = polygon.map(point => point[1]);
  const [left, top, right, bottom] = [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  const centre = [(left + right) / 2, (top + bottom) / 2];
  return {left, top, right, bottom, centre, size: Math.max(right - left, bottom - top)};
}

/** Return the x coordinates, in ascending order, at which the edges of `polygon` cross the line at `y`. */
export function getCrossings(polygon, y) {
  const crossings = [];
  let start = polygon.at(-1);
  for (const end of polygon) {
    if ((start[1] <= y) !== (end[1] <= y)) {
      crossings.push(start[0] + (y - start[1]) * (end[0] - start[0]) / (end[1] - start[1]));
    }
    start = end;
  }
  return crossings.sort((a, b) => a - b);
}

export function containsPoint(polygon, [x, y]) {
  return getCrossings(polygon, y).filter(crossing => crossing <= x).length % 2 === 1;
}

/** Return the `point` on the edges of `polygon` nearest to `target`, its `distance`, and the `index` of its edge. */
export function findNearest(polygon, target) {
  let nearest = {distance: Infinity};
  for (const [index, start] of polygon.entries()) {
    const edge = subtract(polygon[(index + 1) % polygon.length], start), offset = subtract(target, start);
    const fraction = (offset[0] * edge[0] + offset[1] * edge[1]) / (edge[0] ** 2 + edge[1] ** 2 || 1);
    const point = add(start, edge, Math.min(Math.max(fraction, 0), 1)), distance = getDistance(point, target);
    if (distance < nearest.distance) nearest = {point, distance, index};
  }
  return nearest;
}

/** Return the length of the open polyline `path` up to each of its vertices. */
export function getCumulativeLengths(path) {
  let length = 0;
  return path.map((point, index) => length += getDistance(point, path[Math.max(index - 1, 0)]));
}

/** Return `count` points evenly spaced around the closed `polygon`. */
export function resamplePolygon(polygon, count) {
  const path = [...polygon, polygon[0]], lengths = getCumulativeLengths(path);
  return Array.from({length: count}, (_, pointIndex) => {
    const position = lengths.at(-1) * pointIndex / count, index = lengths.findIndex(length => length > position);
    const fraction = (position - lengths[index - 1]) / (lengths[index] - lengths[index - 1]);
    return interpolate(path[index - 1], path[index], fraction);
  });
}

/** Return `count` points on a circle, clockwise from its top. */
export function createCircle(centre, radius, count) {
  return Array.from({length: count}, (_, index) => {
    const angle = 2 * Math.PI * index / count;
    return add(centre, [Math.sin(angle), -Math.cos(angle)], radius);
  });
}
