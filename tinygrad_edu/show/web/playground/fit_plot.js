// The fit: decision regions for two features, and a curve for one, with the points on top.

import { element, part } from "../common.js";
import { zeroContour } from "./contour.js";
import { Axes, channels, paintPixels, paintSigned, Surface, strokeLine } from "./drawing.js";
import { PointLayer } from "./point_layer.js";
import { gridOver, rangeOf } from "./points.js";
import { drawWeightVector } from "./weight_vector.js";

const CURVE_SIZE = 300;

export class FitPlot {
  constructor(root, session, redraw) {
    this.session = session;
    this.surface = new Surface(part(root, "plot"), redraw);
    this.pointLayer = new PointLayer(root, redraw);
    this.shading = element("canvas", "");
  }

  load() {
    const { setup, ranges, samples } = this.session;
    this.isPlane = setup.features.length === 2;
    // A large model gets a coarser grid. A Value costs about as much as ten numbers of a Tensor.
    const work = this.session.state.weights.length + 10 * setup.parameters.length;
    this.gridSize = work > 3000 ? 36 : 72;
    this.grid = gridOver(ranges, this.isPlane ? this.gridSize : CURVE_SIZE);
    this.targetRange = rangeOf(samples.targets, 0.15);
    // Two classes have true heights too, if the output is to match their targets.
    const [low, high] = setup.classTargets?.flat() ?? [];
    const isMatched = !setup.givesLogits && low < setup.threshold && setup.threshold < high;
    this.showsTargets = !setup.classes || (setup.outputs === 1 && isMatched);
  }

  /** With a `neuron`, it shows that neuron's output in place of the model's. */
  draw(palette, { neuron, cursor, showsBatch }) {
    const { setup, ranges, evaluator } = this.session;
    if (setup.features.length > 2) return;
    const { width, height, em } = this.surface;
    const context = this.surface.cleared();
    const wanted = neuron ? [neuron.result] : [...Array(setup.outputs).keys()];
    const showsProbability = setup.givesLogits && !this.isPlane && !neuron;
    const outputs = evaluator.responses(this.grid, wanted);
    const responses = showsProbability ? probabilities(outputs) : outputs;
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
      else if (neuron)
        this.drawHeatMap(
          responses[0].map((y) => y - neuron.level),
          false,
        );
      else if (setup.classes) this.drawRegions(responses);
      else this.drawHeatMap(responses[0], true);
      if (!neuron) drawWeightVector(this);
      if (cursor) this.drawCursor(cursor);
    });
    this.pointLayer.draw(this, this.isPlane || !neuron);
    this.axes.draw(context, palette, em);
    this.drawAxisNames(
      setup.features[0],
      setup.features[1] ?? (showsProbability ? "probability" : "output"),
    );
  }

  verticalRange(responses, neuron) {
    if (!neuron && this.showsTargets) return this.targetRange;
    const outputs = responses.flatMap((numbers) => [...numbers]).filter(Number.isFinite);
    return rangeOf([...outputs, 0, 1], 0.05 / 0.9);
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
    const { classes, threshold, givesLogits } = this.session.setup;
    if (classes && responses.length === 1 && !neuron) {
      const level = givesLogits ? probabilities([[threshold]])[0][0] : threshold;
      const ends = axes.xRange.map((x) => [axes.x(x), axes.y(level)]);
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
    const winners = new Uint8Array(this.gridSize ** 2);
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
    paintPixels(this.shading, this.gridSize, (i, setColour) => {
      const lead = best[i] - second[i];
      setColour(colours[winners[i]], lead > 0 ? 0.13 + 0.19 * Math.min(1, lead / clearLead) : 0);
    });
    this.drawShading();
    const { context, em } = this.surface;
    Object.assign(context, { strokeStyle: this.palette.text, lineWidth: 0.13 * em });
    context.lineCap = "round";
    for (let label = 1; label < scores.length; label++) {
      const leads = scores[label].map((own, i) => own - (winners[i] === label ? second : best)[i]);
      context.stroke(zeroContour(leads, this.gridSize, this.axes));
    }
  }

  drawHeatMap(numbers, isOutput) {
    if (isOutput) {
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

  drawCursor([x1, x2]) {
    const { context, em } = this.surface;
    const [x, y] = [this.axes.x(x1), this.axes.y(x2)];
    context.fillStyle = this.palette.text;
    context.fillRect(x - em, y - 1, 2 * em, 2);
    context.fillRect(x - 1, y - em, 2, 2 * em);
  }
}

/** The softmax of each sample's logits. A single logit competes with 0, which gives the sigmoid. */
function probabilities(logits) {
  const all = logits.length === 1 ? [...logits, logits[0].map(() => 0)] : logits;
  const share = (own, i) => 1 / all.reduce((sum, others) => sum + Math.exp(others[i] - own), 0);
  return logits.map((numbers) => numbers.map(share));
}
