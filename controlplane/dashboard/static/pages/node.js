import { mayAdmin } from "../lib/access.js";
import { get, send, withQuery } from "../lib/api.js";
import { eventColumns, eventKey } from "../lib/columns.js";
import { commandText, commandTones, commandView, getLinked, linkedCard } from "../lib/commands.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { ago, unix } from "../lib/format.js";
import { mountView } from "../lib/mount.js";
import { leaveFor, start } from "../lib/page.js";
import { at, badge, card, condition, empty, heading, notice, simulated, since } from "../lib/parts.js";
import { beginning, loadSpan, rangePicker } from "../lib/range.js";
import { table } from "../lib/table.js";

/** @import { Column } from "../lib/table.js" */

const route = location.pathname.slice(1);
const recent = 6;
const ranks = ["critical", "warning", "info"];

async function load() {
  /** @type {NodeDetail} */
  const detail = await get(route);
  const node = detail.node.id;
  const loadMounts = (/** @type {{from: number, to: number}} */ { from, to }) => Promise.all((detail.mounts ?? []).map(async (mount) => {
    /** @type {[Series, EventPage, EventPage]} */
    const [series, growths, shrinks] = await Promise.all([
      get(`${route}/series`, { path: mount.path, from, to }),
      get("events", { node, path: mount.path, kind: "grow", from, to, limit: 500 }),
      get("events", { node, path: mount.path, kind: "shrink", from, to, limit: 500 }),
    ]);
    return { mount, series, growths, shrinks };
  }));
  const [mounts, events, commands, linked] = await Promise.all([
    loadSpan(loadMounts, (all) => all.map((m) => beginning(m.series, m.series.used_bytes))),
    /** @type {Promise<EventPage>} */ (get("events", { node, limit: recent })),
    /** @type {Promise<{commands: List<FleetCommand>}>} */ (get("commands", { node })),
    /** @type {Promise<FleetCommand | null | undefined>} */ (getLinked("commands")),
  ]);
  return { detail, mounts, events: events.events ?? [], commands: commands.commands ?? [], linked: linked && linked.node_id !== node ? null : linked };
}

start(load, ({ detail, mounts, events, commands, linked }) => {
  const { node } = detail;
  const { time, kind, path, message, took } = eventColumns;
  document.title = `${node.name}${node.simulated ? " (simulated)" : ""} · Highwater`;
  return [
    heading(
      [h("bdi", null, node.name), h("span.badges", null,
        badge(node.presence === "live" ? "good" : node.presence === "silent" ? "warning" : "plain", node.presence),
        detail.observe_only && badge("info", "observes only"),
        node.simulated && simulated())],
      facts(node), mounts.length > 0 && rangePicker()),
    linked !== undefined && linkedCard("Command", linked && h("div.inset", null, commandView(linked))),
    conditions(detail),
    mounts.map((data) => mountView(detail, data, commands.filter((c) => c.id !== linked?.id))),
    !mounts.length && h("div.card", null, empty("This node watches no mount",
      ["On the node, ", h("code", null, "agentctl init /data"), " makes one, and ", h("code", null, "agentctl adopt PATH"), " watches a logical volume that exists."])),
    card("Recent events", h("a", { href: withQuery("/events", { node: node.id }) }, "All events of this node"),
      events.length ? table("Recent events", [time, kind, path, message, took], events, eventKey) : h("p.nothing", null, "Nothing has happened on this node yet.")),
    card("Recent commands", null,
      commands.length ? table("Recent commands", commandColumns, commands.slice(0, recent), (c) => c.id) : h("p.nothing", null, "Nobody has sent this node a command.")),
    mayAdmin(node.cluster) && h("p.farewell", null, h("button.quiet.grave", { name: "remove", onclick: () => remove(node) }, "Remove this node…")),
  ];
});

/** @param {FleetNode} node */
function facts({ cluster, instance, version, last_seen: seen }) {
  return h("span.facts", null, [
    cluster && ["Cluster ", h("a", { href: withQuery("/nodes", { cluster }) }, cluster)],
    instance.id && h("code", null, instance.id), instance.type, instance.zone,
    version && `agent ${version}`, ["seen ", since(seen)],
  ].map((fact) => fact && h("span", null, fact)));
}

/** @param {NodeDetail} detail */
function conditions({ node, conditions: own, mounts }) {
  const all = [
    ...(own ?? []).map((c) => ({ ...c, path: "" })),
    ...(mounts ?? []).flatMap((m) => (m.conditions ?? []).map((c) => ({ ...c, path: m.path }))),
  ].sort((a, b) => ranks.indexOf(a.severity) - ranks.indexOf(b.severity));
  return [
    node.presence === "ended" && notice("plain", `This node has ended. The page shows its last report, from ${ago(unix(node.last_seen))}.`),
    all.map((c) => condition(c, c.path)),
  ];
}

/** @type {Column<FleetCommand>[]} */
const commandColumns = [
  { label: "Time", kind: "tight title", cell: (c) => at(c.created) },
  { label: "State", kind: "tight status", cell: (c) => badge(commandTones[c.state], c.state) },
  { label: "Command", kind: "subject", cell: (c) => commandText(c.command) },
  { label: "By", kind: "subject", cell: (c) => c.actor },
  { label: "Result", kind: "prose", cell: (c) => c.message || c.steps?.at(-1) },
];

/** @param {FleetNode} node */
function remove(node) {
  confirmThen({
    title: "Remove this node?",
    body: [
      h("p", null, h("b", null, h("bdi", null, node.name)), node.simulated && [" ", simulated()], " loses its credential, and its name is freed. Its volumes are not touched, and its agent goes on growing them."),
      h("p.muted", null, "An agent that still runs, with a valid enrolment token, enrols again."),
    ],
    action: "Remove node",
    run: () => leaveFor("/nodes", () => send("DELETE", route)),
  });
}
