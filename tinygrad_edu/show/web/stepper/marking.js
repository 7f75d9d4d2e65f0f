// Compares an answer with the right numbers and the usual slips, which quiz.py worked out.
import { readNumber, readNumbers, readShape } from "./numbers.js";

/** Within 1%, or correctly rounded to two digits. A tie, such as 0.145, may go either way. */
function agrees(typed, wanted) {
  if (!Number.isFinite(wanted)) return Object.is(typed, wanted);
  if (Math.abs(typed - wanted) <= 0.01 * Math.abs(wanted)) return true;
  return [1 - 1e-9, 1 + 1e-9].some((nudge) => typed === Number((wanted * nudge).toPrecision(2)));
}

/** Whether each typed number agrees with its entry in one of the `versions`. */
function matches(typed, versions) {
  return typed.every((x, i) => versions.some((version) => agrees(x, readNumber(version[i]))));
}

/** `texts` has the text of each box. A whole vector may also be typed into one of them. */
function readBoxes(texts) {
  const filled = texts.filter((text) => text.trim());
  if (filled.length === 1) return readNumbers(filled[0], texts.length);
  const numbers = texts.map(readNumber);
  return numbers.includes(null) ? null : numbers;
}

/** Returns `{ right, slip }`, or `{ unreadable }` with what to type instead. */
export function mark(question, texts) {
  if (question.boxes === null) {
    const shape = readShape(texts[0]);
    if (shape === null) return { unreadable: "Type a shape, such as (7, 5) or 7x5." };
    return { right: shape.join() === question.accepted[0].join(), slip: "" };
  }
  const typed = readBoxes(texts);
  if (typed === null) {
    const what = texts.length === 1 ? "one number" : "a number in each box";
    return { unreadable: `Type ${what}, as a decimal or a fraction.` };
  }
  if (matches(typed, question.accepted)) return { right: true, slip: "" };
  const fitting = question.slips.filter(([, numbers]) => matches(typed, [numbers]));
  const slips = new Set(fitting.map(([slip]) => slip));
  // Where two slips give the same number, to name one of them would be a guess.
  return { right: false, slip: slips.size === 1 ? [...slips][0] : "" };
}
