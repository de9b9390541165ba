// Regions of pixels as runs [y, xStart, xStop), sorted by y and then x. The server saves exactly these pixels.

import {getBounds, getCrossings} from "./curves.js";

const groupByRow = runs => Map.groupBy(runs, run => run[0]);
const computeArea = runs => runs.reduce((area, [, start, stop]) => area + stop - start, 0);

/** Return the runs of the photo's pixels whose centres are inside `polygon`. */
export function rasterizePolygon(polygon, [width, height]) {
  const {top, bottom} = getBounds(polygon), runs = [];
  for (let y = Math.max(Math.floor(top), 0); y < Math.min(bottom, height); y++) {
    const columns = getCrossings(polygon, y + 0.5).map(x => Math.min(Math.max(Math.round(x), 0), width));
    for (let index = 0; index < columns.length; index += 2) {
      if (columns[index] < columns[index + 1]) runs.push([y, columns[index], columns[index + 1]]);
    }
  }
  return runs;
}

export function intersectRegions(runs, otherRuns) {
  const otherRows = groupByRow(otherRuns);
  return runs.flatMap(([y, start, stop]) => (otherRows.get(y) ?? [])
    .map(([, otherStart, otherStop]) => [y, Math.max(start, otherStart), Math.min(stop, otherStop)])
    .filter(run => run[1] < run[2]));
}

/** Return the largest 8-connected component of `runs`, which is all that the server measures. */
export function extractLargestComponent(runs) {
  const rows = groupByRow(runs), unvisited = new Set(runs);
  let largest = [];
  for (const seed of unvisited) {
    const component = [seed];
    unvisited.delete(seed);
    for (const [y, start, stop] of component) {
      const neighbours = [y - 1, y, y + 1].flatMap(row => rows.get(row) ?? []);
      component.push(...neighbours.filter(run => run[1] <= stop && start <= run[2] && unvisited.delete(run)));
    }
    if (computeArea(component) > computeArea(largest)) largest = component;
  }
  return largest.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
}

function measureRegion(runs) {
  const width = Math.max(...runs.map(run => run[2])) - Math.min(...runs.map(run => run[1]));
  return {width, height: runs.at(-1)[0] - runs[0][0] + 1, area: computeArea(runs)};
}

/** Return the ratios of two non-empty regions. With `isSideways`, the eye's vertical is the photo's x axis. */
export function computeRatios(discRuns, cupRuns, isSideways) {
  const disc = measureRegion(discRuns), cup = measureRegion(cupRuns);
  const [vertical, horizontal] = isSideways ? ["width", "height"] : ["height", "width"];
  return {vcdr: cup[vertical] / disc[vertical], hcdr: cup[horizontal] / disc[horizontal], area: cup.area / disc.area};
}
