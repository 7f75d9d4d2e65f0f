// What the plots share: colours, numbers as text, a sharp canvas, axes, markers and heat maps.

import { clamp, themeColour } from "../common.js";

const COLOUR_NAMES = ["text", "muted", "background", "border", "neutral", "positive", "negative"];

/** The theme's colours by name, and a list of those of the classes. */
export function paletteOf(root) {
  const palette = {};
  for (const name of [...COLOUR_NAMES, "batch"]) palette[name] = themeColour(root, name);
  palette.classes = Array.from({ length: 10 }, (_, i) => themeColour(root, `class-${i}`));
  return palette;
}

export function channels(colour) {
  return colour.match(/\d+/g).slice(0, 3).map(Number);
}

export function formatNumber(number, digits = 4) {
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞");
  const size = Math.abs(number);
  const isPlain = size === 0 || (size >= 0.001 && size < 1e7);
  const rounded = Number(number.toPrecision(digits));
  return (isPlain ? String(rounded) : rounded.toExponential()).replaceAll("-", "−");
}

const WITH_COMMAS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function formatCount(count, compact = false) {
  return (compact ? COMPACT : WITH_COMMAS).format(count);
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** A canvas that is drawn in CSS pixels, and is sharp on any screen. */
export class Surface {
  constructor(canvas, onResize) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.measure();
    new ResizeObserver(() => {
      this.measure();
      onResize();
    }).observe(canvas);
  }

  measure() {
    const style = getComputedStyle(this.canvas);
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.em = Number.parseFloat(style.fontSize);
    this.font = `${style.fontSize} ${style.fontFamily}`;
  }

  cleared() {
    const { canvas, context } = this;
    const width = Math.round(this.width * devicePixelRatio);
    const height = Math.round(this.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
    }
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    context.font = this.font;
    context.lineJoin = "round";
    return context;
  }
}

/** A rectangle of pixels that shows two ranges of numbers. */
export class Axes {
  constructor(box, xRange, yRange) {
    Object.assign(this, box, { xRange, yRange });
  }

  x(number) {
    const [low, high] = this.xRange;
    return this.left + ((number - low) / (high - low)) * this.width;
  }

  y(number) {
    const [low, high] = this.yRange;
    return clamp(this.top + ((high - number) / (high - low)) * this.height, -1e5, 1e5);
  }

  /** The numbers at a pixel, or at the nearest one inside. */
  numbersAt(x, y) {
    const between = ([low, high], share) => low + clamp(share, 0, 1) * (high - low);
    return [
      between(this.xRange, (x - this.left) / this.width),
      between(this.yRange, 1 - (y - this.top) / this.height),
    ];
  }

  draw(context, palette, em, formats = {}) {
    const { left, top, width, height } = this;
    Object.assign(context, { fillStyle: palette.muted, strokeStyle: palette.border, lineWidth: 1 });
    context.strokeRect(left, top, width, height);
    Object.assign(context, { textAlign: "center", textBaseline: "top" });
    for (const tick of ticks(this.xRange, width / (4 * em))) {
      context.fillText((formats.x ?? formatNumber)(tick), this.x(tick), top + height + 0.3 * em);
    }
    Object.assign(context, { textAlign: "right", textBaseline: "middle" });
    for (const tick of ticks(this.yRange, height / (2.2 * em))) {
      const text = (formats.y ?? formatNumber)(tick);
      context.fillText(text, left - 0.3 * em, this.y(tick), 2.6 * em);
    }
  }

  /** Runs `paint`, whose drawing stays inside the rectangle. */
  clipped(context, paint) {
    context.save();
    context.beginPath();
    context.rect(this.left, this.top, this.width, this.height);
    context.clip();
    paint();
    context.restore();
  }
}

/** Round numbers in a range: about `wanted` of them. */
function ticks([low, high], wanted) {
  const rough = (high - low) / Math.max(wanted, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step);
}

export function strokeLine(context, corners, colour, width, dashes = []) {
  context.beginPath();
  for (const [x, y] of corners) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

/** Classes differ in shape as well as in colour. */
export const MARKERS = ["●", "■", "▲", "◆"];

export function traceMarker(context, label, x, y, radius) {
  const shape = MARKERS[label % MARKERS.length];
  const long = 1.25 * radius;
  context.beginPath();
  if (shape === "●") context.arc(x, y, radius, 0, 2 * Math.PI);
  else if (shape === "■")
    context.rect(x - 0.9 * radius, y - 0.9 * radius, 1.8 * radius, 1.8 * radius);
  else {
    context.moveTo(x, y - long);
    context.lineTo(x + long, shape === "▲" ? y + radius : y);
    if (shape === "◆") context.lineTo(x, y + long);
    context.lineTo(x - long, shape === "▲" ? y + radius : y);
    context.closePath();
  }
}

/** Fills a canvas with `size` × `size` pixels. `paint(i, setColour)` gives each its colour. */
export function paintPixels(canvas, size, paint) {
  if (canvas.width !== size) Object.assign(canvas, { width: size, height: size });
  const image = new ImageData(size, size);
  let pixel = 0;
  function setColour(rgb, opacity) {
    for (let channel = 0; channel < 3; channel++) image.data[4 * pixel + channel] = rgb[channel];
    image.data[4 * pixel + 3] = 255 * opacity;
  }
  for (; pixel < size * size; pixel++) paint(pixel, setColour);
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function largestSize(numbers) {
  return numbers.reduce((most, number) => Math.max(most, Math.abs(number)), 0);
}

/** The largest size, unless a few extreme numbers would make all the others look like 0. */
function typicalSize(numbers) {
  const used = numbers.filter((number) => number !== 0);
  const mean = used.reduce((sum, number) => sum + Math.abs(number), 0) / used.length;
  return Math.min(largestSize(used), 1.6 * mean);
}

/** A square grid of numbers: the colour is the sign, and the opacity is the size. */
export function paintSigned(canvas, numbers, palette, opacity, scale = typicalSize(numbers)) {
  const [positive, negative] = [palette.positive, palette.negative].map(channels);
  paintPixels(canvas, Math.sqrt(numbers.length), (i, setColour) => {
    const share = Math.min(1, Math.abs(numbers[i]) / scale);
    setColour(numbers[i] > 0 ? positive : negative, opacity * share);
  });
}
