import { mayAdmin } from "../lib/access.js";
import { get } from "../lib/api.js";
import { nodeColumns } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import { bytes, count, none, number, sentence } from "../lib/format.js";
import { go, param, start } from "../lib/page.js";
import { card, condition, figure, heading, simulated, since } from "../lib/parts.js";
import { beginning, loadSpan, rangePicker, span } from "../lib/range.js";
import { table } from "../lib/table.js";
import { groupChart, queryChart, waitChart } from "../warehouse/charts.js";
import { controlProblem, controls, overrideNotices } from "../warehouse/control.js";
import { costCard } from "../warehouse/cost.js";
import { decisionCard, onlyActions } from "../warehouse/decisions.js";
import { groupCard } from "../warehouse/groups.js";
import { settingNotices } from "../warehouse/settings.js";
import { waitingCard } from "../warehouse/waiting.js";
import { groupPips, groupStates, productName, shape, stateBadges, up, wait } from "../warehouse/words.js";

const route = location.pathname.slice(1);
const decisionsOnAPage = 10;
const mostMarks = 500;
const fewNodes = 10;

async function load() {
  /** @type {WarehouseDetail} */
  const detail = await get(route);
  const series = await loadSpan(
    ({ from, to }) => /** @type {Promise<WarehouseSeries>} */ (get(`${route}/series`, { from, to })),
    (s) => [Math.min(beginning(s, s.groups), beginning(s, s.running))]);
  const { from, to } = span();
  /** @type {DecisionPage[]} */
  const [log, marked, troubles] = await Promise.all([
    get(`${route}/decisions`, { from, to, before: param("before"), limit: decisionsOnAPage, actions: onlyActions() ? "true" : null }),
    get(`${route}/decisions`, { from, to, limit: mostMarks, only: "resizes" }),
    get(`${route}/decisions`, { from, to, limit: mostMarks, only: "start-troubles" }),
  ]);
  return { detail, series, log, marked, troubles };
}

start(load, ({ detail, series, log, marked, troubles }) => {
  const w = detail.warehouse;
  document.title = `${w.name}${w.simulated ? " (simulated)" : ""} · Highwater`;
  return [
    heading([h("bdi", null, w.name), h("span.badges", null, stateBadges(w), w.simulated && simulated())], facts(w), rangePicker()),
    h("section.card.present", { "aria-label": "Queries" },
      h("header", null, h("p.reason", null, w.reason ? sentence(w.reason) : "Nothing has been decided yet."), mayAdmin() && controls(w)),
      controlProblem(),
      // Conditions come and go by themselves, so they are below the buttons, which must not move under the pointer.
      h("div.inset.stack", null, overrideNotices(w, mayAdmin()), settingNotices(w, mayAdmin()), (w.conditions ?? []).map((c) => condition(c))),
      figures(w),
      queryChart(w, series)),
    h("div.halves", null,
      card("Groups", marked.next && `the latest ${mostMarks} decisions are marked`, groupChart(w, series, marked.decisions ?? [], troubles.decisions ?? [])),
      card("Waits", "of the queries in the queue", waitChart(w, series))),
    waitingCard(series, troubles),
    h("div.columns.level", null, groupCard(detail), costCard(w, series)),
    decisionCard(log),
    disks(detail),
  ];
});

/** @param {Warehouse} w */
const facts = (w) => h("span.facts", null, [
  `${productName(w.source)} on ${productName(w.target)}`, `${w.policy} policy`, shape(w), `${w.min_groups} to ${count(w.max_groups, "group")}`,
  w.checked ? ["checked ", since(w.checked)] : "not checked yet",
].map((fact) => h("span", null, fact)));

/** @param {Warehouse} w */
function figures(w) {
  const { demand: d, groups } = w;
  const unread = "the source has no fresh reading";
  return h("dl.figures", null,
    figure("Running", d ? number(d.running) : none, !d ? unread : groups && `${count(groups.ready * w.slots, "slot")} ready`),
    figure("Waiting", d ? number(d.waiting) : none,
      !d ? unread : d.held ? `and ${number(d.held)} held${d.limit ? `: ${d.limit}` : " by a limit"}` : d.waiting ? "for a slot" : "nothing is queued"),
    figure("Wait, 95th percentile", wait(d?.wait_p95_seconds),
      !d ? unread : d.wait_p95_seconds == null ? "the source does not say" : `median ${wait(d.wait_p50_seconds)} · longest ${wait(d.wait_max_seconds)}`),
    figure("Groups", groups ? [`${number(up(groups))} of ${number(w.max_groups)} `, groupPips(w)] : none,
      groups ? groupStates(groups) || "all are stopped" : "the target has no fresh reading"));
}

/** @param {WarehouseDetail} detail */
function disks({ groups, nodes }) {
  const groupOf = new Map(groups?.flatMap((g) => (g.members ?? []).map((m) => [m.node_id, g.index])));
  const rows = (nodes ?? []).toSorted((a, b) => (b.fullest_percent ?? -1) - (a.fullest_percent ?? -1));
  if (!rows.length) {
    const members = groups?.some((g) => g.members?.length);
    return card("Disks of its nodes", null, h("p.nothing", null,
      members ? "No member of this warehouse runs an agent that reports here. Those that do are listed with their disks." : "No group has a node now."));
  }
  const { name, status, fullest, used, size, rate, full, cost: monthly } = nodeColumns;
  const group = { label: "Group", kind: "tight", cell: (/** @type {FleetNode} */ n) => String(groupOf.get(n.id) ?? none) };
  const total = (/** @type {"used_bytes" | "size_bytes"} */ field) => bytes(rows.reduce((sum, n) => sum + n[field], 0));
  const open = param("disks") === "all";
  return card("Disks of its nodes",
    [`${total("used_bytes")} of ${total("size_bytes")} used, on ${count(rows.length, "node")}`,
      rows.length > fewNodes && h("button.quiet", { "aria-expanded": String(open), onclick: () => go({ disks: open ? null : "all" }) }, open ? "Show the fullest" : "Show all")],
    table("Disks of its nodes", [name, group, status, fullest, used, size, rate, full, monthly], open ? rows : rows.slice(0, fewNodes), (n) => n.id));
}
