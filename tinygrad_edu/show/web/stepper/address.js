// Keeps the step in the address, as #12, and the quiz in the browser's history. A reload keeps both.
import { fillsWindow } from "../common.js";

/** The step that the address names, counted from 0. */
export function stepInAddress() {
  return fillsWindow() && /^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) - 1 : 0;
}

/** The file may have been saved again with other numbers. The old answers then mean nothing. */
function solutions(quiz) {
  return quiz.questions.map((question) => question.solution).join();
}

export function restoreQuiz(quiz) {
  if (!fillsWindow() || history.state?.solutions !== solutions(quiz)) return;
  quiz.on = history.state.on;
  quiz.records = history.state.records;
}

export function remember(step, quiz) {
  if (!fillsWindow()) return; // a notebook's address is not ours
  const state = { on: quiz.on, records: quiz.records, solutions: solutions(quiz) };
  try {
    history.replaceState(state, "", `#${step + 1}`);
  } catch {
    // Some frames forbid it, and Safari limits how often. The page works all the same.
  }
}
