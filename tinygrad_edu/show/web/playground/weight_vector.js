// One neuron has a straight boundary. Its weight vector is normal to that line.

import { strokeLine } from "./drawing.js";

export function hasStraightBoundary({ features, classes, layers, outputs, threshold }) {
  if (features.length !== 2 || !classes || layers.length !== 1 || outputs !== 1) return false;
  // The threshold must be what the activation gives at w·x + b = 0, unless there is none.
  return threshold === { identity: threshold, sigmoid: 0.5, tanh: 0 }[layers[0].activation];
}

/** Adds the arrow to a `FitPlot`, and after a single step also the line from before that step. */
export function drawWeightVector({ session, axes, surface, palette, showsBatch }) {
  const { setup, state } = session;
  const { context, em } = surface;
  if (!hasStraightBoundary(setup)) return;
  if (state.before && showsBatch) {
    const { at } = boundaryOf(state.before, setup, axes);
    strokeLine(context, [at(0, -axes.width), at(0, axes.width)], palette.muted, 0.11 * em, [7, 6]);
  }
  const { at, norm } = boundaryOf(state.weights, setup, axes);
  if (!norm) return;
  const length = axes.width * Math.min(0.1 + 0.1 * Math.log1p(4 * norm), 0.3);
  const head = [at(length - 0.7 * em, -0.4 * em), at(length, 0), at(length - 0.7 * em, 0.4 * em)];
  strokeLine(context, [at(0, 0), at(length, 0)], palette.text, 0.18 * em);
  strokeLine(context, head, palette.text, 0.18 * em);
  Object.assign(context, { fillStyle: palette.text, textAlign: "center", textBaseline: "middle" });
  context.font = `bold ${1.3 * em}px serif`;
  context.fillText("w", ...at(length + 0.8 * em, 0));
}

/** `at(ahead, aside)` is a pixel, measured from the line's point nearest to the plot's centre. */
function boundaryOf(weights, { layers: [layer], threshold }, axes) {
  const [w1, w2] = layer.weights[0].map((position) => weights[position]);
  const bias = layer.biases ? weights[layer.biases[0]] : 0;
  const level = layer.activation === "identity" ? threshold : 0;
  const centre = [axes.left + axes.width / 2, axes.top + axes.height / 2];
  const [x1, x2] = axes.numbersAt(...centre);
  // w·x + b grows by dx for each pixel to the right, and by dy for each pixel down.
  const dx = (w1 * (axes.xRange[1] - axes.xRange[0])) / axes.width;
  const dy = (-w2 * (axes.yRange[1] - axes.yRange[0])) / axes.height;
  const slope = Math.hypot(dx, dy);
  const centreAhead = (w1 * x1 + w2 * x2 + bias - level) / slope;
  return {
    norm: Math.hypot(w1, w2),
    at: (ahead, aside) => [
      centre[0] + ((ahead - centreAhead) * dx - aside * dy) / slope,
      centre[1] + ((ahead - centreAhead) * dy + aside * dx) / slope,
    ],
  };
}
