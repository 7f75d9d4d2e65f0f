// The data set, as a list of points that can be edited: { x, target, label, heldOut }.

export function pointsOf(setup) {
  const count = setup.heldOut.length;
  const row = (flat, i) => {
    const width = flat.length / count;
    return Array.from(flat.subarray(i * width, (i + 1) * width));
  };
  return Array.from(setup.heldOut, (heldOut, i) => ({
    x: row(setup.X, i),
    target: row(setup.targets, i),
    label: setup.labels[i],
    heldOut: Boolean(heldOut),
  }));
}

/** Flat arrays, as a program takes them. Each model has its own target for a class. */
export function samplesOf(points, setup) {
  const targetOf = (point) => (setup.classes ? setup.classTargets[point.label] : point.target);
  return {
    X: Float64Array.from(points.flatMap((point) => point.x)),
    targets: Float64Array.from(points.flatMap(targetOf)),
  };
}

export function trainingRows(points) {
  return [...points.keys()].filter((row) => !points[row].heldOut);
}

/** The least and the greatest of some numbers, moved apart by a share of their distance. */
export function rangeOf(numbers, margin = 0) {
  const low = numbers.reduce((a, b) => Math.min(a, b));
  const high = numbers.reduce((a, b) => Math.max(a, b));
  const extra = high > low ? margin * (high - low) : Math.abs(low) || 1;
  return [low - extra, high + extra];
}

/** The range to plot of each feature. Two of a similar size share a scale, so angles are true. */
export function plotRanges(points) {
  const margin = points.length < 20 ? 0.35 : 0.08;
  const along = (axis) => points.map((point) => point.x[axis]);
  if (points[0].x.length === 1) return [rangeOf(along(0), 0.08)];
  const ranges = [rangeOf(along(0), margin), rangeOf(along(1), margin)];
  const spans = ranges.map(([low, high]) => high - low);
  const span = Math.max(...spans);
  if (span > 2 * Math.min(...spans)) return ranges;
  return ranges.map(([low, high]) => [(low + high - span) / 2, (low + high + span) / 2]);
}

/** The centres of a grid's cells, as a flat X. With two features it goes row by row, downwards. */
export function gridOver(ranges, size) {
  const at = ([low, high], i) => low + ((i + 0.5) / size) * (high - low);
  const X = [];
  if (ranges.length === 1) {
    for (let i = 0; i < size; i++) X.push(at(ranges[0], i));
  } else {
    for (let row = size - 1; row >= 0; row--) {
      for (let i = 0; i < size; i++) X.push(at(ranges[0], i), at(ranges[1], row));
    }
  }
  return Float64Array.from(X);
}
