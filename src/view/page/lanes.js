// Paints one thread's lane of the timeline. Each column of pixels is divided among the libraries
// and states that the thread was in during its stretch of time.

import { costColour } from "./data.js";

/** @import { Profile } from "./data.js" */
/** @import { Range } from "./figures.js" */

// Running, waiting for a CPU, blocked.
const STATE_OPACITY = [1, 0.65, 0.35];
const IDLE_COLOUR = "rgb(150 160 175 / 40%)";

/**
 * The thread's first span that ends after `time`, or else the next thread's first.
 * @param {Profile} profile
 * @param {number} thread
 * @param {number} time
 */
export function spanAfter({ spans }, thread, time) {
  let [low, high] = [spans.first[thread], spans.first[thread + 1]];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans.end[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class LanePainter {
  /** @param {Profile} profile */
  constructor(profile) {
    const owners = profile.charges.map(([owner]) => profile.costs[owner])
      .map((cost) => (cost.idle ? IDLE_COLOUR : costColour(profile, cost)));
    this.profile = profile;
    this.colours = [...new Set(owners)];

    const chargeColour = owners.map((colour) => this.colours.indexOf(colour));
    this.cellColour = profile.cells.charge.map((charge) => chargeColour[charge]);
  }

  /**
   * How much of each pixel column is filled, by state and colour.
   * @param {number} thread
   * @param {Range} view
   * @param {number} width
   */
  measure(thread, [from, to], width) {
    const { spans } = this.profile;
    const states = [spans.cpu, spans.runnable, spans.blocked];
    const fills = new Float32Array(states.length * this.colours.length * width);
    const scale = width / (to - from);
    const last = spans.first[thread + 1];

    for (let i = spanAfter(this.profile, thread, from); i < last && spans.start[i] < to; i++) {
      const left = Math.max(0, (spans.start[i] - from) * scale);
      const right = Math.min(width, (spans.end[i] - from) * scale);
      const wall = spans.cpu[i] + spans.runnable[i] + spans.blocked[i];

      for (let state = 0; state < states.length; state++) {
        if (states[state][i] === 0) continue;
        const layer = (state * this.colours.length + this.cellColour[spans.cell[i]]) * width;
        for (let x = Math.floor(left); x < right; x++) {
          const covered = Math.min(right, x + 1) - Math.max(left, x);
          fills[layer + x] += (covered * states[state][i]) / wall;
        }
      }
    }
    return fills;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} thread
   * @param {Range} view
   * @param {{top: number, width: number, height: number}} area
   */
  paint(context, thread, view, { top, width, height }) {
    const fills = this.measure(thread, view, width);
    const filled = new Float32Array(width);

    for (let layer = 0; layer * width < fills.length; layer++) {
      context.globalAlpha = STATE_OPACITY[Math.floor(layer / this.colours.length)];
      context.fillStyle = this.colours[layer % this.colours.length];
      for (let x = 0; x < width; x++) {
        const below = Math.round(filled[x] * height);
        filled[x] += fills[layer * width + x];
        const above = Math.round(filled[x] * height);
        if (above > below) context.fillRect(x, top + height - above, 1, above - below);
      }
    }
  }
}
