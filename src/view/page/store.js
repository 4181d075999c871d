// What the reader has chosen, and who must know when it changes.

import { NONE } from "./data.js";
import { holdStill } from "./dom.js";
import { allIdle, select } from "./selection.js";
import { Tree } from "./tree.js";

/** @import { Profile } from "./data.js" */
/** @import { Range } from "./figures.js" */

/**
 * @typedef {object} State
 * @property {"cpu" | "wall"} clock
 * @property {Range | null} range
 * @property {number} thread The only thread shown, or NONE.
 * @property {boolean} idle Whether waiting for work counts, and threads that never ran.
 * @property {string} search
 * @property {number} func The function whose callers and callees are shown, or NONE.
 * @property {boolean} dark
 * @property {number} width
 */

/** @typedef {(keyof State)[]} Keys */

/** @type {Keys} What the figures depend on. */
export const FIGURES = ["clock", "range", "thread", "idle"];

export class Store {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    /** @type {State} */
    this.state = {
      clock: profile.clock,
      range: null,
      thread: NONE,
      idle: allIdle(profile),
      search: "",
      func: NONE,
      dark: matchMedia("(prefers-color-scheme: dark)").matches,
      width: innerWidth,
    };
    this.tree = new Tree(profile);
    this.selection = select(profile, this.state, this.tree);
    this.lowerNames = profile.functions.map((name) => name.toLowerCase());
    /** By function: whether the search finds it. */
    this.found = this.find();
    /** @type {{keys: Keys, draw: () => void}[]} */
    this.watchers = [];
  }

  /**
   * Calls `draw` now, and whenever one of `keys` changes.
   * @param {Keys} keys
   * @param {() => void} draw
   */
  watch(keys, draw) {
    this.watchers.push({ keys, draw });
    draw();
  }

  /** @param {Partial<State>} change */
  update(change) {
    const before = this.state;
    this.state = { ...before, ...change };

    /** @param {keyof State} key */
    const changed = (key) => before[key] !== this.state[key];
    if (FIGURES.some(changed)) this.selection = select(this.profile, this.state, this.tree);
    if (changed("search")) this.found = this.find();
    holdStill(() => {
      for (const { keys, draw } of this.watchers) if (keys.some(changed)) draw();
    });
  }

  find() {
    const { libraries, functionLibrary } = this.profile;
    const text = this.state.search.toLowerCase();
    const inLibrary = libraries.map(({ name }) => name.toLowerCase().includes(text));
    return this.lowerNames.map((name, f) => inLibrary[functionLibrary[f]] || name.includes(text));
  }
}
