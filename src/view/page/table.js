// A sortable table that shows its first rows. A row is a number that the columns look up.

import { button, byId, element, refill } from "./dom.js";

/** @import { Content } from "./dom.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [style] Its cells' class.
 * @property {(row: number) => Content} cell
 * @property {(row: number) => number | string} [key] What it sorts by.
 * @property {(row: number) => string} [hint]
 */

/**
 * The first `count` rows in order. Sorting all of a large table would be slow.
 * @param {number[]} rows
 * @param {number} count
 * @param {(row: number) => number | string} key
 * @param {boolean} descending
 */
function firstRows(rows, count, key, descending) {
  /** @type {{row: number, value: number | string}[]} */
  const best = [];
  for (const row of rows) {
    const value = key(row);
    let place = best.length;
    while (place > 0 && (descending ? value > best[place - 1].value
                                    : value < best[place - 1].value)) place--;
    if (place < count) best.splice(place, 0, { row, value });
    if (best.length > count) best.pop();
  }
  return best.map(({ row }) => row);
}

export class Table {
  /**
   * @param {string} id
   * @param {string} sortedBy The title of a column of figures.
   * @param {string} emptyText
   */
  constructor(id, sortedBy, emptyText) {
    this.table = byId(id);
    this.sortedBy = sortedBy;
    this.descending = true;
    this.emptyText = emptyText;
    this.limit = 12;
    /** @type {Column[]} */
    this.columns = [];
    /** @type {number[]} */
    this.rows = [];
  }

  /**
   * @param {number[]} rows
   * @param {Column[]} columns
   */
  show(rows, columns) {
    this.rows = rows;
    this.columns = columns;
    this.draw();
  }

  draw() {
    const key = this.columns.find(({ title }) => title === this.sortedBy)?.key ?? Number;
    const shown = firstRows(this.rows, this.limit, key, this.descending);

    refill(this.table, [
      element("thead", "", element("tr", "", ...this.columns.map((c) => this.heading(c)))),
      element("tbody", "", ...shown.map((row) => this.line(row))),
      element("tfoot", "", ...this.footer(this.rows.length - shown.length)),
    ]);
  }

  /** @param {Column} column */
  heading({ title, style = "", key }) {
    const sort = () => {
      this.descending = title === this.sortedBy ? !this.descending : style === "number";
      this.sortedBy = title;
      this.draw();
    };
    const heading = element("th", style, key ? button("", sort, title) : title);
    if (title === this.sortedBy) {
      heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    }
    return heading;
  }

  /** @param {number} row */
  line(row) {
    return element("tr", "", ...this.columns.map(({ style = "", cell, hint }) => {
      const made = element("td", style, cell(row));
      made.title = hint?.(row) ?? made.textContent ?? "";
      return made;
    }));
  }

  /** @param {number} hidden */
  footer(hidden) {
    if (this.rows.length > 0 && hidden === 0) return [];

    const showMore = () => {
      this.limit += 50;
      this.draw();
    };
    const more = `Show more (${hidden.toLocaleString("en")} left)`;
    const cell = element("td", "faint", hidden ? button("more", showMore, more) : this.emptyText);
    cell.setAttribute("colspan", String(this.columns.length));
    return [element("tr", "", cell)];
  }
}
