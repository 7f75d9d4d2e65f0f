// The size of the picture, and which part of it is in view.
import { clamp, isPhone } from "../common.js";

export class Zoom {
  constructor(view) {
    this.view = view;
    this.svg = view.querySelector("svg");
    this.size = this.svg.viewBox.baseVal;
    this.size.width += 16; // a number at the right edge is longer than the name in its place
    this.chosen = null; // a scale, "whole", or null to leave it to `automatic`
    this.scale = 1;
    this.groups = [];
    const lines = [...this.svg.querySelectorAll(".bp-piece text")];
    this.fontSize = Math.min(...lines.map((line) => Number(line.getAttribute("font-size"))));
    this.listenToWheel();
    this.listenToPinch();
    this.listenToDrag();
  }

  /** The scale at which the whole picture fits. */
  whole() {
    const { offsetWidth, offsetHeight } = this.view;
    return Math.min((offsetWidth - 2) / this.size.width, (offsetHeight - 2) / this.size.height);
  }

  /** The scale at which the picture's text is as large as the page's. */
  natural() {
    return Number.parseFloat(getComputedStyle(this.view).fontSize) / this.fontSize;
  }

  /** The smallest scale that can be read: on a projector, text of at least 16 pixels. */
  legible() {
    const natural = this.natural();
    return isPhone() ? 0.8 * natural : Math.max(0.6 * natural, 16.1 / this.fontSize);
  }

  /** The whole picture if its text is then legible. If not, a part of it that fills the view. */
  automatic() {
    const [natural, legible] = [this.natural(), this.legible()];
    if (this.whole() >= legible) return Math.min(this.whole(), 1.6 * natural);
    return clamp((this.view.offsetHeight - 16) / this.size.height, legible, 1.1 * natural);
  }

  /** Brings `groups` into view. */
  follow(groups, behavior) {
    this.groups = groups;
    if (this.chosen === "whole") this.resize(Math.min(this.whole(), this.automatic()));
    else this.resize(this.chosen ?? this.automatic());
    if (!groups.length) return;
    const boxes = groups.map((group) => group.getBoundingClientRect());
    const frame = this.view.getBoundingClientRect();
    const left = this.view.scrollLeft + distanceToScroll(boxes, frame, "left", "right");
    const top = this.view.scrollTop + distanceToScroll(boxes, frame, "top", "bottom");
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.view.scrollTo({ left, top, behavior: calm ? "instant" : behavior });
  }

  resize(scale) {
    this.scale = scale;
    this.svg.style.width = `${this.size.width * scale}px`;
    this.svg.style.height = `${this.size.height * scale}px`;
  }

  choose(chosen) {
    this.chosen = chosen;
    this.view.dispatchEvent(new Event("zoom"));
  }

  toggleWhole() {
    this.choose(this.chosen === "whole" ? null : "whole");
    this.follow(this.groups, "instant");
  }

  /** Zooms about a point of the screen or, without one, about the current step. */
  by(factor, point) {
    const before = this.svg.getBoundingClientRect();
    this.choose(clamp(this.scale * factor, Math.min(this.whole(), 0.5), 8));
    if (!point) return this.follow(this.groups, "instant");
    this.resize(this.chosen);
    const after = this.svg.getBoundingClientRect();
    const growth = after.width / before.width;
    this.view.scrollLeft += after.left + (point.x - before.left) * growth - point.x;
    this.view.scrollTop += after.top + (point.y - before.top) * growth - point.y;
  }

  listenToWheel() {
    this.view.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return; // a touchpad's pinch also arrives as Ctrl and the wheel
      event.preventDefault();
      this.by(Math.exp(-clamp(event.deltaY, -20, 20) / 100), event);
    });
  }

  listenToPinch() {
    let lastGap = null;
    this.view.addEventListener("touchstart", () => (lastGap = null), { passive: true });
    const onMove = ({ touches: [a, b] }) => {
      if (!b) return;
      const gap = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
      const middle = { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2 };
      if (lastGap) this.by(gap / lastGap, middle);
      lastGap = gap;
    };
    this.view.addEventListener("touchmove", onMove, { passive: true });
  }

  /** A finger scrolls the view by itself. This lets a mouse do the same. */
  listenToDrag() {
    let start = null;
    this.view.addEventListener("pointerdown", (event) => (start = event));
    this.view.addEventListener("pointermove", (event) => {
      if (!start || event.pointerType !== "mouse" || event.buttons !== 1) return;
      if (Math.hypot(event.x - start.x, event.y - start.y) < 5) return;
      this.view.setPointerCapture(event.pointerId); // so the drag does not end as a click on a box
      this.view.scrollBy(-event.movementX, -event.movementY);
    });
  }
}

/** Along one axis: 0 if the boxes are well inside the frame, or else what centres them. */
function distanceToScroll(boxes, frame, start, end) {
  const room = frame[end] - frame[start];
  const least = Math.min(...boxes.map((box) => box[start]));
  const most = Math.max(...boxes.map((box) => box[end]));
  if (least > frame[start] + room / 8 && most < frame[end] - room / 8) return 0;
  const centring = (least + most - frame[start] - frame[end]) / 2;
  // They may not all fit. The first box is what the step is about, so that one must be in view.
  const [first] = boxes;
  const margin = clamp((room - first[end] + first[start]) / 2, 0, 16);
  return clamp(centring, first[end] + margin - frame[end], first[start] - margin - frame[start]);
}
