// The log of a warehouse's decisions. Each opens to the inputs that it was made from.
import { h } from "../lib/dom.js";
import { number, sentence, unix } from "../lib/format.js";
import { go, param } from "../lib/page.js";
import { at, badge, card } from "../lib/parts.js";
import { shortSpanName, span } from "../lib/range.js";
import { logPager, table } from "../lib/table.js";
import { groupStates, wait } from "./words.js";

/** @import { Column } from "../lib/table.js" */

/** Whether the log leaves out the decisions to change nothing. */
export const onlyActions = () => param("decisions") === "actions";

/** @type {Column<Decision>[]} */
const columns = [
  { label: "Time", kind: "tight title", cell: (d) => [at(d.time), unix(d.time) < span().from && h("p.muted.small", null, "in force as the range began")] },
  { label: "Groups", kind: "tight status", cell: change },
  { label: "Why", kind: "prose", cell: (d) => h("details.why", null, h("summary", null, h("span", null, sentence(d.reason))), inputs(d)) },
];

/** @param {DecisionPage} page */
export function decisionCard({ decisions: within, in_force: before, next }) {
  const decisions = [...(within ?? []), ...(before ? [before] : [])];
  const choice = (/** @type {string} */ text, /** @type {boolean} */ only) =>
    h("button", { name: only ? "actions" : "all", "aria-pressed": String(only === onlyActions()), onclick: () => go({ decisions: only ? "actions" : null, before: null }) }, text);
  return card("Decisions", h("div.segments", { role: "group", "aria-label": "Which decisions" }, choice("All", false), choice("Actions only", true)),
    decisions.length ? table("Decisions", columns, decisions, (d) => d.time)
      : h("p.nothing", null, `${onlyActions() ? "No group was started or stopped" : "Nothing new was decided"} in ${shortSpanName()}.`),
    logPager(next));
}

/** @param {Decision} d */
function change({ from_groups: from, to_groups: to, observe_only: observing }) {
  if (from === to) return badge("plain", `stay at ${to}`);
  return h("span", { class: to > from ? "rising" : "falling" }, badge(observing ? "warning" : "info", `${observing ? "would go " : ""}${from} → ${to}`));
}

/** @param {WarehouseControl} control @returns {string[]} */
const overrides = ({ pinned, suspended, paused, observe_only: observing }) =>
  [paused && "paused", observing && "observe-only", suspended && "suspended by hand", pinned != null && `pinned at ${pinned}`].filter((text) => text !== false);

/** @param {Decision} d */
function inputs({ inputs: { policy, demand, groups, control, figures } }) {
  const rows = [
    ["Policy", [policy, ...overrides(control)].join(", ")],
    ["Queries", demand ? `${number(demand.running)} running, ${number(demand.waiting)} waiting` : "not known"],
    demand?.held ? ["Held", `${number(demand.held)}${demand.limit ? `: ${demand.limit}` : ""}`] : [],
    demand?.wait_max_seconds ? ["Waits", `median ${wait(demand.wait_p50_seconds)}, longest ${wait(demand.wait_max_seconds)}`] : [],
    ["Groups", groups ? groupStates(groups) || "none" : "not known"],
    ...Object.entries(figures ?? {}).map(([name, n]) => figure(name, n)),
  ];
  return h("dl.inputs", { "aria-label": "Inputs" }, rows.map(([name, value]) => name && h("div", null, h("dt", null, name), h("dd", null, value))));
}

/** One of the policy's own numbers, whose name may end in its unit. @param {string} name @param {number} n */
function figure(name, n) {
  const [, words, seconds] = /^(.*?)(_s|_seconds)?$/s.exec(name) ?? [];
  return [words.replaceAll("_", " ").replace(/^./, (c) => c.toUpperCase()), seconds ? wait(n) : number(n, 2)];
}
