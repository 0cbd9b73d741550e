// What is under a mount: its volumes, stripes and instance store, and the part of them that is spare.
import { h } from "./dom.js";
import { bytes, count, GiB, money, none, sentence } from "./format.js";
import { figure } from "./parts.js";
import { table } from "./table.js";

/** @import { Column } from "./table.js" */
/** @import { View } from "./dom.js" */
/** @typedef {{key: string, name: View, type: string, size: number, cost: string}} Row */

/** How a mount is laid out, in a few words each. @param {Mount} mount */
export const layout = ({ stripes, instance_store: local }) => [stripes && count(stripes, "stripe"), local && `instance store as ${local.use}`];

/** @param {Mount} mount */
export function spareFigure({ spare }) {
  if (!spare) return figure("Spare", none, "not known");
  if (!spare.bytes) return figure("Spare", "None", spare.automatic ? "shrinks by itself" : "nothing to give back");
  const blocked = spare.needs_move ? "needs a move" : "cannot shrink";
  return figure("Spare", bytes(spare.bytes), `${money(spare.monthly_cost_usd)} a month · ${spare.blocked ? blocked : spare.automatic ? "shrinks by itself" : "can shrink"}`);
}

/** @type {Column<Row>[]} */
const columns = [
  { label: "Volume", kind: "title", cell: (r) => r.name },
  { label: "Type", kind: "tight status", cell: (r) => r.type },
  { label: "Size", kind: "number", cell: (r) => bytes(r.size) },
  { label: "A month", kind: "number", cell: (r) => r.cost },
];

/** @param {Volume} v @returns {Row} */
const volumeRow = (v) => ({
  key: v.id, type: v.type, size: v.size_gib * GiB, cost: money(v.monthly_cost_usd),
  name: [
    h("code", { title: v.device }, v.id),
    !v.delete_on_termination && !v.undecided && [" ", h("span.tag", { title: "It outlives the instance" }, "kept")],
    !v.ours && [" ", h("span.tag", { title: "Highwater did not make it" }, "foreign")],
  ],
});

/** @param {Mount} mount */
export function volumes(mount) {
  const { path, volumes: all, instance_store: local } = mount;
  const rows = (all ?? []).map(volumeRow);
  if (local?.disks) rows.unshift({ key: "instance store", name: `Instance store, ${count(local.disks, "disk")}`, type: local.use, size: local.bytes, cost: "included" });
  const notes = [!all ? "EC2 has not told the node about its volumes yet." : all.length ? null : "No EBS volume is under this mount.", storeNote(mount), spareNote(mount)].filter(Boolean);
  return h("div", null,
    h("header", null, h("h3", null, "Volumes"), h("div.aside", null, !!mount.stripes && `in sets of ${count(mount.stripes, "stripe")}`)),
    rows.length > 0 && table(`Volumes of ${path}`, columns, rows, (r) => r.key),
    notes.length > 0 && h("p.nothing", null, notes.map((note) => [note, " "])));
}

/** @param {Mount} mount */
function storeNote({ instance_store: local }) {
  if (local?.use === "scratch") return "A stop and start of the instance empties this mount.";
  return local?.use === "cache" && !local.disks ? "The cache has no disk now, so every read goes to EBS." : null;
}

/** The server has no way to shrink a mount, so this says who can. @param {Mount} mount */
function spareNote({ path, spare, paused }) {
  if (!spare?.bytes) return null;
  if (spare.needs_move) {
    const word = /^[\w/.+@:-]+$/.test(path) ? path : "PATH"; // the command may be pasted into a root shell
    return ["To give the spare space back, run ", h("code", null, `agentctl move ${word} --shrink`), " on the node. Make new mounts with ", h("code", null, "agentctl init PATH --shrink"), "."];
  }
  if (spare.blocked) return sentence(`the spare space cannot be given back: ${spare.blocked}`);
  return spare.automatic && !paused ? "The agent gives spare space back once use has stayed low." : ["To give the spare space back, run ", h("code", null, "agentctl shrink"), " on the node."];
}
