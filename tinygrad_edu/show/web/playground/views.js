// All that the page shows of a session: the panels, and the text around them.

import { onThemeChange, part, setEnabled } from "../common.js";
import { Chart } from "./chart.js";
import { formatCount, formatNumber, paletteOf, setText } from "./drawing.js";
import { FitPlot } from "./fit_plot.js";
import { GradientBars } from "./gradient_bars.js";
import { NetworkView } from "./network_view.js";
import { PointEditor } from "./point_editor.js";
import { trainingRows } from "./points.js";
import { StepTable } from "./step_table.js";
import { hasStraightBoundary } from "./weight_vector.js";

const READABLE_SPEED = 10; // steps a second. Above this, a single step cannot be followed.

export class Views {
  constructor(root, session) {
    const redraw = () => {
      session.changed = true;
    };
    Object.assign(this, { root, session });
    this.palette = paletteOf(root);
    onThemeChange(() => {
      this.palette = paletteOf(root);
      redraw();
    });
    this.plot = new FitPlot(root, session, redraw);
    this.editor = new PointEditor(root, session, this.plot);
    this.charts = ["loss", "accuracy"].map((quantity) => new Chart(root, quantity, redraw));
    this.network = new NetworkView(root, session, redraw);
    this.bars = new GradientBars(root, session);
    this.table = new StepTable(root, session);
    this.frames = 0;
  }

  load() {
    const { root, session } = this;
    const { features, classes, layers, starts } = session.setup;
    part(root, "fit").hidden = features.length > 2;
    part(root, "accuracy").hidden = !classes;
    part(root, "network").hidden = !layers.length;
    part(root, "line-key").hidden = !hasStraightBoundary(session.setup);
    part(root, "new-weights").hidden = starts.length === 1;
    const dead = layers.some((layer) => layer.canDie) ? " ✕ is a dead neuron." : "";
    const kind =
      features.length > 2 ? "on the samples, in the order of their target" : "over the plot";
    setText(part(root, "tile-hint"), `A tile is a neuron's output ${kind}. Select one.${dead}`);
    for (const view of [this.plot, this.editor, this.network, this.bars, this.table]) view.load();
  }

  draw(player) {
    const { session, palette } = this;
    const neuron = this.network.selected;
    const showsBatch = !player.isTraining || player.speed <= READABLE_SPEED;
    // In fast training the fit moves in every frame, and the other panels take turns.
    this.frames += 1;
    const isDue = (turn, period) => showsBatch || this.frames % period === turn;
    session.evaluator.setWeights(session.state.weights);
    this.plot.draw(palette, { neuron, cursor: this.editor.cursor, showsBatch });
    if (isDue(0, 4)) this.network.drawTiles(palette);
    if (isDue(1, 4)) this.network.drawLines(palette);
    if (isDue(2, 4)) {
      for (const chart of this.charts) chart.draw(session.history, palette);
      this.bars.draw();
      this.drawText(neuron, showsBatch);
    }
    if (isDue(3, 16)) this.table.draw(neuron);
    setText(part(this.root, "play"), player.isTraining ? "Pause" : "Play");
  }

  drawText(neuron, showsBatch) {
    const { root, session } = this;
    const { setup, state, points, scores } = session;
    const epochs = Math.floor((state.steps * setup.batchSize) / trainingRows(points).length);
    const texts = {
      steps: formatCount(state.steps),
      epochs: formatCount(epochs),
      method: `${setup.optimizer} on batches of ${setup.batchSize}. Loss: ${setup.loss}`,
      "fit-title": neuron ? `Output of ${neuron.name}` : this.fitTitle(),
      "step-title": neuron ? `Latest step, ${neuron.name}` : "Latest step",
    };
    for (const [name, text] of Object.entries(texts)) setText(part(root, name), text);
    part(root, "held-out-key").hidden = !scores.heldOut;
    for (const name of ["batch-key", "line-key"]) {
      part(root, name).classList.toggle("bp-unused", !showsBatch || !state.batch.length);
    }
    part(root, "diverged").hidden = !state.diverged;
    part(root, "after-steps").hidden = state.steps === 0;
    part(root, "at-start").hidden = state.steps > 0;
    for (const name of ["play", "one-step", "download"])
      setEnabled(part(root, name), !state.diverged);
  }

  fitTitle() {
    const { classes, features, outputs, threshold } = this.session.setup;
    if (features.length === 1) return "Fitted curve";
    if (!classes) {
      const [low, high] = this.plot.targetRange.map((number) => formatNumber(number, 2));
      return `${outputs === 1 ? "Output" : "First output"}, from ${low} (orange) to ${high} (blue)`;
    }
    if (outputs > 1) return "Decision regions";
    return `Decision regions, split at output ${formatNumber(threshold, 3)}`;
  }
}
