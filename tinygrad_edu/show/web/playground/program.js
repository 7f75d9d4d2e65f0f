// Runs what the compiler made. The model, its gradient and the optimiser are all in there.

/** A vector whose numbers lie at scattered addresses in a program's memory. */
export class Cells {
  /** `table` has two entries for each number: its address, and its size in bytes. */
  constructor(program, table) {
    this.program = program;
    this.table = new Int32Array(table);
    this.length = this.table.length / 2;
  }

  get(i) {
    const address = this.table[2 * i];
    const { view } = this.program;
    if (this.table[2 * i + 1] === 4) return view.getFloat32(address, true);
    return view.getFloat64(address, true);
  }

  set(i, number) {
    const address = this.table[2 * i];
    const { view } = this.program;
    if (this.table[2 * i + 1] === 4) view.setFloat32(address, number, true);
    else view.setFloat64(address, number, true);
  }

  read() {
    const numbers = new Float64Array(this.length);
    for (let i = 0; i < this.length; i++) numbers[i] = this.get(i);
    return numbers;
  }

  write(numbers) {
    for (let i = 0; i < this.length; i++) this.set(i, numbers[i]);
  }

  fill(number) {
    for (let i = 0; i < this.length; i++) this.set(i, number);
  }
}

/** Its memory holds the program's own arrays, then a plan, the losses, X and the targets. */
export class Program {
  static MOST_ROWS = 16384; // in a plan, which lists the rows of X for some steps

  static async load(compiled) {
    const memory = new WebAssembly.Memory({ initial: 1 });
    const env = { __linear_memory: memory };
    for (const name of ["sin", "cos", "pow", "atan"]) {
      env[name] = Math[name];
      env[`${name}f`] = Math[name]; // C's name for the same function on float32
    }
    const { instance } = await WebAssembly.instantiate(compiled.code, { env });
    return new Program(compiled, memory, instance.exports.run);
  }

  constructor(compiled, memory, driver) {
    this.memory = memory;
    this.driver = driver;
    this.start = compiled.start;
    this.planAt = Math.ceil(compiled.memory.byteLength / 8) * 8;
    this.lossesAt = this.planAt + 8 * Program.MOST_ROWS;
    this.samplesAt = this.lossesAt + 8 * Program.MOST_ROWS;
    this.setSamples([], []);
    new Uint8Array(memory.buffer).set(new Uint8Array(compiled.memory));
    this.cells = {};
    for (const [name, table] of Object.entries(compiled.cells)) {
      this.cells[name] = new Cells(this, table);
    }
  }

  /** Both are flat, with one sample after another. */
  setSamples(X, targets) {
    this.targetsAt = this.samplesAt + 8 * X.length;
    const missing = this.targetsAt + 8 * targets.length - this.memory.buffer.byteLength;
    if (missing > 0) this.memory.grow(Math.ceil(missing / 65536));
    const { buffer } = this.memory; // a new one, if the memory grew
    new Float64Array(buffer, this.samplesAt).set(X);
    new Float64Array(buffer, this.targetsAt).set(targets);
    this.view = new DataView(buffer);
    this.plan = new Int32Array(buffer, this.planAt, 2 * Program.MOST_ROWS);
    this.losses = new Float64Array(buffer, this.lossesAt, Program.MOST_ROWS);
  }

  setRow(position, row) {
    this.plan[2 * position] = row; // the low half of a 64-bit integer
  }

  /** Takes `steps` steps of the plan. Returns fewer if a loss is undefined or not finite. */
  run(steps, batchSize) {
    const { start, samplesAt, targetsAt, planAt, lossesAt } = this;
    const stop = BigInt(steps);
    const rows = BigInt(steps * batchSize);
    return Number(this.driver(start, samplesAt, targetsAt, planAt, lossesAt, 0n, stop, rows, 1n));
  }
}
