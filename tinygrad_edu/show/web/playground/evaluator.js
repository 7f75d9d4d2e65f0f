// The forward pass, for the plots. Its results are the outputs, and then each hidden neuron's.

export class Evaluator {
  constructor(program, setup) {
    this.program = program;
    this.setup = setup;
    this.results = program.cells.results;
  }

  setWeights(weights) {
    this.program.cells.weights.write(weights);
  }

  /** Returns one sample's loss. Afterwards, `this.results` are that sample's. */
  runSample(row) {
    this.program.setRow(0, row);
    this.program.run(1, 1);
    return this.program.losses[0];
  }

  /** For each of the `wanted` results, its value on every sample. */
  responses(X, wanted) {
    const { features, targets, heldOut } = this.setup;
    const count = X.length / features.length;
    this.program.setSamples(X, new Float64Array(count * (targets.length / heldOut.length)));
    const columns = wanted.map(() => new Float64Array(count));
    for (let row = 0; row < count; row++) {
      this.runSample(row);
      for (let i = 0; i < wanted.length; i++) columns[i][row] = this.results.get(wanted[i]);
    }
    return columns;
  }

  /**
   * The mean loss and the accuracy of both sets, and the results that are 0 on every training
   * sample. It is a generator that pauses now and then, because a large set takes many frames.
   */
  *measure({ steps, weights }, points, { X, targets }) {
    const [training, heldOut] = [0, 1].map(() => ({ count: 0, loss: 0, right: 0 }));
    let alwaysZero = Array.from({ length: this.results.length }, (_, i) => i);
    const isZero = (i) => this.results.get(i) === 0;
    this.setWeights(weights);
    this.program.setSamples(X, targets);
    for (const [row, point] of points.entries()) {
      const totals = point.heldOut ? heldOut : training;
      totals.count += 1;
      totals.loss += this.runSample(row);
      totals.right += this.predictedClass() === point.label;
      if (!point.heldOut && !alwaysZero.every(isZero)) alwaysZero = alwaysZero.filter(isZero);
      if (row % 250 === 249) yield;
    }
    const means = ({ count, loss, right }) =>
      count ? { loss: loss / count, accuracy: right / count } : null;
    return {
      steps,
      training: means(training),
      heldOut: means(heldOut),
      alwaysZero: new Set(alwaysZero),
    };
  }

  predictedClass() {
    const { outputs, threshold } = this.setup;
    if (outputs === 1) return Number(this.results.get(0) > threshold);
    let best = 0;
    for (let i = 1; i < outputs; i++) {
      if (this.results.get(i) > this.results.get(best)) best = i;
    }
    return best;
  }
}
