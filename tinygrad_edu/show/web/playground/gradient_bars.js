// The size of each layer's gradient in the latest step, on a logarithmic scale.

import { clamp, element, part } from "../common.js";
import { formatNumber, setText } from "./drawing.js";
import { firstResults } from "./network_view.js";

const [LEAST_POWER, GREATEST_POWER] = [-8, 1]; // of ten, at the two ends of a bar

export class GradientBars {
  constructor(root, session) {
    this.list = part(root, "bars");
    this.session = session;
  }

  load() {
    const { setup } = this.session;
    this.rows = (setup.layers.length ? layerGroups(setup) : parameterGroups(setup)).map(
      (group) => ({
        ...group,
        bar: element("span", "bp-bar"),
        size: element("span", "bp-size"),
        dead: element("span", "bp-dead-count"),
      }),
    );
    const cells = this.rows.flatMap(({ name, bar, size, dead }) => [
      element("span", "", name, dead),
      element("span", "bp-track", bar),
      size,
    ]);
    this.list.replaceChildren(...cells);
  }

  draw() {
    const { state, scores } = this.session;
    for (const { positions, canDie, bar, size, dead } of this.rows) {
      const squares = positions.reduce((sum, i) => sum + (state.gradients?.[i] ?? 0) ** 2, 0);
      const rootMeanSquare = Math.sqrt(squares / positions.length);
      const share = (Math.log10(rootMeanSquare) - LEAST_POWER) / (GREATEST_POWER - LEAST_POWER);
      bar.style.transform = `scaleX(${clamp(share || 0, 0, 1)})`;
      setText(size, state.gradients ? formatNumber(rootMeanSquare, 2) : "–");
      const count = canDie.filter((result) => scores.alwaysZero.has(result)).length;
      setText(dead, count ? ` ✕${count}` : "");
    }
  }
}

function layerGroups(setup) {
  const firsts = firstResults(setup);
  return setup.layers.map((layer, i) => ({
    name: `Layer ${i + 1}`,
    positions: layer.weights.flat(),
    canDie: layer.canDie ? layer.weights.map((_, neuron) => firsts[i] + neuron) : [],
  }));
}

/** Without layers, each parameter has a bar. Of many Values, the first few do. */
function parameterGroups({ parameters }) {
  let next = 0;
  return parameters.slice(0, 50).map(({ name, shape }) => {
    const length = shape.reduce((a, b) => a * b, 1);
    return { name, positions: Array.from({ length }, () => next++), canDie: [] };
  });
}
