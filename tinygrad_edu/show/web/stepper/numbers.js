// Reads numbers as people type them: 1 / 5, - 0.2, –0.2, 0,2, ０．２, = 0.2, 3x3, [0,5; 0,5].

const DECIMAL = /^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|Infinity)$/;
const FULL_WIDTH_OFFSET = 0xfee0; // from "０" to "0", as Chinese and Japanese keyboards type it

function normalised(typed) {
  return typed
    .replace(/[！-～]/g, (wide) => String.fromCharCode(wide.charCodeAt(0) - FULL_WIDTH_OFFSET))
    .replace(/[−–—‐‑ー]/g, "-")
    .replaceAll("。", ".")
    .toLowerCase()
    .replace(/∞|inf(inity)?/g, "Infinity")
    .replace(/^\s*[=≈]|[[\]()]/g, " ")
    .replace(/\s*\/\s*/g, "/")
    .replace(/([+-])\s+/g, "$1")
    .trim();
}

/** A decimal or a fraction, or null if the text is neither. */
export function readNumber(typed) {
  const text = normalised(typed);
  if (text === "nan") return NaN;
  const parts = text.split("/").map((part) => part.replace(",", "."));
  if (parts.length > 2 || !parts.every((part) => DECIMAL.test(part))) return null;
  return Number(parts[0]) / Number(parts[1] ?? 1);
}

/** Exactly `count` numbers, or null. A comma may be a decimal point, so the count decides. */
export function readNumbers(typed, count) {
  for (const separator of [/,?[\s;]+,?/, /[\s;,]+/]) {
    const numbers = normalised(typed).split(separator).filter(Boolean).map(readNumber);
    if (numbers.length === count && !numbers.includes(null)) return numbers;
  }
  return null;
}

/** The lengths in "(3, 2)" or "3x2", or null. */
export function readShape(typed) {
  const lengths = normalised(typed)
    .split(/[\s,;x×*]+/)
    .filter(Boolean);
  return lengths.length && lengths.every((text) => /^\d+$/.test(text)) ? lengths.map(Number) : null;
}
