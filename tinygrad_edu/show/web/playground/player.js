// Play and pause: asks for steps at the chosen speed, and has the views drawn once a frame.

/** Steps a second. */
export const SPEEDS = [1, 3, 10, 30, 100, 300, 1000, 3000, 10000, 100000, Infinity];
const FRAME = 16; // milliseconds
const SLICE = FRAME / 2; // the worker answers this often, so that each frame has new weights
const QUEUED = 4; // requests: the worker goes on with them while the page draws

export class Player {
  constructor(session, draw) {
    this.session = session;
    this.draw = draw;
    this.playing = false;
    this.ready = false; // false while a setup loads
    this.speed = SPEEDS[0];
    this.due = 0; // steps
    this.lastFrame = 0;
    this.nextDraw = 0;
  }

  toggle() {
    this.playing = !this.playing;
    this.due = 1;
    this.session.changed = true;
  }

  step() {
    this.playing = false;
    if (this.ready) this.session.train(1);
  }

  get isTraining() {
    return this.ready && this.playing && !this.session.state.diverged;
  }

  /** Call it in each animation frame. A hidden tab has none, so it does not train. */
  frame(now) {
    const { session } = this;
    const seconds = Math.min(now - this.lastFrame, 100) / 1000;
    this.lastFrame = now;
    if (session.state?.diverged) this.playing = false;
    if (this.isTraining && this.speed === Infinity) {
      this.keepWorkerBusy();
    } else if (this.isTraining) {
      this.due = Math.min(this.due + this.speed * seconds, 1 + this.speed);
      if (this.due >= 1 && !session.pending) {
        session.train(Math.floor(this.due), FRAME);
        this.due %= 1;
      }
    }
    if (this.ready) session.measure(FRAME / 4);
    if (this.ready && session.changed && now >= this.nextDraw) {
      const started = performance.now();
      session.changed = false;
      this.draw();
      // A large model is drawn less often, which leaves time for the controls.
      const cost = performance.now() - started;
      this.nextDraw = cost > FRAME ? now + 3 * cost : 0;
    }
  }

  keepWorkerBusy() {
    const isSeen = performance.now() - this.lastFrame < 500;
    while (isSeen && this.isTraining && this.speed === Infinity && this.session.pending < QUEUED) {
      this.session.train(Infinity, SLICE).then(() => this.keepWorkerBusy());
    }
  }
}
