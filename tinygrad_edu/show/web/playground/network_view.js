// The network: a tile for each neuron, which shows what it responds to, and a line for each weight.

import { clamp, element, part } from "../common.js";
import { formatNumber, largestSize, paintSigned, Surface, setText, strokeLine } from "./drawing.js";
import { gridOver } from "./points.js";

const TILE_SIZE = 20; // samples along a side
const MOST_NEURONS = 10; // that are shown of one layer

/** For each layer, where its neurons start among the evaluator's results. */
export function firstResults({ layers, outputs }) {
  let next = outputs;
  return layers.map((layer, i) => {
    if (i === layers.length - 1) return 0;
    next += layer.weights.length;
    return next - layer.weights.length;
  });
}

export class NetworkView {
  constructor(root, session, redraw) {
    Object.assign(this, { root, session, redraw });
    this.surface = new Surface(part(root, "edges"), () => {
      this.lines = null;
      redraw();
    });
    this.selected = null;
    this.shown = "weights";
    const buttons = part(root, "lines").querySelectorAll("button");
    for (const button of buttons) {
      button.addEventListener("click", () => {
        this.shown = button.value;
        for (const other of buttons) other.ariaPressed = String(other === button);
        redraw();
      });
    }
  }

  /** Makes a column for the inputs, and one for each layer. */
  load() {
    const { layers, features } = this.session.setup;
    const firsts = firstResults(this.session.setup);
    this.selected = null;
    this.lines = null;
    this.columns = [];
    if (!layers.length) return;
    const inputs = features.slice(0, MOST_NEURONS).map((name) => ({
      tile: element("span", "bp-input", name),
    }));
    this.columns = [inputs];
    layers.forEach(({ weights }, layer) => {
      const shown = weights.slice(0, MOST_NEURONS);
      this.columns.push(shown.map((_, index) => this.neuron(layer, index, firsts[layer] + index)));
    });
    const captions = [
      [features.length, features.length === 1 ? "input" : "inputs"],
      ...layers.map((layer) => [
        layer.weights.length,
        layer.activation.replace("identity", "linear"),
      ]),
    ];
    const columns = this.columns.map((neurons, i) => {
      const [count, kind] = captions[i];
      const shown = count > neurons.length ? `${neurons.length} of ${count}` : count;
      const tiles = element("div", "bp-tiles", ...neurons.map(({ tile }) => tile));
      return element("div", "bp-column", tiles, element("div", "bp-muted", `${shown} ${kind}`));
    });
    const panel = part(this.root, "network");
    panel.style.setProperty("--rows", Math.max(...this.columns.map((column) => column.length)));
    panel.style.setProperty("--columns", columns.length);
    part(this.root, "columns").replaceChildren(...columns);
    this.tileSamples = this.samplesForTiles();
  }

  neuron(layer, index, result) {
    const canvas = element("canvas", "");
    const tile = element("button", "bp-neuron", canvas);
    const name = `neuron ${index + 1} of layer ${layer + 1}`;
    // A tile is blue where the neuron's output is above this level, and orange where it is below.
    const { layers, outputs, threshold } = this.session.setup;
    const middle = layers[layer].activation === "sigmoid" ? 0.5 : 0;
    const level = result < outputs ? (threshold ?? middle) : middle;
    const neuron = { layer, index, result, level, canvas, tile, name };
    Object.assign(tile, { title: name, ariaLabel: name, ariaPressed: "false" });
    tile.addEventListener("click", () => {
      if (this.selected) this.selected.tile.ariaPressed = "false";
      this.selected = this.selected === neuron ? null : neuron;
      tile.ariaPressed = String(this.selected === neuron);
      this.redraw();
    });
    return neuron;
  }

  /** The plane or the line of the plot. With more features, samples in the order of their target. */
  samplesForTiles() {
    const { setup, ranges, points } = this.session;
    if (setup.features.length <= 2) return gridOver(ranges, TILE_SIZE);
    const key = (point) => (setup.classes ? point.label : point.target[0]);
    const sorted = [...points].sort((a, b) => key(a) - key(b));
    const count = TILE_SIZE ** 2;
    const pick = (_, i) => sorted[Math.floor((i * sorted.length) / count)].x;
    return Float64Array.from(Array.from({ length: count }, pick).flat());
  }

  drawTiles(palette) {
    if (!this.columns.length) return;
    const { setup, evaluator, scores } = this.session;
    const neurons = this.columns.slice(1).flat();
    const wanted = neurons.map((neuron) => neuron.result);
    evaluator.responses(this.tileSamples, wanted).forEach((numbers, i) => {
      const { canvas, tile, layer, result, level } = neurons[i];
      const signed = numbers.map((number) => number - level);
      paintSigned(canvas, setup.features.length === 1 ? areaUnder(signed) : signed, palette, 0.9);
      tile.classList.toggle("bp-dead", setup.layers[layer].canDie && scores.alwaysZero.has(result));
    });
  }

  /** A line's colour is the sign of its weight or its gradient, and its width is the size. */
  drawLines(palette) {
    if (!this.columns.length) return;
    const { state } = this.session;
    const context = this.surface.cleared();
    const numbers = state[this.shown] ?? state.weights.map(() => 0);
    this.lines ??= this.measureLines();
    const largest = largestSize(this.lines.map((line) => numbers[line.position]));
    setText(part(this.root, "thickest"), `thickest: ${formatNumber(largest, 2)}`);
    const thickest = Math.min(
      0.33 * this.surface.em,
      this.surface.width / this.columns.length / 30,
    );
    const colourOf = (number) =>
      palette[["negative", "neutral", "positive"][Math.sign(number) + 1]];
    for (const { position, neuron, ends } of this.lines) {
      const share = Math.abs(numbers[position]) / (largest || 1);
      const fading = this.selected && this.selected !== neuron ? 0.2 : 1;
      const width = thickest * (0.15 + 0.85 * share);
      context.globalAlpha = fading * (0.25 + 0.65 * Math.sqrt(share));
      strokeLine(context, ends, colourOf(numbers[position]), width);
    }
    context.globalAlpha = 1;
    for (const line of this.lines) {
      const isLabelled = this.selected ? this.selected === line.neuron : line.hasRoom;
      if (isLabelled) this.drawLabel(numbers[line.position], line, palette);
    }
  }

  /** Nearer to the column with more neurons, where the lines are far apart. */
  drawLabel(number, { ends: [from, to], neuron }, palette) {
    const { context, em } = this.surface;
    const [before, own] = this.columns.slice(neuron.layer);
    const share = this.selected || before.length >= own.length ? 0.3 : 0.7;
    const [x, y] = [0, 1].map((axis) => from[axis] + share * (to[axis] - from[axis]));
    const text = formatNumber(number, 2);
    const { width } = context.measureText(text);
    if (width / 2 > 0.3 * (to[0] - from[0])) return; // a tile would hide its sign
    context.fillStyle = palette.background;
    context.fillRect(x - width / 2 - 0.2 * em, y - 0.6 * em, width + 0.4 * em, 1.2 * em);
    Object.assign(context, {
      fillStyle: palette.text,
      textAlign: "center",
      textBaseline: "middle",
    });
    context.fillText(text, x, y);
  }

  /** Each line's two ends, the neuron that it leads to, and the position of its weight. */
  measureLines() {
    const origin = this.surface.canvas.getBoundingClientRect();
    const middleOf = ({ tile }, side) => {
      const box = tile.getBoundingClientRect();
      return [box[side] - origin.left, box.top + box.height / 2 - origin.top];
    };
    return this.session.setup.layers.flatMap(({ weights }, i) =>
      this.columns[i + 1].flatMap((neuron) =>
        this.columns[i].map((input, j) => ({
          neuron,
          hasRoom: Math.min(this.columns[i].length, weights.length) === 1, // no lines cross here
          position: weights[neuron.index][j],
          ends: [middleOf(input, "right"), middleOf(neuron, "left")],
        })),
      ),
    );
  }
}

/** A square grid that has the curve's sign between the curve and its axis, and 0 elsewhere. */
function areaUnder(curve) {
  const size = curve.length;
  const scale = largestSize(curve);
  return Array.from({ length: size * size }, (_, i) => {
    const height = (curve[i % size] / scale) * (size / 2); // in pixels above the middle
    const row = size / 2 - 0.5 - Math.floor(i / size);
    return row * height > 0
      ? Math.sign(row) * clamp(Math.abs(height) - Math.abs(row) + 0.5, 0, 1)
      : 0;
  });
}
