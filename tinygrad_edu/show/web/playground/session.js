// The state of the playground: the chosen setup, its points, and how far training has come.

import { Evaluator } from "./evaluator.js";
import { plotRanges, pointsOf, samplesOf, trainingRows } from "./points.js";
import { Program } from "./program.js";
import { startTrainer } from "./trainer.js";

const MOST_HISTORY = 600; // points of a curve
const DIVERGED = 1e9; // times the first loss

export class Session {
  constructor() {
    this.ask = startTrainer();
    this.dataSets = new Map(); // edited points stay when another model is chosen
    this.run = 0; // counts the restarts, so that a late answer from the worker can be dropped
    this.pending = 0; // requests to train that have no answer yet
    this.startNumber = 0;
    this.changed = false; // since the views were last drawn
  }

  async load(setup) {
    const forward = await Program.load(setup.forward);
    const secondForward = await Program.load(setup.forward);
    await this.ask("load", { compiled: setup.step, batchSize: setup.batchSize });
    if (setup.rate !== this.setup?.rate) this.rate = setup.rate;
    this.setup = setup;
    this.evaluator = new Evaluator(forward, setup); // for the plots
    this.scorer = new Evaluator(secondForward, setup); // it may still be at earlier weights
    const key = `${setup.classes ? "classes" : "numbers"} of ${setup.choice.data}`;
    if (!this.dataSets.has(key)) this.dataSets.set(key, pointsOf(setup));
    this.points = this.dataSets.get(key);
    this.ranges = plotRanges(pointsOf(setup));
    this.pointsMoved();
    this.reset();
  }

  reset() {
    const { starts, step } = this.setup;
    const variables = starts[this.startNumber % starts.length];
    this.run += 1;
    this.ask("restart", variables);
    this.useOrder(trainingRows(this.points), this.setup.shuffle);
    this.state = { steps: 0, diverged: false, batch: [], weights: weightsAmong(variables, step) };
    Object.assign(this, { history: [], measuring: null, scoresAreOld: true });
    this.measure(Infinity);
  }

  nextStart() {
    this.startNumber += 1;
    this.reset();
  }

  /** Batches are cut from these rows, over and over. */
  useOrder(rows, shuffle) {
    this.ask("setOrder", { rows, shuffle, seed: this.setup.seed });
  }

  async train(steps, milliseconds = Infinity) {
    const { run, rate } = this;
    this.pending += 1;
    const state = await this.ask("train", { steps, rate, milliseconds });
    this.pending -= 1;
    if (run !== this.run || this.state.diverged) return;
    Object.assign(this, { state, changed: true, scoresAreOld: true });
  }

  pointsMoved() {
    this.samples = samplesOf(this.points, this.setup);
    this.ask("setSamples", this.samples);
    Object.assign(this, { changed: true, scoresAreOld: true });
  }

  pointsAddedOrRemoved() {
    this.pointsMoved();
    this.useOrder(trainingRows(this.points), this.setup.shuffle);
    this.state.batch = [];
  }

  restorePoints() {
    this.points.splice(0, Infinity, ...pointsOf(this.setup));
    this.pointsAddedOrRemoved();
  }

  /** Works for some time on the scores of the present weights, unless they are up to date. */
  measure(milliseconds) {
    if (!this.measuring && this.scoresAreOld) {
      this.measuring = this.scorer.measure(this.state, [...this.points], this.samples);
      this.scoresAreOld = false;
    }
    const deadline = performance.now() + milliseconds;
    while (this.measuring) {
      const { done, value } = this.measuring.next();
      if (done) this.record(value);
      else if (performance.now() > deadline) return;
    }
  }

  record(scores) {
    const { steps, training, heldOut } = scores;
    Object.assign(this, { scores, measuring: null, changed: true });
    const first = this.history[0]?.training.loss ?? training.loss;
    const growth = Math.abs(training.loss) / (1 + Math.abs(first));
    if (growth > DIVERGED || !Number.isFinite(training.loss)) this.state.diverged = true;
    // The latest entry is replaced until it is far enough from the one before.
    const [previous, latest] = this.history.slice(-2);
    if (latest && latest.steps - previous.steps < steps / MOST_HISTORY) this.history.pop();
    if (this.history.at(-1)?.steps === steps) this.history.pop();
    this.history.push({ steps, training, heldOut });
  }
}

/** The variables are the weights and the optimiser's state. Their addresses tell them apart. */
function weightsAmong(variables, { cells }) {
  const weightAddresses = new Set(new Int32Array(cells.weights).filter((_, i) => i % 2 === 0));
  const table = new Int32Array(cells.variables);
  return variables.filter((_, i) => weightAddresses.has(table[2 * i]));
}
