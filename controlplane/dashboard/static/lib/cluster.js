// Clusters: pausing and resuming one, and what came of that on each node.
import { mayAdmin, seesFleet } from "./access.js";
import { get, send, withQuery } from "./api.js";
import { commandTones, getLinked, linkedCard, newKey, sentBy, underWay } from "./commands.js";
import { confirmThen } from "./dialog.js";
import { h } from "./dom.js";
import { firstNode } from "./enrol.js";
import { clock, count, number, sentence, unix } from "./format.js";
import { go, param } from "./page.js";
import { badge, empty, nodeLink, notice } from "./parts.js";
import { pager, table } from "./table.js";

/** @typedef {{linked: ClusterCommand | null | undefined, waiting: ClusterCommand[], page: number}} ClusterCommands */

const perPage = 10;

/** Stands for an empty list of nodes. To a person with only some clusters, the fleet may be far from empty. */
export const noNodes = () => (seesFleet ? firstNode()
  : h("div.card", null, empty("No node is in your clusters", "Your access is limited to some clusters, and no node reports as part of one.")));

/** @param {string} cluster @param {string} id */
export const clusterCommandLink = (cluster, id) => withQuery("/", { cluster, command: id });

/** The command that the URL names, and any others that still wait for a node. @returns {Promise<ClusterCommands>} */
export async function loadClusterCommands() {
  const page = Math.min(Math.max(Math.floor(Number(param("page"))) || 1, 1), 1e6);
  /** @type {[ClusterCommand | null | undefined, {commands: List<ClusterCommand>}]} */
  const [linked, { commands }] = await Promise.all([getLinked("cluster-commands", { offset: (page - 1) * perPage, limit: perPage }), get("cluster-commands")]);
  return { linked, page, waiting: (commands ?? []).filter((c) => c.id !== linked?.id && [c.cluster, ""].includes(param("cluster"))) };
}

/** @param {string} cluster @param {Fleet} fleet its totals */
export const clusterControls = (cluster, fleet) => cluster && mayAdmin(cluster) && fleet.live + fleet.silent > 0 && [
  h("button", { name: "pause-cluster", onclick: () => ask(cluster, "pause", fleet) }, "Pause cluster…"),
  h("button", { name: "resume-cluster", onclick: () => ask(cluster, "resume", fleet) }, "Resume cluster…"),
];

/** @param {string} cluster @param {"pause" | "resume"} verb @param {Fleet} fleet */
function ask(cluster, verb, { live, silent }) {
  const [key, pausing] = [newKey(), verb === "pause"];
  confirmThen({
    title: pausing ? "Pause this cluster?" : "Resume this cluster?",
    body: [
      h("p", null, `Every mount of the ${count(live + silent, "node")} in `, h("b", null, h("bdi", null, cluster)),
        pausing ? " stops growing by itself, and can fill, until it is resumed. Nodes that join later are not paused." : " grows by itself again, even one that was paused on its own."),
      silent > 0 && h("p.muted", null, `Silent now: ${number(silent)}. A node that does not return before the command expires will miss it.`),
    ],
    action: `${pausing ? "Pause" : "Resume"} ${count(live + silent, "node")}`,
    mild: !pausing,
    run: async () => go({ command: (await send("POST", "cluster-commands", { key, cluster, verb })).id, page: null }),
  });
}

/** @type {import("./table.js").Column<FleetCommand>[]} */
const columns = [
  { label: "Node", kind: "title", cell: (c) => nodeLink(c.node_id, c.node, c.simulated, { command: c.id }) },
  { label: "Outcome", kind: "tight status", cell: (c) => badge(commandTones[c.state], c.state) },
  { label: "Result", kind: "prose", cell: (c) => (c.state === "queued" ? `waiting for the node, until ${clock(unix(c.expires))}` : c.message) },
];

/** @param {ClusterCommand} c */
const outcome = (c) => notice(commandTones[c.state],
  h("b", null, underWay(c) ? "Under way. " : c.state === "succeeded" ? "Done. " : "Not every node took it. "), sentence(c.message));

/** @param {ClusterCommands} commands */
export const clusterCommandsView = ({ linked, waiting, page }) => [
  linked !== undefined && linkedCard(linked ? `Command to ${linked.cluster}` : "Command", linked && [
    h("div.inset.order", { role: "status", "data-state": linked.state }, sentBy(linked), outcome(linked)),
    table("Outcome on each node", columns, linked.nodes ?? [], (c) => c.id),
    linked.total > perPage && pager(page, perPage, linked.total),
  ]),
  waiting.map((c) => notice("info", h("b", null, `The ${c.command.verb} of `, h("bdi", null, c.cluster), " is under way. "), sentence(c.message), " ",
    h("a", { href: clusterCommandLink(c.cluster, c.id) }, "See each node"))),
];
