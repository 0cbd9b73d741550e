// Tables, which turn into stacked rows on a phone, and their paging.
import { h } from "./dom.js";
import { number } from "./format.js";
import { go, param } from "./page.js";

/** @import { View } from "./dom.js" */

/**
 * Kinds: "number" is set right. "tight" takes no spare width, nor does "subject", which wraps if it is long. On a
 * phone, "title" and "status" make the first line, "prose" and "whole" have a line each, and "minor" is left out
 * unless the table is sorted by it.
 * `sort` is the API's name for the column, and `order` the way that it sorts first.
 * @template T
 * @typedef {{label: string, cell: (row: T) => View, kind?: string, sort?: string, order?: "asc" | "desc"}} Column
 */

/**
 * @template T
 * @param {string} label @param {Column<T>[]} columns @param {T[]} rows @param {(row: T) => string} keyOf
 * @param {{sort: string, order: string}} [sorted] makes the headings sort
 */
export function table(label, columns, rows, keyOf, sorted) {
  return h("div.scroll", null, h("table", { "aria-label": label, class: sorted && "sortable" },
    h("thead", null, h("tr", null, columns.map((c) => (sorted && c.sort ? sortHeading(c, sorted) : h("th", { scope: "col", class: c.kind }, c.label))))),
    h("tbody", null, rows.map((row) =>
      h("tr", { key: keyOf(row) }, columns.map((c) => cell(c, c.cell(row), !!c.sort && c.sort === sorted?.sort)))))));
}

/** @param {{label: string, kind?: string}} column @param {View} content @param {boolean} sortedBy */
const cell = ({ label, kind }, content, sortedBy) =>
  h(sortedBy ? "td.sorted" : "td", { class: kind, "data-label": label }, content && (kind === "title" || kind === "subject") ? h("div.fit", null, content) : content);

/** @template T @param {Column<T>} column @param {{sort: string, order: string}} sorted */
function sortHeading({ label, kind, sort, order = "asc" }, sorted) {
  const current = sort === sorted.sort;
  const next = current ? (sorted.order === "asc" ? "desc" : "asc") : order;
  return h("th", { scope: "col", class: kind, "aria-sort": current && (sorted.order === "asc" ? "ascending" : "descending") },
    h("button", { onclick: () => go({ sort, order: next, page: null }) }, label));
}

/** A button of a pager. It keeps the focus when there is no further page. @param {string} text @param {import("./api.js").Query | false} to */
export function turn(text, to) {
  const onclick = (/** @type {Event} */ e) => {
    if (!to) return;
    const section = /** @type {HTMLElement} */ (e.currentTarget).closest("section");
    go(to);
    if (section) section.scrollIntoView();
    else scrollTo(0, 0);
  };
  return h("button", { "aria-disabled": String(!to), onclick }, text);
}

/** Pages through a list by the parameter `page`. @param {number} page @param {number} per @param {number} total @param {View} [control] */
export const pager = (page, per, total, control) => h("nav.pager", { "aria-label": "Paging" },
  h("span.muted", null, `${number((page - 1) * per + 1)}–${number(Math.min(total, page * per))} of ${number(total)}`),
  control,
  turn("Previous", page > 1 && { page: page - 1 }),
  turn("Next", page * per < total && { page: page + 1 }));

/** Pages through a log, newest first. @param {string} next */
export const logPager = (next) => (next || param("before")) &&
  h("nav.pager", { "aria-label": "Paging" }, turn("Newest", !!param("before") && { before: null }), turn("Older", !!next && { before: next }));
