// The loss or the accuracy against the step, with the latest values as labelled numbers.

import { part } from "../common.js";
import { Axes, formatCount, formatNumber, Surface, setText, strokeLine } from "./drawing.js";

export class Chart {
  /** `quantity` is "loss" or "accuracy". */
  constructor(root, quantity, redraw) {
    this.quantity = quantity;
    this.panel = part(root, quantity);
    this.surface = new Surface(this.panel.querySelector("canvas"), redraw);
  }

  format(number, digits) {
    if (this.quantity === "loss") return formatNumber(number, digits);
    return `${formatNumber(100 * number, digits)}%`;
  }

  draw(history, palette) {
    if (this.panel.hidden) return;
    const { quantity, surface } = this;
    const { width, height, em } = surface;
    const latest = history.at(-1);
    const sets = latest.heldOut ? ["training", "heldOut"] : ["training"];
    part(this.panel, "held-out").hidden = !latest.heldOut;
    const outputs = this.panel.querySelectorAll("b");
    const curves = sets.map((set, i) => {
      setText(outputs[i], this.format(latest[set][quantity], 3));
      const pairs = history.map((entry) => [entry.steps, entry[set]?.[quantity]]);
      return pairs.filter(([, number]) => Number.isFinite(number));
    });
    const numbers = curves.flat().map(([, number]) => number);
    const yRange =
      quantity === "loss" ? [Math.min(0, ...numbers), Math.max(0, ...numbers)] : [0, 1];
    if (yRange[0] === yRange[1]) yRange[1] = 1;
    const box = { left: 3 * em, top: 0.6 * em, width: width - 4 * em, height: height - 2 * em };
    const axes = new Axes(box, [0, Math.max(10, latest.steps)], yRange);
    const context = surface.cleared();
    const formats = { x: (steps) => formatCount(steps, true), y: (number) => this.format(number) };
    axes.draw(context, palette, em, formats);
    curves.forEach((pairs, i) => {
      const corners = pairs.map(([steps, number]) => [axes.x(steps), axes.y(number)]);
      strokeLine(context, corners, i ? palette.classes[2] : palette.text, 0.14 * em);
    });
  }
}
