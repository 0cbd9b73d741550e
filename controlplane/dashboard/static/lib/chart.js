// A time chart over the page's range, for any quantity. Pointer and keyboard both read it and zoom it.
import uPlot from "../uplot/uPlot.esm.js";
import { h, render, say } from "./dom.js";
import { clock, day, moment } from "./format.js";
import { drawFuture, drawMarks } from "./overlay.js";
import { pan, resetZoom, span, spanName, zoomBy, zoomTo } from "./range.js";

/**
 * Colours are names of CSS variables.
 * @typedef {{label: string, colour: string, fill?: string, stepped?: boolean, ceiling?: boolean}} Line
 * A ceiling is what the other lines stay under, and the legend shows it as a line even if it is filled.
 * @typedef {{format: (n: number) => string, steps: number[]}} Unit steps are the gaps that ticks may have
 * @typedef {"triangle" | "nabla" | "square" | "diamond" | "circle"} Shape
 * @typedef {{time: number, value: number, shape: Shape, kind: string, text: string}} Mark
 * @typedef {{time: number, value: number, rate: number, limit: number, label: string}} Forecast
 * @typedef {{label: string, times: number[], values: (number | null)[][], marks?: Mark[], notes?: string[], forecast?: Forecast}} Content
 * A note explains the readings of its row.
 */

/** The share of a range that is added for a forecast. */
const future = 0.14;
const nearPixels = 8;
const marksInTip = 3;

export class Chart {
  #frame = document.createElement("div");
  #tip = document.createElement("div");
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {Content} */
  #content = { label: "", times: [], values: [] };
  #dragging = false;
  #lines;
  #unit;

  /** @param {Line[]} lines @param {Unit} unit */
  constructor(lines, unit) {
    this.#lines = lines;
    this.#unit = unit;
    Object.assign(this.#frame, { className: "plot", tabIndex: 0, role: "application", ariaRoleDescription: "chart" });
    Object.assign(this.#tip, { className: "tip", hidden: true });
    this.#frame.onkeydown = (e) => this.#press(e);
    this.#frame.onblur = () => this.#plot?.setCursor({ left: -10, top: -10 });
    this.#frame.ondblclick = resetZoom;
    this.#frame.onmousedown = (e) => (this.#dragging = e.button === 0);
    addEventListener("mouseup", () => (this.#dragging = false), true);
    addEventListener("theme", () => this.#plot?.redraw(false, true));
    new ResizeObserver(() => this.#fit()).observe(this.#frame);
  }

  /** Takes new content, and returns the chart with its legend and controls. @param {Content} content */
  view(content) {
    if (!this.#dragging) {
      this.#content = content;
      this.#plot?.setData([content.times, ...content.values]);
    }
    this.#frame.ariaLabel = `${content.label}, ${spanName()}. Arrow keys read values, plus and minus zoom, Shift with an arrow pans, 0 resets.`;
    const kinds = new Map(content.marks?.map((m) => [m.kind, m.shape]));
    const { live } = span();
    return h("div.chart", null,
      h("div.chart-head", null,
        h("ul.legend", null,
          this.#lines.map((line) => h("li", null, swatch(line), line.label)),
          content.forecast && h("li", null, h("i.swatch.dashed"), "Forecast"),
          [...kinds].sort().map(([kind, shape]) => h("li", null, h("i.shape", { class: shape }), kind))),
        h("div.zoom", { role: "group", "aria-label": "Zoom" },
          !live && h("span.muted", null, spanName()),
          h("button.quiet", { "aria-label": "Earlier", title: "Earlier", onclick: () => pan(-0.5) }, "‹"),
          h("button.quiet", { "aria-label": "Later", title: "Later", disabled: live, onclick: () => pan(0.5) }, "›"),
          h("button.quiet", { "aria-label": "Zoom out", title: "Zoom out", onclick: () => zoomBy(2) }, "−"),
          h("button.quiet", { "aria-label": "Zoom in", title: "Zoom in, or drag across the chart", onclick: () => zoomBy(0.5) }, "+"),
          h("button.quiet", { "aria-disabled": String(live), onclick: resetZoom }, "Reset"))),
      this.#frame,
      !content.values.some((column) => column.some((v) => v != null)) && h("p.blank", null, "No readings in this range."),
      h("p.keys", { "aria-hidden": "true" }, "← → read · + − zoom · Shift ← → pan · 0 reset"));
  }

  #fit() {
    const size = { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
    if (!size.width) return;
    if (this.#plot) return this.#plot.setSize(size);
    this.#plot = new uPlot({ ...size, ...this.#options() }, [this.#content.times, ...this.#content.values], this.#frame);
    this.#plot.over.append(this.#tip);
  }

  /** A canvas knows no CSS variables, so the frame resolves them. @param {string} name */
  #colour(name) {
    this.#frame.style.caretColor = `var(--${name})`;
    return getComputedStyle(this.#frame).caretColor;
  }

  /** @returns {Omit<uPlot.Options, "width" | "height">} */
  #options() {
    const colour = (/** @type {string} */ name) => this.#colour(name);
    const family = getComputedStyle(this.#frame).fontFamily;
    const axis = { font: `11px ${family}`, stroke: () => colour("muted"), ticks: { show: false }, grid: { stroke: () => colour("grid"), width: 1 } };
    return {
      legend: { show: false },
      padding: [10, 14, 0, 0],
      cursor: { y: false, drag: { x: true, y: false, setScale: false, dist: 6 }, points: { size: 7 }, bind: { dblclick: () => null } },
      scales: { x: { range: () => this.#domain() }, y: { range: (_, _min, max) => [0, this.#ceiling(max)] } },
      axes: [
        { ...axis, size: 28, space: 76, grid: { show: false }, values: (_, ticks, _axis, _space, gap) => ticks.map((t) => tickLabel(t, gap)) },
        { ...axis, size: 68, space: 40, incrs: this.#unit.steps, values: (_, ticks) => ticks.map((v) => (v ? this.#unit.format(v) : "0")) },
      ],
      series: [{}, ...this.#lines.map(({ colour: stroke, fill, stepped }) => ({
        width: 1.75,
        stroke: () => colour(stroke),
        fill: fill ? () => colour(fill) : undefined,
        paths: stepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
        points: { show: false, size: 5, fill: () => colour(stroke), filter: lonePoints },
      }))],
      hooks: {
        draw: [(plot) => {
          if (this.#content.forecast) drawFuture(plot, this.#content.forecast, colour, family);
          drawMarks(plot, this.#content.marks ?? [], colour);
        }],
        setCursor: [(plot) => this.#showTip(plot)],
        setSelect: [(plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width > 0) zoomTo(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
        }],
      },
    };
  }

  /** @returns {[number, number]} */
  #domain() {
    const { from, to } = span();
    return [from, this.#content.forecast ? to + (to - from) * future : to];
  }

  /** @param {number | null} max */
  #ceiling(max) {
    return 1.12 * Math.max(max ?? 0, ...(this.#content.marks ?? []).map((m) => m.value), this.#unit.steps[0]);
  }

  /** The readings and the marks at the cursor. @param {uPlot} plot */
  #reading({ cursor: { idx, left = -1 } }) {
    const { times, values, marks = [], notes = [] } = this.#content;
    if (idx == null || left < 0 || idx >= times.length) return null;
    const distance = (/** @type {Mark} */ m) => Math.abs((this.#plot?.valToPos(m.time, "x") ?? 0) - left);
    const near = marks.filter((m) => distance(m) <= nearPixels).sort((a, b) => distance(a) - distance(b));
    return {
      when: moment(times[idx]),
      rows: this.#lines.map((line, i) => ({ line, text: values[i][idx] == null ? "no reading" : this.#unit.format(values[i][idx]) })),
      note: notes[idx],
      marks: near.slice(0, marksInTip),
      more: near.length - marksInTip,
    };
  }

  /** @param {uPlot} plot */
  #showTip(plot) {
    const reading = this.#reading(plot);
    this.#tip.hidden = !reading;
    if (!reading) return;
    render(this.#tip, [
      h("p.muted", null, reading.when),
      reading.rows.map(({ line, text }) => h("p.pair", null, swatch(line), line.label, h("b", null, text))),
      reading.note && h("p.mark", null, reading.note),
      reading.marks.map((m) => h("p.mark", null, h("i.shape", { class: m.shape }), m.text)),
      reading.more > 0 && h("p.muted", null, `and ${reading.more} more: zoom in to tell them apart`),
    ]);
    const [left, room, width] = [plot.cursor.left ?? 0, plot.over.clientWidth, this.#tip.offsetWidth];
    this.#tip.style.left = `${Math.max(-plot.over.offsetLeft, left + 14 + width < room ? left + 14 : left - 14 - width)}px`;
  }

  /** @param {KeyboardEvent} e */
  #press(e) {
    const plot = this.#plot;
    if (!plot || e.ctrlKey || e.metaKey || e.altKey) return;
    const { times } = this.#content;
    const at = (plot.cursor.left ?? -1) >= 0 ? plot.cursor.idx : null;
    const stride = Math.ceil(times.length / 100);
    const read = (/** @type {number} */ i) => {
      const left = plot.valToPos(times[Math.max(0, Math.min(times.length - 1, i))], "x");
      plot.setCursor({ left: Math.max(0, Math.min(plot.over.clientWidth, left)), top: 10 });
      const r = this.#reading(plot);
      if (r) say([r.when, ...r.rows.map((row) => `${row.line.label} ${row.text}`), r.note, ...r.marks.map((m) => m.text)].filter(Boolean).join(". "));
    };
    const step = (/** @type {number} */ way) => (e.shiftKey ? pan(way / 4) : read(at == null ? Infinity : at + way * stride));
    const zoom = (/** @type {number} */ factor) => zoomBy(factor, at == null ? undefined : times[at]);
    /** @type {Record<string, (() => void) | undefined>} */
    const keys = {
      ArrowLeft: () => step(-1), ArrowRight: () => step(1), Home: () => read(0), End: () => read(Infinity),
      "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: resetZoom,
      Escape: () => plot.setCursor({ left: -10, top: -10 }),
    };
    if (!keys[e.key]) return;
    e.preventDefault();
    const before = location.search;
    keys[e.key]?.();
    if (location.search !== before) say(`Showing ${spanName()}`);
  }
}

/** @param {Line} line */
const swatch = (line) => h("i.swatch", { class: line.fill && !line.ceiling && "solid", vars: { colour: `var(--${line.colour})` } });

/** @param {number} t @param {number} gap seconds between ticks */
function tickLabel(t, gap) {
  if (gap >= 86400 || clock(t) === "00:00:00") return day(t);
  return gap < 60 ? clock(t) : clock(t).slice(0, 5);
}

/** A reading between two gaps is on no line, and so needs a dot. @param {uPlot} plot @param {number} series */
function lonePoints(plot, series) {
  const values = plot.data[series];
  return Array.from(values.keys()).filter((i) => values[i] != null && values[i - 1] == null && values[i + 1] == null);
}
