// Brings the SVG to the state of one step. A piece is all the SVG groups of one class.

const DASHES = { solid: "none", dashed: "7 4", dotted: "1 5" };
const UNKNOWN = { color: "var(--neutral)", penwidth: 1.5, style: "solid" };
const OUTLINES = ":scope > :is(path, polygon, ellipse):not(.bp-halo)";

export class Picture {
  /** `colours` has a CSS variable for each fixed colour, so that the picture follows the theme. */
  constructor(svg, frames, colours) {
    this.frames = frames;
    this.themed = (colour) => colours[colour] ?? colour;
    for (const name of ["fill", "stroke"]) {
      for (const shape of svg.querySelectorAll(`[${name}]`)) {
        shape.setAttribute(name, this.themed(shape.getAttribute(name)));
      }
    }
    const names = frames.flatMap((frame) => [
      ...frame.active,
      ...frame.changes.map((c) => c.piece),
    ]);
    this.pieces = new Map(names.map((name) => [name, [...svg.getElementsByClassName(name)]]));
    this.all = this.groups([...this.pieces.keys()]);
    this.firstTexts = new Map(linesOf(this.all).map((line) => [line, line.textContent]));
    for (const group of this.all) {
      group.classList.add("bp-piece");
      addHalo(group);
    }
  }

  groups(names) {
    return names.flatMap((name) => this.pieces.get(name));
  }

  /** Plays the steps from the first, so going back needs no undoing. Returns the active groups. */
  show(step, asking) {
    this.reset();
    for (const [at, frame] of this.frames.slice(0, step + 1).entries()) {
      for (const group of this.groups(frame.active)) group.classList.remove("bp-waiting");
      for (const change of frame.changes)
        this.apply(asking && at === step ? asked(change) : change);
    }
    const active = this.groups(this.frames[step].active);
    for (const group of active) group.classList.add("bp-active");
    return active;
  }

  reset() {
    for (const group of this.all) {
      group.classList.remove("bp-active");
      group.classList.add("bp-waiting");
      for (const child of group.children) child.style.cssText = "";
    }
    for (const [line, text] of this.firstTexts) line.textContent = text;
    centre([...this.firstTexts.keys()]);
  }

  apply({ piece, line, text, colour, stroke }) {
    const groups = this.pieces.get(piece);
    const target = line === null ? null : linesOf(groups)[line];
    if (target) {
      target.textContent = text;
      target.style.fill = this.themed(colour);
      if (linesOf(groups).length === 1) widen(groups[0], text, this.firstTexts.get(target));
    }
    if (stroke) for (const group of groups) paint(group, this.themed(stroke.color), stroke);
  }

  /** The last step that is about the piece under a click, which is the step of its gradient. */
  stepOf(clicked) {
    const holds = (name) => this.pieces.get(name).some((group) => group.contains(clicked));
    const about = this.frames.findLastIndex((frame) => frame.active.slice(0, 1).some(holds));
    return about >= 0 ? about : this.frames.findLastIndex((frame) => frame.active.some(holds));
  }
}

/** During a question, neither the text, nor its colour, nor a line may give the number away. */
function asked(change) {
  return { ...change, text: change.asked, colour: "var(--text)", stroke: change.stroke && UNKNOWN };
}

function linesOf(groups) {
  return groups.flatMap((group) => [...group.querySelectorAll("text")]);
}

/** Graphviz places some lines by their left end. These would be off centre with another text. */
function centre(lines) {
  const leftAligned = lines.filter((line) => line.getAttribute("text-anchor") === "start");
  const widths = leftAligned.map((line) => line.getComputedTextLength());
  for (const [i, line] of leftAligned.entries()) {
    if (widths[i] === 0) continue; // it is not on the screen yet
    line.setAttribute("x", Number(line.getAttribute("x")) + widths[i] / 2);
    line.setAttribute("text-anchor", "middle");
  }
}

/** A tag grows with its text, as when a weight of 0.4 becomes 0.3589. */
function widen(group, text, firstText) {
  if (!group.classList.contains("node")) return;
  const growth = Math.max(1, (text.length / firstText.length) ** 1.2); // digits are wide
  for (const outline of group.querySelectorAll("path")) outline.style.scale = `${growth} 1`;
}

/** A wide copy of the outline, behind it, which lights up when the piece is active. */
function addHalo(group) {
  const outline = group.querySelector(OUTLINES);
  if (!outline) return;
  const halo = outline.cloneNode();
  halo.setAttribute("class", "bp-halo");
  outline.before(halo);
}

function paint(group, colour, stroke) {
  const isArrow = group.classList.contains("edge");
  for (const shape of group.querySelectorAll(OUTLINES)) {
    shape.style.stroke = colour;
    if (isArrow && shape.tagName === "polygon") {
      shape.style.fill = colour; // the arrowhead
    } else {
      shape.style.strokeWidth = stroke.penwidth;
      shape.style.strokeDasharray = DASHES[stroke.style];
    }
  }
}
