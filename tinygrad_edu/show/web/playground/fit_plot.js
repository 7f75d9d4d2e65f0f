// The fit: decision regions for two features, and a curve for one, with the points on top.

import { clamp, element, part } from "../common.js";
import { zeroContour } from "./contour.js";
import {
  Axes,
  channels,
  paintPixels,
  paintSigned,
  Surface,
  strokeLine,
  traceMarker,
} from "./drawing.js";
import { gridOver, rangeOf } from "./points.js";
import { drawWeightVector } from "./weight_vector.js";

const GRID_SIZE = 72;
const CURVE_SIZE = 300;

export class FitPlot {
  constructor(root, session, redraw) {
    this.session = session;
    this.surface = new Surface(part(root, "plot"), redraw);
    this.shading = element("canvas", "");
  }

  load() {
    const { setup, ranges, samples } = this.session;
    this.isPlane = setup.features.length === 2;
    this.grid = gridOver(ranges, this.isPlane ? GRID_SIZE : CURVE_SIZE);
    this.targetRange = rangeOf(samples.targets, 0.15);
  }

  /** With a `neuron`, it shows that neuron's output in place of the model's. */
  draw(palette, { neuron, cursor, showsBatch }) {
    const { setup, ranges, evaluator } = this.session;
    if (setup.features.length > 2) return;
    const { width, height, em } = this.surface;
    const context = this.surface.cleared();
    const wanted = neuron ? [neuron.result] : [...Array(setup.outputs).keys()];
    const responses = evaluator.responses(this.grid, wanted);
    const box = { left: 4 * em, top: 0.5 * em, width: width - 4.8 * em, height: height - 3.2 * em };
    if (this.isPlane) {
      const side = Math.min(box.width, box.height);
      box.left += (box.width - side) / 2;
      Object.assign(box, { width: side, height: side });
    }
    const yRange = this.isPlane ? ranges[1] : this.verticalRange(responses, neuron);
    this.axes = new Axes(box, ranges[0], yRange);
    this.palette = palette;
    this.showsBatch = showsBatch;
    this.axes.clipped(context, () => {
      if (!this.isPlane) this.drawCurves(responses, neuron);
      else if (neuron) this.drawHeatMap(responses[0]);
      else if (setup.classes) this.drawRegions(responses);
      else this.drawHeatMap(responses[0], this.targetRange);
      if (this.isPlane || !neuron) this.drawPoints();
      if (!neuron) drawWeightVector(this);
      if (cursor) this.drawCursor(cursor);
    });
    this.axes.draw(context, palette, em);
    this.drawAxisNames(setup.features[0], setup.features[1] ?? "output");
  }

  verticalRange(responses, neuron) {
    if (!neuron && !this.session.setup.classes) return this.targetRange;
    const outputs = responses.flatMap((numbers) => [...numbers]).filter(Number.isFinite);
    return rangeOf([...outputs, 0, 1], 0.15);
  }

  drawAxisNames(horizontal, vertical) {
    const { context, em } = this.surface;
    const { left, top, width, height } = this.axes;
    context.save();
    Object.assign(context, { fillStyle: this.palette.text, textAlign: "center" });
    context.fillText(horizontal, left + width / 2, top + height + 2 * em, width);
    context.translate(left - 3.3 * em, top + height / 2);
    if (vertical.length > 2) context.rotate(-Math.PI / 2);
    context.fillText(vertical, 0, 0, height);
    context.restore();
  }

  drawCurves(responses, neuron) {
    const { axes, palette, grid, surface } = this;
    const { classes, threshold } = this.session.setup;
    if (classes && responses.length === 1 && !neuron) {
      const ends = axes.xRange.map((x) => [axes.x(x), axes.y(threshold)]);
      strokeLine(surface.context, ends, palette.neutral, 1.5, [6, 5]);
    }
    responses.forEach((numbers, i) => {
      const corners = Array.from(numbers, (y, j) => [axes.x(grid[j]), axes.y(y)]);
      const colour = responses.length > 1 ? palette.classes[i % 10] : palette.text;
      strokeLine(surface.context, corners, colour, 0.2 * surface.em);
    });
  }

  /** Each class has the region where its score is the largest. A clearer lead is darker. */
  drawRegions(responses) {
    const { threshold, layers } = this.session.setup;
    const scores = [...responses];
    if (scores.length === 1) scores.unshift(scores[0].map(() => threshold));
    const winners = new Uint8Array(GRID_SIZE ** 2);
    const [best, second] = [0, 1].map(() => new Float64Array(winners.length).fill(-Infinity));
    scores.forEach((numbers, label) => {
      for (let i = 0; i < winners.length; i++) {
        second[i] = Math.max(second[i], Math.min(best[i], numbers[i]));
        if (numbers[i] > best[i]) winners[i] = label;
        best[i] = Math.max(best[i], numbers[i]);
      }
    });
    const colours = this.palette.classes.map(channels);
    const clearLead = layers.at(-1)?.activation === "identity" ? 3 : 0.5;
    paintPixels(this.shading, GRID_SIZE, (i, setColour) => {
      const lead = best[i] - second[i];
      setColour(colours[winners[i]], lead > 0 ? 0.13 + 0.19 * Math.min(1, lead / clearLead) : 0);
    });
    this.drawShading();
    const { context, em } = this.surface;
    Object.assign(context, { strokeStyle: this.palette.text, lineWidth: 0.13 * em });
    context.lineCap = "round";
    for (let label = 1; label < scores.length; label++) {
      const leads = scores[label].map((own, i) => own - (winners[i] === label ? second : best)[i]);
      context.stroke(zeroContour(leads, GRID_SIZE, this.axes));
    }
  }

  drawHeatMap(numbers, range) {
    if (range) {
      const shares = numbers.map((number) => this.signedShare(number));
      paintSigned(this.shading, shares, this.palette, 0.9, 1);
    } else {
      paintSigned(this.shading, numbers, this.palette, 0.5);
    }
    this.drawShading();
  }

  /** From −1 for the least target to 1 for the greatest. */
  signedShare(number) {
    const [low, high] = this.targetRange;
    return (2 * number - low - high) / (high - low);
  }

  drawShading() {
    const { left, top, width, height } = this.axes;
    this.surface.context.drawImage(this.shading, left, top, width, height);
  }

  /** Where a point is. With one feature, classes lie in rows from the bottom to the top. */
  positionsOf(point) {
    const { axes } = this;
    const { classes } = this.session.setup;
    const x = axes.x(point.x[0]);
    if (this.isPlane) return [[x, axes.y(point.x[1])]];
    if (!classes) return point.target.map((target) => [x, axes.y(target)]);
    return [[x, axes.top + axes.height * (0.95 - (0.9 * point.label) / (classes.length - 1))]];
  }

  drawPoints() {
    const { points, state, setup } = this.session;
    const { context, em } = this.surface;
    const radius = em * clamp(3.8 / Math.sqrt(points.length), 0.14, 0.65);
    for (const point of points) {
      this.positionsOf(point).forEach(([x, y], output) => {
        const label = setup.classes ? point.label : output;
        traceMarker(context, label, x, y, radius);
        this.paintPoint(point, label, radius);
      });
    }
    if (!this.showsBatch) return;
    for (const point of state.batch.map((row) => points[row]).filter(Boolean)) {
      for (const [x, y] of this.positionsOf(point)) {
        traceMarker(context, 0, x, y, 1.3 * radius + 0.25 * em);
        Object.assign(context, { strokeStyle: this.palette.text, lineWidth: 0.3 * em });
        context.stroke();
        Object.assign(context, { strokeStyle: this.palette.batch, lineWidth: 0.17 * em });
        context.stroke();
      }
    }
  }

  /** Fills the marker that has just been traced. A held-out point is hollow. */
  paintPoint(point, label, radius) {
    const { context } = this.surface;
    const { background, classes, positive, negative, text } = this.palette;
    const { setup } = this.session;
    if (this.isPlane && !setup.classes) {
      const share = this.signedShare(point.target[0]);
      context.fillStyle = background;
      context.fill();
      context.fillStyle = `rgb(${channels(share > 0 ? positive : negative)},${Math.abs(share)})`;
      context.strokeStyle = point.heldOut ? background : text;
      context.lineWidth = 1;
    } else {
      const colour = setup.classes || setup.outputs > 1 ? classes[label % 10] : positive;
      context.fillStyle = point.heldOut ? background : colour;
      context.strokeStyle = point.heldOut ? colour : background;
      context.lineWidth = radius * (point.heldOut ? 0.45 : 0.25);
    }
    context.fill();
    context.stroke();
  }

  drawCursor([x1, x2]) {
    const { context, em } = this.surface;
    const [x, y] = [this.axes.x(x1), this.axes.y(x2)];
    context.fillStyle = this.palette.text;
    context.fillRect(x - em, y - 1, 2 * em, 2);
    context.fillRect(x - 1, y - em, 2, 2 * em);
  }
}
