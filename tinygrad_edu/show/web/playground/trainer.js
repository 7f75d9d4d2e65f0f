// Training runs in a Web Worker, so that the controls and the plots never wait for it.

import { Cells, Program } from "./program.js";

/** The training rows, epoch after epoch. A batch may span two epochs, so that all are full. */
class RowOrder {
  constructor({ rows, shuffle, seed }) {
    this.rows = Int32Array.from(rows);
    this.shuffle = shuffle;
    this.random = seed | 1;
    this.position = 0;
  }

  /** Puts the next rows in a program's plan, by Fisher and Yates's shuffle. */
  fill(program, count) {
    const { rows, shuffle } = this;
    let { position, random } = this;
    for (let i = 0; i < count; i++) {
      // Marsaglia's xorshift. Unlike Math.random it has a seed, so a reset repeats the same run.
      random ^= random << 13;
      random ^= random >>> 17;
      random ^= random << 5;
      const other = position + (shuffle ? ((random >>> 16) * (rows.length - position)) >>> 16 : 0);
      const row = rows[other];
      rows[other] = rows[position];
      rows[position] = row;
      program.setRow(i, row);
      position = position + 1 < rows.length ? position + 1 : 0;
    }
    Object.assign(this, { position, random });
  }
}

/** Each method but `take` is a request that the page can send. */
class Trainer {
  async load({ compiled, batchSize }) {
    this.program = await Program.load(compiled);
    this.batchSize = batchSize;
    this.stepsAtOnce = 1;
  }

  restart(variables) {
    this.program.cells.variables.write(variables);
    this.steps = 0;
    this.diverged = false;
  }

  setSamples({ X, targets }) {
    this.program.setSamples(X, targets);
  }

  setOrder(order) {
    this.order = new RowOrder(order);
  }

  /** Takes `steps` steps, or as many as fit in the time. Returns all about the last one. */
  train({ steps, rate, milliseconds }) {
    const { weights, gradients, rates } = this.program.cells;
    const deadline = performance.now() + milliseconds;
    const last = this.steps + steps - 1;
    const most = Math.floor(Program.MOST_ROWS / this.batchSize);
    rates.fill(rate);
    while (this.steps < last && !this.diverged && performance.now() < deadline) {
      const started = performance.now();
      const count = Math.min(last - this.steps, this.stepsAtOnce);
      this.take(count);
      const wasQuick = performance.now() - started < 1;
      if (wasQuick && count === this.stepsAtOnce) this.stepsAtOnce = Math.min(2 * count, most);
    }
    const before = weights.read();
    if (!this.diverged) this.take(1);
    const after = weights.read();
    this.diverged ||= !after.every(Number.isFinite);
    return {
      steps: this.steps,
      diverged: this.diverged,
      rate,
      batch: Array.from({ length: this.batchSize }, (_, i) => this.program.plan[2 * i]),
      before,
      gradients: gradients.read(),
      weights: after,
    };
  }

  take(steps) {
    const { program, order, batchSize } = this;
    order.fill(program, steps * batchSize);
    const taken = program.run(steps, batchSize);
    this.steps += taken;
    this.diverged = taken < steps;
  }
}

/** The worker's main function. It answers requests in the order in which they came. */
function serveRequests() {
  const trainer = new Trainer();
  let queue = Promise.resolve();
  self.onmessage = ({ data: [method, argument] }) => {
    queue = queue
      .then(() => trainer[method](argument))
      .then(
        (result) => self.postMessage({ result }),
        (error) => self.postMessage({ error: String(error) }),
      );
  };
}

/** Starts the worker. Returns `ask(method, argument)`, which promises that method's result. */
export function startTrainer() {
  // The page is a single file, so the worker's script is made from the text of these definitions.
  const source = [Cells, Program, RowOrder, Trainer, `(${serveRequests})();`].join("\n");
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const waiting = [];
  worker.onmessage = ({ data }) => {
    const { resolve, reject } = waiting.shift();
    if (data.error) reject(new Error(data.error));
    else resolve(data.result);
  };
  worker.onerror = () => waiting.shift()?.reject(new Error("A Web Worker could not start."));
  return (method, argument) =>
    new Promise((resolve, reject) => {
      waiting.push({ resolve, reject });
      worker.postMessage([method, argument]);
    });
}
