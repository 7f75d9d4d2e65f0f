// The points, on a canvas over the fit. They seldom change, so most frames leave it alone.

import { clamp, part } from "../common.js";
import { channels, Surface, traceMarker } from "./drawing.js";

export class PointLayer {
  constructor(root, redraw) {
    this.surface = new Surface(part(root, "points"), redraw);
    this.drawnFrom = [];
  }

  draw(plot, isVisible) {
    const { session, palette, showsBatch } = plot;
    const { points, samples, state, setup } = session;
    const { width, height, em } = this.surface;
    const sources = [samples, showsBatch && state.batch, palette, isVisible, width, height];
    if (sources.every((source, i) => source === this.drawnFrom[i])) return;
    this.drawnFrom = sources;
    const context = this.surface.cleared();
    if (!isVisible) return;
    const radius = em * clamp(3.8 / Math.sqrt(points.length), 0.14, 0.65);
    for (const point of points) {
      for (const [output, [x, y]] of positionsOf(point, plot).entries()) {
        const label = setup.classes ? point.label : output;
        traceMarker(context, label, x, y, radius);
        if (plot.isPlane && !setup.classes) paintByTarget(context, point, plot);
        else paintByLabel(context, point, palette.classes[label % 10], palette, radius);
      }
    }
    const batch = showsBatch ? state.batch.map((row) => points[row]).filter(Boolean) : [];
    for (const [x, y] of batch.flatMap((point) => positionsOf(point, plot))) {
      traceMarker(context, 0, x, y, 1.3 * radius + 0.25 * em);
      Object.assign(context, { strokeStyle: palette.text, lineWidth: 0.3 * em });
      context.stroke();
      Object.assign(context, { strokeStyle: palette.batch, lineWidth: 0.17 * em });
      context.stroke();
    }
  }
}

/** With one feature, each target has a marker, or else classes lie in rows from the bottom up. */
function positionsOf(point, { axes, isPlane, showsTargets, session }) {
  const { classes } = session.setup;
  const x = axes.x(point.x[0]);
  if (isPlane) return [[x, axes.y(point.x[1])]];
  if (showsTargets) return point.target.map((target) => [x, axes.y(target)]);
  return [[x, axes.top + axes.height * (0.95 - (0.9 * point.label) / (classes.length - 1))]];
}

/** A held-out point is hollow. */
function paintByLabel(context, { heldOut }, colour, { background }, radius) {
  context.fillStyle = heldOut ? background : colour;
  context.strokeStyle = heldOut ? colour : background;
  context.lineWidth = radius * (heldOut ? 0.45 : 0.25);
  context.fill();
  context.stroke();
}

/** In the colours of the heat map, so a point that is predicted well matches its surroundings. */
function paintByTarget(context, point, plot) {
  const { background, positive, negative, text } = plot.palette;
  const share = plot.signedShare(point.target[0]);
  context.fillStyle = background;
  context.fill();
  context.fillStyle = `rgb(${channels(share > 0 ? positive : negative)},${0.9 * Math.abs(share)})`;
  context.fill();
  Object.assign(context, { strokeStyle: text, lineWidth: 1 });
  context.setLineDash(point.heldOut ? [2, 2] : []);
  context.stroke();
  context.setLineDash([]);
}
