// The state of the quiz: which questions are open, and how the others went.
import { mark } from "./marking.js";

const TRIES = 2; // then the right number is shown, and the next question starts from it

export class Quiz {
  constructor(frames) {
    this.on = false;
    this.questions = frames.flatMap((frame, step) => frame.questions.map((q) => ({ ...q, step })));
    this.restart();
  }

  restart() {
    this.records = this.questions.map(() => ({ tries: 0, done: false, missed: false, slip: "" }));
  }

  recordOf(question) {
    return this.records[this.questions.indexOf(question)];
  }

  /** The first open question at this step or after it. */
  nextOpen(step) {
    if (!this.on) return undefined;
    return this.questions.find((question, i) => question.step >= step && !this.records[i].done);
  }

  /** Marks an answer, and returns what to tell the student. */
  answer(question, texts) {
    const { right, slip, unreadable } = mark(question, texts);
    if (unreadable) return { text: unreadable, kind: "" };
    const record = this.recordOf(question);
    record.tries += 1;
    record.done = right || record.tries === TRIES;
    if (right) return { text: "✓ Right.", kind: "bp-right" };
    record.missed = true;
    record.slip ||= slip;
    const next = record.done ? `Go on from ${question.solution}.` : "Try again.";
    return { text: `✗ ${slip || "Not right."} ${next}`, kind: "bp-wrong" };
  }

  reveal(question) {
    Object.assign(this.recordOf(question), { done: true, missed: true });
    return { text: `Go on from ${question.solution}.`, kind: "" };
  }

  score() {
    const tried = this.records.filter((record) => record.done || record.missed).length;
    const missed = this.questions
      .map((question, i) => ({ ...question, ...this.records[i] }))
      .filter((question) => question.missed);
    return { right: tried - missed.length, tried, left: this.questions.length - tried, missed };
  }
}
