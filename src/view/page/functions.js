// The tables of functions, of one function's callers and callees, and of source lines.

import { functionColumn, libraryColumn, shareColumn, textColumn, timeColumn } from "./columns.js";
import { NONE, libraryOf } from "./data.js";
import { byId, element, setPressed } from "./dom.js";
import { duration, percent } from "./figures.js";
import { present, tally } from "./selection.js";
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
  const { nodes } = profile;
  const callers = new Table("callers", "Time", "No callers: stacks begin here.");
  const callees = new Table("callees", "Time", "It was not seen to call anything.");
  const callerKeys = new Int32Array(nodes.count);
  const calleeKeys = new Int32Array(nodes.count);

  store.watch([...FIGURES, "func"], () => {
    const { basis, tree, functions } = store.selection;
    const func = chosenFunction(store);
    if (func === NONE) return;

    for (let node = 0; node < nodes.count; node++) {
      const caller = nodes.parent[node] === NONE ? NONE : nodes.func[nodes.parent[node]];
      callerKeys[node] = nodes.func[node] === func ? caller : NONE;
      calleeKeys[node] = caller === func ? nodes.func[node] : NONE;
    }

    /**
     * @param {Table} table
     * @param {string} title
     * @param {Int32Array} keys
     */
    const show = (table, title, keys) => {
      const { total } = tally(profile, tree, keys, profile.functions.length);
      table.show(present(total), [
        functionColumn(store, title, Number),
        shareColumn("Part of it", (other) => total[other], functions.total[func]),
        timeColumn("Time", (other) => total[other]),
      ]);
    };
    show(callers, "Callers", callerKeys);
    show(callees, "Callees", calleeKeys);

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
  const { nodes, cells, sites, files, source } = profile;
  const table = new Table("lines", "Own", "No lines are known. They need code built with -g.");

  /** @param {number} site */
  const place = (site) => `${files[sites.file[site]].path}:${sites.line[site]}`;
  /** @param {number} site */
  const code = (site) => (site in source ? element("code", "", source[site])
                                         : element("i", "faint", files[sites.file[site]].problem));

  store.watch([...FIGURES, "search"], () => {
    const { basis, tree, time } = store.selection;
    const { self, total } = tally(profile, tree, nodes.site, sites.func.length);
    const own = new Float64Array(self.length);
    for (let cell = 0; cell < time.length; cell++) {
      own[nodes.site[cells.charged[cell]]] += time[cell];
    }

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
