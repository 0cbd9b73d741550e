import { seesFleet } from "../lib/access.js";
import { get, now, withQuery } from "../lib/api.js";
import { budgetsCard } from "../lib/budgets.js";
import { h, instead, withValue } from "../lib/dom.js";
import { change, money, number } from "../lib/format.js";
import { go, here, param, start } from "../lib/page.js";
import { empty, figure, heading, select } from "../lib/parts.js";
import { pager, table, turn } from "../lib/table.js";

const perPage = 50;
const page = () => Number(param("page")) || 1;

function query() {
  const by = param("by") || "cluster";
  const sort = param("sort") || (by === "month" ? "name" : "spend");
  const order = param("order") || (sort === "name" || sort === "cluster" ? "asc" : "desc");
  return { from: param("from"), to: param("to"), cluster: param("cluster"), no_cluster: param("no_cluster"), by, sort, order };
}

/** @returns {Promise<[SpendReport, {budgets: Budget[]}]>} */
const load = () => Promise.all([get("spend", { ...query(), page: page(), per_page: perPage }), get("budgets")]);

start(load, ([report, { budgets }]) => {
  const rows = report.rows ?? [];
  return [
    heading("Spend", `From ${report.from} to ${report.to}, in UTC`,
      h("a", { href: withQuery("/api/v1/spend.csv", query()), download: "" }, "Download CSV")),
    controls(report),
    figures(report),
    h("p.muted.small", null, report.baseline),
    h("div.card", null,
      rows.length ? [table("Spend", columns(report), rows, (r) => JSON.stringify([r.name, r.cluster, r.node_id]), query()), report.count > perPage && pager(page(), perPage, report.count)]
        : report.count ? empty("The list ends before this page", turn("Go to the first page", { page: null }))
          : empty("No spend is on record for this period", "It is recorded while nodes report.")),
    budgets.length > 0 && budgetsCard(budgets, param("cluster")),
  ];
});

/** Each is a name, a first day and a last day. */
function periods() {
  const today = new Date(now() * 1000);
  const day = (/** @type {number} */ months, /** @type {number} */ date) =>
    new Date(Date.UTC(today.getUTCFullYear(), today.getUTCMonth() + months, date)).toISOString().slice(0, 10);
  return [["Last 7 days", day(0, today.getUTCDate() - 6), ""], ["Last 30 days", "", ""], ["This month", day(0, 1), ""],
    ["Last month", day(-1, 1), day(0, 0)], ["Last 12 months", day(-11, 1), ""]];
}

/** @param {SpendReport} report */
function controls(report) {
  const known = periods();
  const period = known.find(([, from, to]) => from === param("from") && to === param("to"))?.[0] ?? "Chosen days";
  const choose = (/** @type {string} */ name) => {
    const [, from, to] = known.find((p) => p[0] === name) ?? [];
    go({ from, to, page: null });
  };
  const date = (/** @type {"from" | "to"} */ name, /** @type {string} */ label) => h("input.day", {
    type: "date", name, value: param(name) || report[name], "aria-label": label,
    onchange: withValue((day) => go({ from: report.from, to: report.to, [name]: day, page: null })),
  });
  // A cluster's value has a prefix, so that no name can stand for all or for none.
  const clusters = [...new Set([...(report.clusters ?? []), param("cluster")])].filter(Boolean).map((c) => [`in:${c}`, c]);
  const cluster = param("no_cluster") ? "none" : param("cluster") && `in:${param("cluster")}`;
  return h("form.toolbar", { onsubmit: instead(() => {}) },
    select(period, choose, [...new Set([...known.map((p) => p[0]), period])].map((name) => [name, name]), { "aria-label": "Period" }),
    select(report.by, (by) => go({ by, sort: null, order: null, page: null }),
      ["cluster", "node", "month"].map((by) => [by, `By ${by}`]), { "aria-label": "Rows" }),
    date("from", "First day"), date("to", "Last day"),
    select(cluster, (v) => go({ cluster: v.startsWith("in:") ? v.slice(3) : null, no_cluster: v === "none" ? "true" : null, page: null }),
      [["", "All clusters"], ...(seesFleet ? [["none", "No cluster"]] : []), ...clusters], { "aria-label": "Cluster" }));
}

/** @param {SpendReport} report */
function figures({ total, orphans_monthly_cost_usd: orphans }) {
  const most = Math.max(total.spend_usd, total.fixed_usd);
  return h("dl.figures.card.large", null,
    figure("Spend", money(total.spend_usd, most), `${number(total.gib_hours)} GiB-hours`),
    figure("Saving", money(total.saving_usd, most), `against ${money(total.fixed_usd, most)} for fixed disks`),
    figure("Growth in use", change(total.growth_bytes), "on nodes while they reported"),
    seesFleet && figure("Orphans, a month", orphans == null ? "Not known" : money(orphans), h("a", { href: "/orphans" }, "The whole fleet's, not in the spend")));
}

/** @param {SpendReport} report @returns {import("../lib/table.js").Column<SpendRow>[]} */
function columns({ by }) {
  /** @param {SpendRow} r */
  const name = (r) => (by === "cluster"
    ? h("a.name", { href: here({ by: "node", cluster: r.name, no_cluster: r.name ? null : "true", page: null }) }, r.name || "No cluster")
    : r.name || "Nodes of earlier months");
  /** @type {import("../lib/table.js").Column<SpendRow>[]} */
  const cluster = by === "node" ? [{ label: "Cluster", kind: "subject", sort: "cluster", cell: (r) => r.cluster || "–" }] : [];
  return [
    { label: by[0].toUpperCase() + by.slice(1), kind: "title", sort: "name", cell: name },
    ...cluster,
    { label: "Spend", kind: "number", sort: "spend", order: "desc", cell: (r) => money(r.spend_usd, 0) },
    { label: "Fixed disks", kind: "number", sort: "fixed", order: "desc", cell: (r) => money(r.fixed_usd, 0) },
    { label: "Saving", kind: "number", sort: "saving", order: "desc", cell: (r) => money(r.saving_usd, 0) },
    { label: "Growth in use", kind: "number", sort: "growth", order: "desc", cell: (r) => change(r.growth_bytes) },
  ];
}
