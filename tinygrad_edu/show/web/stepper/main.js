// Shows the frames that stepper.py wrote.
import { element } from "../common.js";

const ROLES = {
  local: "local derivative",
  chain: "upstream × local = contribution",
  rule: "the op's rule",
  shapes: "shapes",
  total: "paths meet, so they add",
  upstream: "upstream",
  previous: "from the other paths",
};
const NEUTRAL = { color: "#8b95a3", penwidth: 1.5, style: "solid" };
const DASHES = { solid: "none", dashed: "7 4", dotted: "1 5" };
const ZOOM = { least: 0.7, most: 1.9 };

function parse(word) {
  const plain = word.replaceAll("−", "-").replace(/∞|inf(inity)?/i, "Infinity");
  if (/^nan$/i.test(plain)) return NaN;
  const parts = plain.split("/").map((part) => (part === "" ? NaN : Number(part)));
  if (parts.length > 2 || parts.some(Number.isNaN)) return null;
  return parts.length === 2 ? parts[0] / parts[1] : parts[0];
}

// Right is within 1%, or correctly rounded to two digits, as 0.20 is for 0.1966.
function agrees(typed, wanted, quiz) {
  if (quiz.exact || !Number.isFinite(wanted)) return Object.is(typed, wanted);
  const near = Math.abs(typed - wanted) <= 0.01 * Math.abs(wanted) + quiz.tolerance;
  return near || typed === Number(wanted.toPrecision(2));
}

// Returns what is wrong with an answer, or "" if it is right.
function errorMessage(answer, quiz) {
  const wanted = quiz.answer.map(parse);
  const spelt = wanted.length === 1 ? answer.replace(/(\d),(\d)/, "$1.$2") : answer;
  const typed = spelt
    .split(/[\s,;[\]()]+/)
    .filter(Boolean)
    .map(parse);
  if (typed.length !== wanted.length || typed.includes(null)) {
    return wanted.length === 1 ? "Type one number." : `Type ${wanted.length} numbers, with commas.`;
  }
  if (typed.every((x, i) => agrees(x, wanted[i], quiz))) return "";
  if (typed.every((x, i) => agrees(-x, wanted[i], quiz))) return "✗ Not yet: mind the sign.";
  return quiz.previous ? "✗ Not yet. Did you add the other paths?" : "✗ Not yet. Try again.";
}

export function start(root, { nodes, frames }) {
  const part = (name) => root.querySelector(`.bp-${name}`);
  const drawn = (name) => [...root.querySelectorAll(`svg .${name}`)];
  const svg = root.querySelector("svg");
  const solved = new Set();
  let current = 0;
  let timer = null;

  for (const line of root.querySelectorAll("svg .edge > path")) {
    const halo = line.cloneNode();
    halo.setAttribute("class", "bp-halo");
    line.before(halo);
  }

  const asking = (at) => part("quiz").checked && "quiz" in frames[at] && !solved.has(at);

  // Later frames would give the answer away, so the quiz stops at its first open question.
  function farthest() {
    const open = frames.findIndex((_, at) => asking(at));
    return open < 0 ? frames.length - 1 : open;
  }

  function paint(name, stroke, labelled) {
    for (const piece of drawn(name)) {
      piece.classList.remove("bp-waiting");
      for (const shape of piece.querySelectorAll("path:not(.bp-halo), polygon, ellipse")) {
        shape.style.stroke = stroke.color;
        if (shape.tagName !== "path") shape.style.fill = stroke.color;
        else
          Object.assign(shape.style, {
            strokeWidth: stroke.penwidth,
            strokeDasharray: DASHES[stroke.style],
          });
      }
      for (const label of piece.querySelectorAll("text"))
        label.style.visibility = labelled ? "" : "hidden";
    }
  }

  // The graph is played from its start each time, so going back needs no undoing.
  function showGraph() {
    const lines = nodes.map((_, i) => drawn(`node-${i}`)[0].querySelectorAll("text"));
    for (const frame of frames) for (const name of frame.edges) paint(name, NEUTRAL, false);
    for (const piece of [...drawn("node:not(.connector)"), ...drawn("edge")]) {
      piece.classList.remove("bp-active");
      piece.classList.add("bp-waiting");
    }
    for (const [, value, gradient] of lines) value.textContent = gradient.textContent = "";

    frames.slice(0, current + 1).forEach((frame, at) => {
      for (const i of frame.nodes) {
        drawn(`node-${i}`)[0].classList.remove("bp-waiting");
        lines[i][1].textContent = nodes[i].value;
      }
      const stroke = frame.stroke && !asking(at) ? frame.stroke : NEUTRAL;
      for (const name of frame.edges) paint(name, stroke, "stroke" in frame);
      if (frame.gradient) {
        const line = lines[frame.gradient.node][2];
        line.textContent = asking(at) ? "grad ?" : frame.gradient.text;
        line.style.fill = asking(at) ? "" : frame.gradient.colour;
      }
    });
    const { nodes: litNodes, edges: litEdges } = frames[current];
    const lit = [...litNodes.map((i) => `node-${i}`), ...litEdges].flatMap(drawn);
    for (const piece of lit) piece.classList.add("bp-active");
    follow(lit[0]);
  }

  // A large graph keeps a readable size, and scrolls to where the work is.
  function follow(piece) {
    const view = part("graph");
    const { width, height } = svg.viewBox.baseVal;
    const fit = Math.min((view.offsetWidth - 4) / width, (view.offsetHeight - 4) / height);
    const zoom = Math.min(Math.max(fit, ZOOM.least), ZOOM.most);
    Object.assign(svg.style, { width: `${width * zoom}px`, height: `${height * zoom}px` });
    const [box, frame] = [piece.getBoundingClientRect(), view.getBoundingClientRect()];
    view.scrollLeft += (box.left + box.right - frame.left - frame.right) / 2;
    view.scrollTop += (box.top + box.bottom - frame.top - frame.bottom) / 2;
  }

  // What a student needs for the step, and nothing that holds its result.
  function givens({ rows, quiz }) {
    return [
      { role: "upstream", sides: quiz.upstream },
      ...rows.filter((row) => row.role === "local"),
      ...rows
        .filter((row) => row.role === "rule")
        .map((row) => ({ ...row, sides: [...row.sides.slice(0, 2), "?"] })),
      ...(quiz.previous ? [{ role: "previous", sides: [quiz.previous] }] : []),
    ];
  }

  function showPanel(verdict) {
    const frame = frames[current];
    const open = asking(current);
    part("phase").textContent = `${frame.phase} pass`;
    part("title").textContent = frame.title;
    part("rows").replaceChildren();
    for (const { role, sides } of open ? givens(frame) : frame.rows) {
      if (role in ROLES) part("rows").append(element("div", "bp-role", ROLES[role]));
      const equation = element("div", "bp-equation", "");
      equation.append(...sides.map((side, i) => element("div", "", i ? `= ${side}` : side)));
      part("rows").append(equation);
    }
    const typing = part("ask").contains(document.activeElement);
    part("ask").hidden = !open;
    part("question").textContent = open ? `${frame.quiz.question} =` : "";
    part("answer").value = "";
    part("verdict").textContent = verdict;
    if (open && root.contains(document.activeElement))
      part("answer").focus({ preventScroll: true });
    else if (typing) root.focus({ preventScroll: true });
  }

  function go(to, verdict = "") {
    const last = farthest();
    current = Math.max(0, Math.min(to, last));
    if (current === last) play(false);
    part("slider").value = current;
    part("count").textContent = `${current + 1} / ${frames.length}`;
    for (const name of ["first", "back"]) part(name).ariaDisabled = current === 0;
    for (const name of ["next", "last"]) part(name).ariaDisabled = current === last;
    showGraph();
    showPanel(verdict);
  }

  function play(on) {
    clearInterval(timer);
    timer = on ? setInterval(() => go(current + 1), 1500) : null;
    part("play").textContent = on ? "Pause" : "Play";
  }

  function move(to) {
    play(false);
    go(to);
  }

  function solve(verdict) {
    solved.add(current);
    go(current, verdict);
  }

  function check() {
    const wrong = errorMessage(part("answer").value, frames[current].quiz);
    if (wrong) part("verdict").textContent = wrong;
    else solve("✓ Right.");
  }

  const moves = {
    first: () => move(0),
    back: () => move(current - 1),
    next: () => move(current + 1),
    last: () => move(frames.length),
  };
  const keys = {
    Home: moves.first,
    ArrowLeft: moves.back,
    ArrowRight: moves.next,
    End: moves.last,
  };
  for (const [name, action] of Object.entries(moves)) part(name).onclick = action;
  part("play").onclick = () => {
    const on = timer === null;
    if (on) go(current === frames.length - 1 ? 0 : current + 1);
    play(on && current < farthest());
  };
  part("slider").max = frames.length - 1;
  part("slider").oninput = () => move(Number(part("slider").value));
  part("quiz").onchange = () => {
    solved.clear();
    move(current);
  };
  part("check").onclick = check;
  part("reveal").onclick = () => solve("");

  const alone = document.body.classList.contains("backprop-page");
  (alone ? document : root).addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const typing = event.target === part("answer");
    const action = typing && event.key === "Enter" ? check : keys[event.key];
    if (typing || action) event.stopPropagation(); // a notebook has its own uses for keys
    if (!action || (typing && action !== check && part("answer").value)) return;
    event.preventDefault();
    action();
  });
  new ResizeObserver(showGraph).observe(part("stage"));
  go(0);
}
