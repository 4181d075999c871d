// The timeline: a lane for each thread, on which a dragged range filters the page.

import { threadButton } from "./columns.js";
import { libraryOf } from "./data.js";
import { addTooltip, byId, control, element, prepareCanvas, refill } from "./dom.js";
import { clamp, duration, seconds } from "./figures.js";
import { LanePainter, spanAfter } from "./lanes.js";

/** @import { Range } from "./figures.js" */
/** @import { Store } from "./store.js" */

const LANE_HEIGHT = 32;
const LANES_AT_FIRST = 12;
// At first there are lanes only for threads with this share of the busiest one's CPU time.
const BUSY_SHARE = 0.02;
// A canvas has a limited height. The table of threads reaches the others.
const MOST_LANES = 256;
const SHORTEST_DRAG = 4;
const TICK_SPACING = 90;

export class Timeline {
  /** @param {Store} store */
  constructor(store) {
    const { profile } = store;
    this.store = store;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("lanes"));
    this.painter = new LanePainter(profile);
    /** @type {Range} */
    this.whole = [profile.start, Math.max(profile.end, profile.start + 1)];
    this.view = this.whole;
    /** @type {number[]} */
    this.lanes = [];
    /** What the canvas shows. */
    this.painted = "";

    const cpu = new Float64Array(profile.threads.length);
    profile.cells.thread.forEach((thread, cell) => (cpu[thread] += profile.cells.cpu[cell]));
    this.busiestFirst = [...new Set(profile.cells.thread)].sort((a, b) => cpu[b] - cpu[a]);
    const busy = this.busiestFirst.filter((t) => cpu[t] >= BUSY_SHARE * cpu[this.busiestFirst[0]]);
    this.limit = Math.min(busy.length, LANES_AT_FIRST);

    store.watch(["thread", "idle", "width"], () => this.draw());
    store.watch(["range"], () => this.showRange(store.state.range));
    this.listenToDrags();
    this.listenToControls();
  }

  listenToDrags() {
    const track = byId("track");
    /** @type {number | null} */
    let anchor = null;

    /**
     * @param {number} from
     * @param {number} to
     * @returns {Range | null}
     */
    const between = (from, to) => {
      const { left } = track.getBoundingClientRect();
      const [a, b] = [this.timeAt(from - left), this.timeAt(to - left)];
      return Math.abs(to - from) < SHORTEST_DRAG ? null : [Math.min(a, b), Math.max(a, b)];
    };

    addTooltip(this.canvas, (x, y) => this.describe(x, y));
    track.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      anchor = event.clientX;
      track.setPointerCapture(event.pointerId);
    });
    track.addEventListener("pointermove", (event) => {
      if (anchor !== null) this.showRange(between(anchor, event.clientX));
    });
    track.addEventListener("pointerup", (event) => {
      if (anchor !== null) this.store.update({ range: between(anchor, event.clientX) });
    });
    track.addEventListener("lostpointercapture", () => {
      anchor = null;
      this.showRange(this.store.state.range);
    });
  }

  listenToControls() {
    for (const id of ["from", "to"]) {
      byId(id).addEventListener("change", () => {
        const [from, to] = ["from", "to"].map(
          (end) => clamp(control(end).valueAsNumber * 1e6, ...this.whole));
        if (from < to) this.store.update({ range: [from, to] });
      });
    }
    byId("magnify").addEventListener("click", () => {
      this.view = this.store.state.range ?? this.view;
      this.draw();
    });
    byId("whole").addEventListener("click", () => {
      this.view = this.whole;
      this.store.update({ range: null });
      this.draw();
    });
    byId("more-lanes").addEventListener("click", () => {
      this.limit = Math.min(2 * this.limit + LANES_AT_FIRST, MOST_LANES);
      this.draw();
    });
  }

  /** @param {number} x */
  timeAt(x) {
    const [from, to] = this.view;
    return clamp(from + ((to - from) * x) / this.canvas.clientWidth, from, to);
  }

  /**
   * How far across the view a moment lies, in percent.
   * @param {number} time
   */
  across(time) {
    const [from, to] = this.view;
    return clamp((100 * (time - from)) / (to - from), 0, 100);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  describe(x, y) {
    const { profile } = this.store;
    const { spans, cells, sites } = profile;
    const thread = this.lanes[Math.floor(y / LANE_HEIGHT)];
    if (thread === undefined) return [];

    const time = this.timeAt(x);
    const span = spanAfter(profile, thread, time);
    if (span === spans.first[thread + 1] || spans.start[span] > time) return [];

    const cell = spans.cell[span];
    const func = sites.func[cells.site[cell]];
    const running = spans.cpu[span] >= spans.runnable[span] ? "running" : "waiting for a CPU";
    const blocked = spans.blocked[span] > spans.cpu[span] + spans.runnable[span];
    return [
      profile.functions[func],
      libraryOf(profile, func).name,
      (blocked && profile.waits[cells.wait[cell]]?.name) || running,
      `${duration(spans.end[span] - spans.start[span])} from ${seconds(spans.start[span], 100)} s`,
    ];
  }

  draw() {
    const { profile: { threads }, state } = this.store;
    const candidates = this.busiestFirst.filter((thread) => state.idle || threads[thread].ran);
    const shown = new Set(candidates.slice(0, this.limit));
    if (state.thread in threads) shown.add(state.thread);
    this.lanes = [...shown].sort((a, b) => a - b);

    const width = this.canvas.clientWidth;
    this.paint(width);
    refill(byId("lane-names"), this.lanes.map((thread) => threadButton(this.store, thread)));

    const left = candidates.length - this.limit;
    byId("more-lanes").hidden = left <= 0 || this.limit >= MOST_LANES;
    byId("more-lanes").textContent = `Show more threads (${left.toLocaleString("en")} left)`;
    this.drawAxis(width);
    this.showRange(state.range);
  }

  /** @param {number} width */
  paint(width) {
    const wanted = JSON.stringify([this.lanes, this.view, width, devicePixelRatio]);
    if (wanted === this.painted) return;

    const context = prepareCanvas(this.canvas, width, this.lanes.length * LANE_HEIGHT);
    this.lanes.forEach((thread, lane) => {
      const area = { top: lane * LANE_HEIGHT + 2, width, height: LANE_HEIGHT - 4 };
      this.painter.paint(context, thread, this.view, area);
    });
    this.painted = wanted;
  }

  /** @param {number} width */
  drawAxis(width) {
    const [from, to] = this.view;
    const least = ((to - from) * TICK_SPACING) / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const ticks = [];

    for (let tick = Math.ceil(from / step); this.across(tick * step) < 96; tick++) {
      const label = element("span", "", `${seconds(tick * step, step)} s`);
      label.style.left = `${this.across(tick * step)}%`;
      ticks.push(label);
    }
    byId("axis").replaceChildren(...ticks);
  }

  /** @param {Range | null} range */
  showRange(range) {
    const [from, to] = range ?? this.whole;
    const marker = byId("range");

    marker.hidden = !range || range === this.view;
    marker.style.left = `${this.across(from)}%`;
    marker.style.right = `${100 - this.across(to)}%`;
    control("from").value = seconds(from, (to - from) / 1000);
    control("to").value = seconds(to, (to - from) / 1000);
    control("magnify").disabled = marker.hidden;
    control("whole").disabled = !range && this.view === this.whole;
  }
}
