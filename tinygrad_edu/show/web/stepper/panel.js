// Writes a step's equations, its question and the quiz's score into the panel.
import { element, isPhone, part } from "../common.js";

const ROLES = {
  local: "local derivative",
  chain: "upstream × local",
  rule: "the op's rule",
  shapes: "shapes",
  total: "paths meet, so they add",
  forward: "forward pass",
  upstream: "upstream gradient",
  previous: "from the other paths",
  hint: "hint",
};
const MATRIX = /(\[\[[-−\d.,e∞Na [\]]+?\]\])/; // as Python prints a small one

export function showRows(root, rows) {
  part(root, "rows").replaceChildren(
    ...rows.map(({ role, sides: [name, ...others] }) => {
      const sides = others.map((side) => element("span", "", ...withMatrices(`= ${side}`)));
      const equation = element(
        "div",
        `bp-equation bp-is-${role}`,
        element("span", "", name),
        ...sides,
      );
      if (!Object.hasOwn(ROLES, role)) return equation;
      return element("div", "bp-row", element("div", "bp-role", ROLES[role]), equation);
    }),
  );
}

/** A long sum breaks between its terms, and not inside a name. */
function asTerms(text) {
  return text
    .split(/(?<= )(?=[+×] )|(?<=\) )(?=· \()/)
    .map((term) => element("span", "bp-term", term));
}

/** The text in parts, with each matrix set out in rows and columns. */
function withMatrices(text) {
  return text.split(MATRIX).flatMap((piece, i) => {
    if (i % 2 === 0) return asTerms(piece);
    const rows = piece
      .slice(2, -2)
      .split("], [")
      .map((row) => row.split(", "));
    const matrix = element("span", "bp-matrix", ...rows.flat().map((x) => element("span", "", x)));
    matrix.style.gridTemplateColumns = `repeat(${rows[0].length}, auto)`;
    return matrix;
  });
}

/** A box for each entry of the answer, or one box for a shape. */
export function showQuestion(root, question) {
  const [rows, columns] = question.boxes ?? [1, 1];
  const boxes = Array.from({ length: rows * columns }, (_, i) => {
    const place = `, row ${Math.floor(i / columns) + 1}, column ${(i % columns) + 1}`;
    return Object.assign(element("input", "bp-answer"), {
      type: "text",
      ariaLabel: question.name + (rows * columns > 1 ? place : ""),
      placeholder: question.boxes ? "" : "rows x columns",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: false,
    });
  });
  const width = question.boxes ? (columns > 1 ? "4.5em" : "6em") : "8em";
  part(root, "question").textContent = `${question.name} =`;
  part(root, "boxes").style.gridTemplateColumns = `repeat(${columns}, minmax(0, ${width}))`;
  part(root, "boxes").replaceChildren(...boxes);
}

export function showVerdict(root, { text, kind }) {
  part(root, "verdict").className = `bp-verdict ${kind}`;
  part(root, "verdict").textContent = text;
}

/** Each missed question is a button, which calls `goTo` with its step. */
export function showScore(root, { right, tried, left, missed }, goTo) {
  const rest = left ? `, and ${left} not tried` : "";
  part(root, "score").textContent = `Score: ${right} of ${tried} at the first try${rest}.`;
  const buttons = missed.map(({ name, slip, step }) => {
    const button = element("button", "bp-wrong", `✗ ${name}${slip && `: ${slip}`}`);
    button.type = "button";
    button.addEventListener("click", () => goTo(step));
    return button;
  });
  part(root, "missed").replaceChildren(...buttons);
}

/** The largest text that fits. If need be the panel grows, then the text shrinks, then it scrolls. */
export function fitText(root) {
  const [panel, working] = [part(root, "panel"), part(root, "working")];
  const normal = Number.parseFloat(getComputedStyle(panel).fontSize);
  const [smallest, largest] = isPhone() ? [13, 1.1 * normal] : [16, 1.5 * normal];
  panel.style.setProperty("--smallest", `${smallest}px`);
  for (let size = largest; ; size = Math.max(0.93 * size, smallest)) {
    panel.style.setProperty("--size", `${size}px`);
    panel.classList.toggle("bp-tall", size < 1.05 * normal);
    const overflows = [panel, working].some((box) => box.scrollHeight > box.clientHeight + 1);
    if (!overflows || size === smallest) return;
  }
}
