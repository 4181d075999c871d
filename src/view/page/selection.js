// Adds up the profile's cells for the chosen range and threads.

import { NONE } from "./data.js";

/** @import { Profile } from "./data.js" */
/** @import { State } from "./store.js" */
/** @typedef {ReturnType<typeof select>} Selection */
/** @typedef {ReturnType<typeof weighTree>} Tree */
/** @typedef {Pick<Profile["cells"], "cpu" | "runnable" | "blocked">} Weights */

/** @param {Profile} profile */
export function allIdle(profile) {
  return !profile.threads.some((thread) => thread.ran);
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @param {number} thread
 */
function threadCounts(profile, state, thread) {
  if (state.thread !== NONE) return thread === state.thread;
  return state.idle || profile.threads[thread].ran;
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @returns {Weights & {samples?: number}} With the samples in the range, if there is one.
 */
function weighCells(profile, state) {
  const { cells, spans } = profile;
  const counts = profile.threads.map((_, thread) => threadCounts(profile, state, thread));
  if (!state.range && counts.every(Boolean)) return cells;

  const column = () => new Float64Array(cells.thread.length);
  const [cpu, runnable, blocked] = [column(), column(), column()];
  let samples = 0;

  if (state.range) {
    const [from, to] = state.range;
    for (let span = 0; span < spans.cell.length; span++) {
      const [start, end, cell] = [spans.start[span], spans.end[span], spans.cell[span]];
      if (end < from || start >= to || !counts[cells.thread[cell]]) continue;

      const part = end > start ? (Math.min(end, to) - Math.max(start, from)) / (end - start) : 1;
      cpu[cell] += part * spans.cpu[span];
      runnable[cell] += part * spans.runnable[span];
      blocked[cell] += part * spans.blocked[span];
      samples++;
    }
  } else {
    for (let cell = 0; cell < cpu.length; cell++) {
      if (!counts[cells.thread[cell]]) continue;
      cpu[cell] = cells.cpu[cell];
      runnable[cell] = cells.runnable[cell];
      blocked[cell] = cells.blocked[cell];
    }
  }
  return { cpu, runnable, blocked, samples };
}

/**
 * The time of each node of the tree: of the stacks that end there, and that pass through it.
 * @param {Profile} profile
 * @param {Float64Array} time By cell.
 */
function weighTree({ nodes, cells }, time) {
  const self = new Float64Array(nodes.count);
  let sum = 0;
  for (let cell = 0; cell < time.length; cell++) {
    self[cells.stack[cell]] += time[cell];
    sum += time[cell];
  }

  const total = self.slice();
  for (let node = nodes.count - 1; node >= 0; node--) {
    if (nodes.parent[node] !== NONE) total[nodes.parent[node]] += total[node];
  }
  return { self, total, sum };
}

/**
 * @param {Profile} profile
 * @param {State} state
 */
export function select(profile, state) {
  const cells = weighCells(profile, state);
  const idle = profile.charges.map(([owner]) => !state.idle && profile.costs[owner].idle);
  const waiting = state.clock === "wall" ? 1 : 0;
  const time = new Float64Array(cells.cpu.length);
  let sum = 0;

  // Idle time would dwarf the code, so only the percentages' basis keeps it unless it is asked for.
  for (let cell = 0; cell < time.length; cell++) {
    const amount = cells.cpu[cell] + waiting * (cells.runnable[cell] + cells.blocked[cell]);
    if (!idle[profile.cells.charge[cell]]) time[cell] = amount;
    sum += amount;
  }

  const tree = weighTree(profile, time);
  const whole = !state.range && state.thread === NONE && state.idle === allIdle(profile);
  return {
    whole,
    cells,
    time,
    tree,
    basis: whole ? profile.basis[state.clock] : sum,
    idleHidden: tree.sum < sum,
    functions: tally(profile, tree, profile.nodes.func, profile.functions.length),
  };
}

/**
 * Self and total time by key. A total counts a stack once, however often the key occurs in it.
 * @param {Profile} profile
 * @param {Tree} tree
 * @param {Int32Array} keys By node.
 * @param {number} count
 */
export function tally({ nodes }, tree, keys, count) {
  const self = new Float64Array(count);
  const total = new Float64Array(count);
  const countedUntil = new Int32Array(count);

  for (let node = 0; node < nodes.count; node++) {
    const key = keys[node];
    if (key === NONE) continue;

    self[key] += tree.self[node];
    if (node >= countedUntil[key]) {
      total[key] += tree.total[node];
      countedUntil[key] = nodes.end[node];
    }
  }
  return { self, total };
}

/**
 * The indices of the amounts above zero.
 * @param {Float64Array} amounts
 */
export function present(amounts) {
  const found = [];
  for (let i = 0; i < amounts.length; i++) if (amounts[i] > 0) found.push(i);
  return found;
}
