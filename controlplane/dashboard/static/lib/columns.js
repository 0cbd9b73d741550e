// How nodes and events read in a table, on whichever page.
import { h } from "./dom.js";
import { bytes, duration, money, none, rate, took } from "./format.js";
import { at, badge, fullness, nodeLink, since } from "./parts.js";
import { carried } from "./range.js";

/** @import { Column } from "./table.js" */
/** @import { Tone } from "./parts.js" */

/** @param {FleetNode} n */
export function status(n) {
  if (n.presence === "ended") return badge("plain", "ended");
  const [worst, ...others] = n.conditions ?? [];
  return h("span.badges", null, worst ? badge(n.severity, worst) : badge("good", "healthy"), others.map((name) => badge("plain", name)));
}

/** A node that is not heard from has no present rate. @param {FleetNode} n @param {string} text */
const ifLive = (n, text) => (n.presence === "live" ? text : none);

/** @param {FleetNode} n */
const fullIn = (n) => (n.conditions?.includes("full") ? "now" : n.seconds_to_full == null ? none : duration(n.seconds_to_full));

/** @satisfies {Record<string, Column<FleetNode>>} */
export const nodeColumns = {
  name: { label: "Node", sort: "name", kind: "title", cell: (n) => nodeLink(n.id, n.name, n.simulated, carried()) },
  cluster: { label: "Cluster", sort: "cluster", kind: "minor", cell: (n) => n.cluster || none },
  status: { label: "Status", sort: "attention", kind: "status", cell: status },
  fullest: { label: "Fullest mount", sort: "fullest", order: "desc", kind: "tight", cell: (n) => (n.fullest_percent == null ? none : fullness(n.fullest_percent)) },
  used: { label: "Used", sort: "used", order: "desc", kind: "number minor", cell: (n) => (n.fullest_percent == null ? none : bytes(n.used_bytes)) },
  size: { label: "Size", sort: "size", order: "desc", kind: "number", cell: (n) => (n.fullest_percent == null ? none : bytes(n.size_bytes)) },
  rate: { label: "Fill rate", sort: "rate", order: "desc", kind: "number minor", cell: (n) => (n.fullest_percent == null ? none : ifLive(n, rate(n.rate_bytes_per_second))) },
  full: { label: "Full in", sort: "time_to_full", kind: "number", cell: (n) => ifLive(n, fullIn(n)) },
  cost: { label: "A month", sort: "cost", order: "desc", kind: "number minor", cell: (n) => money(n.monthly_cost_usd) },
  spare: {
    label: "Spare", sort: "spare", order: "desc", kind: "number minor",
    cell: (n) => (n.spare_bytes ? h("span", { title: `${money(n.spare_monthly_cost_usd)} a month` }, bytes(n.spare_bytes)) : none),
  },
  seen: { label: "Last seen", sort: "last_seen", kind: "number minor", cell: (n) => since(n.last_seen) },
};

/** @type {Map<string, Tone>} */
const eventTones = new Map([
  ["failure", "critical"], ["full", "critical"], ["hold", "warning"], ["would-grow", "warning"], ["discard", "warning"],
  ["grow", "info"], ["shrink", "info"],
]);

/** @satisfies {Record<string, Column<FleetEvent>>} */
export const eventColumns = {
  time: { label: "Time", kind: "tight title", cell: (e) => at(e.time) },
  kind: { label: "Kind", kind: "tight status", cell: (e) => h("span", { class: e.kind === "grow" ? "rising" : e.kind === "shrink" && "falling" }, badge(eventTones.get(e.kind) ?? "plain", e.kind)) },
  node: { label: "Node", kind: "subject", cell: (e) => nodeLink(e.node_id, e.node, e.simulated) },
  path: { label: "Mount", kind: "subject", cell: (e) => (e.path ? h("code", null, e.path) : none) },
  message: { label: "What happened", kind: "prose", cell: (e) => e.message },
  took: { label: "Took", kind: "number minor", cell: (e) => (e.seconds ? took(e.seconds) : "") },
};

/** @param {FleetEvent} e */
export const eventKey = (e) => `${e.node_id}/${e.id}`;
