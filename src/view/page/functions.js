// The tables of functions, of one function's callers and callees, and of source lines.

import { functionColumn, libraryColumn, shareColumn, textColumn, timeColumn } from "./columns.js";
import { NONE, libraryOf } from "./data.js";
import { byId, element, setPressed } from "./dom.js";
import { duration, percent } from "./figures.js";
import { present } from "./selection.js";
import { FIGURES } from "./store.js";
import { Table } from "./table.js";

/** @import { Store } from "./store.js" */

/**
 * The reader's choice, or else the function with the most time of its own.
 * @param {Store} store
 */
function chosenFunction({ state, selection }) {
  const { self } = selection.functions;
  if (state.func !== NONE || self.length === 0) return state.func;
  return self.indexOf(self.reduce((most, time) => Math.max(most, time)));
}

/** @param {Store} store */
export function showFunctions(store) {
  const table = new Table("functions", "Self", "No function matches.");

  store.watch([...FIGURES, "search", "func"], () => {
    const { basis, functions: { self, total } } = store.selection;
    const name = functionColumn(store, "Function", Number);
    const chosen = chosenFunction(store);

    table.show(present(total).filter((func) => store.found[func]), [
      { ...name, cell: (f) => setPressed(/** @type {HTMLElement} */ (name.cell(f)), f === chosen) },
      libraryColumn(store, Number),
      shareColumn("Self", (func) => self[func], basis),
      shareColumn("Total", (func) => total[func], basis),
      timeColumn("Total time", (func) => total[func]),
    ]);
  });
}

/** @param {Store} store */
export function showCalls(store) {
  const { profile } = store;
  const callers = new Table("callers", "Time", "No callers: stacks begin here.");
  const callees = new Table("callees", "Time", "It was not seen to call anything.");

  store.watch([...FIGURES, "func"], () => {
    const { basis, functions } = store.selection;
    const func = chosenFunction(store);
    if (func === NONE) return;

    /**
     * @param {Table} table
     * @param {string} title
     * @param {Float64Array} total
     */
    const show = (table, title, total) => {
      table.show(present(total), [
        functionColumn(store, title, Number),
        shareColumn("Part of it", (other) => total[other], functions.total[func]),
        timeColumn("Time", (other) => total[other]),
      ]);
    };
    const neighbours = store.tree.neighbours(func);
    show(callers, "Callers", neighbours.callers);
    show(callees, "Callees", neighbours.callees);

    /** @param {number} time */
    const cost = (time) => (time > 0 ? `${duration(time)} (${percent(time, basis)})` : "none");
    byId("chosen").textContent = profile.functions[func];
    byId("chosen-cost").textContent = `In ${libraryOf(profile, func).name}. ` +
      `Total ${cost(functions.total[func])}, self ${cost(functions.self[func])}.`;
  });
}

/** @param {Store} store */
export function showLines(store) {
  const { profile } = store;
  const { cells, sites, files, source } = profile;
  const table = new Table("lines", "Own", "No lines are known. They need code built with -g.");

  /** @param {number} site */
  const place = (site) => `${files[sites.file[site]].path}:${sites.line[site]}`;
  /** @param {number} site */
  const code = (site) => (site in source ? element("code", "", source[site])
                                         : element("i", "faint", files[sites.file[site]].problem));

  store.watch([...FIGURES, "search"], () => {
    const { basis, time } = store.selection;
    const { self, total } = store.tree.tally(store.tree.bySite);
    const own = new Float64Array(self.length);
    for (let cell = 0; cell < time.length; cell++) own[cells.site[cell]] += time[cell];

    table.show(present(total).filter((s) => sites.file[s] !== NONE && store.found[sites.func[s]]), [
      { ...textColumn("Line", (site) => place(site).replace(/.*\//, ""), "narrow"), hint: place },
      functionColumn(store, "Function", (site) => sites.func[site]),
      { title: "Source", style: "wide", cell: code },
      shareColumn("Own", (site) => own[site], basis),
      shareColumn("Self", (site) => self[site], basis),
      shareColumn("Total", (site) => total[site], basis),
    ]);
  });
}
