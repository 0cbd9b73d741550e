import { get, withQuery } from "../lib/api.js";
import { clusterCommandLink } from "../lib/cluster.js";
import { commandTones } from "../lib/commands.js";
import { h } from "../lib/dom.js";
import { param, start } from "../lib/page.js";
import { at, badge, empty, heading } from "../lib/parts.js";
import { logPager, table } from "../lib/table.js";

/** @type {import("../lib/table.js").Column<AuditEntry>[]} */
const columns = [
  { label: "Time", kind: "tight title", cell: (e) => at(e.time) },
  { label: "Action", kind: "tight status", cell: (e) => h("b", null, e.action) },
  { label: "Who", kind: "subject", cell: (e) => e.actor },
  { label: "Target", kind: "subject", cell: (e) => e.target },
  { label: "Detail", kind: "prose", cell: (e) => (e.outcome ? e.detail.replace(/ ?\([^(]*\)$/, "") : e.detail) }, // the link has the command's ID
  { label: "Outcome", kind: "prose", cell: (e) => e.outcome && outcome(e.outcome) },
];

/** A node that was removed has no page to link to. @param {NonNullable<AuditEntry["outcome"]>} o */
function outcome({ command_id: command, cluster, node_id: node, state, message }) {
  const href = cluster ? clusterCommandLink(cluster, command) : node && withQuery(`/nodes/${encodeURIComponent(node)}`, { command });
  return h("p", null, badge(state === "unknown" ? "plain" : commandTones[state], state), " ", message, " ", href && h("a", { href }, "Details"));
}

start(() => /** @type {Promise<AuditPage>} */ (get("audit", { before: param("before") })), ({ entries, next }) => [
  heading("Audit", "Who did what, newest first"),
  h("div.card", null,
    entries?.length ? table("Audit log", columns, entries, (e) => JSON.stringify({ ...e, outcome: null })) : empty("Nothing on record", "Commands, deletions and changes to tokens are listed here."),
    logPager(next)),
]);
