// The kinds of column that the tables share.

import { NONE, libraryOf } from "./data.js";
import { button, byId, element, setPressed, swatch } from "./dom.js";
import { duration, percent } from "./figures.js";

/** @import { Store } from "./store.js" */
/** @import { Column } from "./table.js" */
/** @typedef {(row: number) => number} Lookup */

/**
 * @param {string} title
 * @param {Lookup} time
 * @returns {Column}
 */
export function timeColumn(title, time) {
  return { title, style: "number", key: time, cell: (row) => duration(time(row)) };
}

/**
 * @param {string} title
 * @param {Lookup} time
 * @param {number} whole
 * @returns {Column}
 */
export function shareColumn(title, time, whole) {
  return {
    ...timeColumn(title, time),
    cell: (row) => percent(time(row), whole),
    hint: (row) => duration(time(row)),
  };
}

/**
 * @param {string} title
 * @param {(row: number) => string} text
 * @param {string} [style]
 * @returns {Column}
 */
export function textColumn(title, text, style) {
  return { title, style, key: text, cell: text };
}

/**
 * A click on a name chooses that function.
 * @param {Store} store
 * @param {string} title
 * @param {Lookup} funcOf
 * @returns {Column}
 */
export function functionColumn(store, title, funcOf) {
  const { profile } = store;
  return {
    title,
    key: (row) => profile.functions[funcOf(row)],
    hint: (row) => `${profile.functions[funcOf(row)]} in ${libraryOf(profile, funcOf(row)).name}`,
    cell(row) {
      const func = funcOf(row);
      const choose = () => {
        store.update({ func });
        byId("chosen").scrollIntoView({ block: "nearest" });
      };
      return button("link", choose, swatch(libraryOf(profile, func).colour),
                    profile.functions[func]);
    },
  };
}

/**
 * @param {Store} store
 * @param {Lookup} funcOf
 */
export function libraryColumn({ profile }, funcOf) {
  return textColumn("Library", (row) => libraryOf(profile, funcOf(row)).name, "narrow faint");
}

/**
 * A click shows that thread alone, and another shows all again.
 * @param {Store} store
 * @param {number} thread
 */
export function threadButton(store, thread) {
  const { name, id, process, rank } = store.profile.threads[thread];
  const chosen = store.state.thread === thread;
  const toggle = () => store.update({ thread: chosen ? NONE : thread });
  const label = rank < 0 ? ` ${id}` : ` ${id}, rank ${rank}`;
  const made = button("link", toggle, name, element("span", "faint", label));
  made.title = `Thread ${id} of ${process}`;
  return setPressed(made, chosen);
}
