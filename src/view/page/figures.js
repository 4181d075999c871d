// Numbers as text.

/** @typedef {[number, number]} Range */

/** @param {number} microseconds */
export function duration(microseconds) {
  if (microseconds <= 0) return "–";
  if (microseconds < 999.5) return `${microseconds.toFixed(0)} µs`;
  if (microseconds < 999_950) return `${(microseconds / 1e3).toFixed(1)} ms`;
  return `${(microseconds / 1e6).toFixed(microseconds < 1e8 ? 2 : 0)} s`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  if (part <= 0 || whole <= 0) return "–";
  return part < whole * 0.0005 ? "<0.1%" : `${((100 * part) / whole).toFixed(1)}%`;
}

/**
 * A moment in seconds, with the digits that tell moments `step` apart.
 * @param {number} microseconds
 * @param {number} step
 */
export function seconds(microseconds, step) {
  const digits = Math.ceil(6 - Math.log10(step));
  return (microseconds / 1e6).toFixed(clamp(digits, 0, 6));
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
