// The latest step, weight by weight. Every number is read from the compiled step.

import { element, onClicks, part } from "../common.js";
import { formatNumber, setText } from "./drawing.js";

const ROWS_AT_A_TIME = 40;

export class StepTable {
  constructor(root, session) {
    Object.assign(this, { root, session });
    onClicks(root, { more: () => this.addRows() });
  }

  load() {
    this.names = this.session.setup.parameters.flatMap(({ name, shape }) =>
      indicesOf(shape).map((index) => (shape.length ? `${name}[${index.join(", ")}]` : name)),
    );
    part(this.root, "step").classList.toggle("bp-plain", this.session.setup.isPlainDescent);
    this.show(null);
  }

  /** Lists the weights into one neuron, or all weights. */
  show(neuron) {
    const layer = this.session.setup.layers[neuron?.layer];
    this.neuron = neuron;
    this.positions = [...(layer ? layer.weights[neuron.index] : this.names.keys())];
    if (layer?.biases) this.positions.push(layer.biases[neuron.index]);
    this.rows = [];
    part(this.root, "rows").replaceChildren();
    this.addRows();
  }

  addRows() {
    const count = this.rows.length;
    for (const position of this.positions.slice(count, count + ROWS_AT_A_TIME)) {
      const name = this.names[position];
      const classes = ["", "bp-formula", "", "bp-formula", "", ""];
      const cells = classes.map((className) => element("td", className));
      const row = element(
        "tr",
        "",
        element("th", "", name.replace(/(layers|neurons)\./g, "")),
        ...cells,
      );
      row.title = name;
      part(this.root, "rows").append(row);
      this.rows.push({ position, cells });
    }
    part(this.root, "more").hidden = this.rows.length === this.positions.length;
    this.session.changed = true;
  }

  draw(neuron) {
    if (neuron !== this.neuron) this.show(neuron);
    const { setup, state } = this.session;
    const { before, gradients, weights, rate } = state;
    const rule = setup.isPlainDescent ? "w ← w − η·gradient" : `the update of ${setup.optimizer}`;
    setText(part(this.root, "rule"), before ? rule : "Press Step to see one.");
    for (const { position: i, cells } of this.rows) {
      const texts = [formatNumber((before ?? weights)[i])];
      if (before) {
        const change = weights[i] - before[i];
        const gradient = formatNumber(gradients[i], 3);
        texts.push(
          `− ${formatNumber(rate)} ×`,
          setup.isPlainDescent && gradients[i] < 0 ? `(${gradient})` : gradient,
          "=",
          formatNumber(weights[i]),
          (change > 0 ? "+" : "") + formatNumber(change, 3),
        );
      }
      for (const [column, cell] of cells.entries()) setText(cell, texts[column] ?? "");
      cells[2].className = signClass(gradients?.[i]);
      cells[5].className = signClass(weights[i] - before?.[i]);
    }
  }
}

function signClass(number) {
  if (number > 0) return "bp-above-zero";
  return number < 0 ? "bp-below-zero" : "";
}

/** Every index of an array of this shape, in NumPy's order. */
function indicesOf([size, ...rest]) {
  if (size === undefined) return [[]];
  const inner = indicesOf(rest);
  return Array.from({ length: size }, (_, i) => inner.map((index) => [i, ...index])).flat();
}
