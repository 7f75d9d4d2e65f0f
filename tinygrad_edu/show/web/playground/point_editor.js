// Adding, moving and removing points in the plot: by mouse, by touch and by keyboard.

import { element, onClicks, part } from "../common.js";
import { MARKERS } from "./drawing.js";
import { trainingRows } from "./points.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ERASER = -1; // in place of a class

export class PointEditor {
  constructor(root, session, plot) {
    Object.assign(this, { root, session, plot });
    this.canvas = plot.surface.canvas;
    this.held = null; // the point that is being moved
    this.cursor = null; // the keyboard's position
    const listeners = {
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.moveHeld(this.numbersAt(event)),
      pointerup: (event) => this.release(event),
      pointercancel: () => this.letGo(),
      touchstart: (event) => this.held && event.preventDefault(), // elsewhere, a finger scrolls
      keydown: (event) => this.useKey(event),
      blur: () => this.letGo(),
    };
    for (const [name, listener] of Object.entries(listeners)) {
      this.canvas.addEventListener(name, (event) => this.enabled && listener(event));
    }
    onClicks(root, { restore: () => session.restorePoints() });
  }

  /** Makes a button for each class. They are also the plot's legend. */
  load() {
    const { classes, features, outputs } = this.session.setup;
    this.enabled = features.length === 2 && (Boolean(classes) || outputs === 1);
    this.tool = 0;
    this.letGo();
    this.canvas.tabIndex = this.enabled ? 0 : -1;
    for (const name of ["restore", "edit-hint"]) part(this.root, name).hidden = !this.enabled;
    part(this.root, "new-target").hidden = !this.enabled || Boolean(classes);
    const tools = (classes ?? (this.enabled ? ["Add"] : [])).map((name, label) => {
      const marker = element("span", "", classes ? `${MARKERS[label % MARKERS.length]} ` : "");
      marker.style.color = `var(--class-${label})`;
      return this.toolButton(label, marker, name);
    });
    if (this.enabled) tools.push(this.toolButton(ERASER, "Remove"));
    part(this.root, "tools").replaceChildren(...tools);
  }

  toolButton(tool, ...label) {
    if (!this.enabled) return element("span", "", ...label);
    const button = element("button", "", ...label);
    button.title = button.textContent;
    button.ariaPressed = String(tool === this.tool);
    button.addEventListener("click", () => {
      this.tool = tool;
      for (const other of button.parentNode.children) other.ariaPressed = String(other === button);
    });
    return button;
  }

  numbersAt(event) {
    return this.plot.axes.numbersAt(event.offsetX, event.offsetY);
  }

  /** The nearest point, if one is within `reach` pixels. */
  pointNear([x1, x2], reach) {
    const { axes } = this.plot;
    const distance = ({ x }) => Math.hypot(axes.x(x[0]) - axes.x(x1), axes.y(x[1]) - axes.y(x2));
    const nearest = this.session.points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return distance(nearest) <= reach ? nearest : null;
  }

  press(event) {
    if (event.button !== 0) return;
    const reach = this.plot.surface.em * (event.pointerType === "touch" ? 1.2 : 0.7);
    this.letGo();
    this.held = this.pointNear(this.numbersAt(event), reach);
    this.isPressed = true;
    this.canvas.setPointerCapture(event.pointerId);
  }

  release(event) {
    if (this.isPressed && this.tool === ERASER) this.remove(this.held);
    else if (this.isPressed && !this.held) this.add(this.numbersAt(event));
    this.letGo();
  }

  letGo() {
    Object.assign(this, { held: null, cursor: null, isPressed: false });
    this.session.changed = true;
  }

  moveHeld(x) {
    if (!this.held) return;
    this.held.x = x;
    this.session.pointsMoved();
  }

  add(x) {
    const target = [part(this.root, "new-target").querySelector("input").valueAsNumber || 0];
    const { classes, classTargets } = this.session.setup;
    const label = classes ? this.tool : undefined;
    this.session.points.push({ x, label, target: classTargets?.[label] ?? target, heldOut: false });
    this.session.pointsAddedOrRemoved();
  }

  remove(point) {
    const { points } = this.session;
    if (!point || (!point.heldOut && trainingRows(points).length === 1)) return;
    points.splice(points.indexOf(point), 1);
    this.session.pointsAddedOrRemoved();
  }

  /** Arrows move the cursor, and with Shift the point under it. Enter adds, and Delete removes. */
  useKey(event) {
    const { key } = event;
    if (!Object.hasOwn(ARROWS, key) && !["Enter", "Delete", "Backspace"].includes(key)) return;
    event.preventDefault();
    event.stopPropagation();
    const { axes } = this.plot;
    const stride = axes.width / 40;
    this.cursor ??= axes.numbersAt(axes.left + axes.width / 2, axes.top + axes.height / 2);
    const point = this.pointNear(this.cursor, stride);
    if (Object.hasOwn(ARROWS, key)) {
      const [right, down] = ARROWS[key];
      const [x, y] = [axes.x(this.cursor[0]), axes.y(this.cursor[1])];
      this.cursor = axes.numbersAt(x + right * stride, y + down * stride);
      this.held = event.shiftKey ? point : null;
      this.moveHeld(this.cursor);
      this.held = null;
    } else if (key === "Enter" && this.tool !== ERASER) {
      this.add(this.cursor);
    } else {
      this.remove(point);
    }
    this.session.changed = true;
  }
}
