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

  /** Calls `visit(row, loss)` for each sample, while `this.results` are that sample's. */
  forEachSample(X, targets, visit) {
    const { program, setup } = this;
    const count = X.length / setup.features.length;
    const targetWidth = setup.targets.length / setup.heldOut.length;
    program.setSamples(X, targets ?? new Float64Array(count * targetWidth));
    for (let row = 0; row < count; row++) {
      program.setRow(0, row);
      program.run(1, 1);
      visit(row, program.losses[0]);
    }
  }

  /** For each of the `wanted` results, its value on every sample. */
  responses(X, wanted) {
    const columns = wanted.map(() => new Float64Array(X.length / this.setup.features.length));
    this.forEachSample(X, null, (row) => {
      for (let i = 0; i < wanted.length; i++) columns[i][row] = this.results.get(wanted[i]);
    });
    return columns;
  }

  /** The mean loss and the accuracy of both sets, and the results that are 0 on every sample. */
  measure(points, { X, targets }) {
    const [training, heldOut] = [0, 1].map(() => ({ count: 0, loss: 0, right: 0 }));
    let alwaysZero = Array.from({ length: this.results.length }, (_, i) => i);
    const isZero = (i) => this.results.get(i) === 0;
    this.forEachSample(X, targets, (row, loss) => {
      const totals = points[row].heldOut ? heldOut : training;
      totals.count += 1;
      totals.loss += loss;
      totals.right += this.predictedClass() === points[row].label;
      if (totals === training && !alwaysZero.every(isZero)) alwaysZero = alwaysZero.filter(isZero);
    });
    const means = ({ count, loss, right }) =>
      count ? { loss: loss / count, accuracy: right / count } : null;
    return { training: means(training), heldOut: means(heldOut), alwaysZero: new Set(alwaysZero) };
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
