import { mayAdmin } from "../lib/access.js";
import { get, send } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { bytes, count, GiB, money, sentence } from "../lib/format.js";
import { start } from "../lib/page.js";
import { badge, empty, heading, notice, since, snippet } from "../lib/parts.js";
import { table } from "../lib/table.js";

/** What became of the last deletion. */
let outcome = "";

/** @param {OrphanSet} set */
const sizeOf = (set) => bytes((set.volumes ?? []).reduce((sum, v) => sum + v.size_gib * GiB, 0));

/** @param {OrphanSet} set */
const volumeList = (set) => h("ul.bare", null, set.volumes?.map((v) => h("li", null, h("code", null, v.id), h("span.muted", null, ` ${bytes(v.size_gib * GiB)} ${v.type}`))));

/** @type {import("../lib/table.js").Column<OrphanSet>[]} */
const columns = [
  { label: "Left by", kind: "title", cell: (s) => [h("p", null, h("code", null, s.instance || "an unknown instance")), h("p.muted", null, `${s.instance_state} · ${s.region}`)] },
  { label: "Data", kind: "tight status", cell: (s) => (s.kept ? badge("warning", "kept") : badge("plain", "scratch")) },
  { label: "Mount", kind: "subject", cell: (s) => [h("p", null, h("code", null, s.mount)), h("p.muted", null, s.vg)] },
  { label: "Volumes", kind: "whole", cell: volumeList },
  { label: "A month", kind: "number", cell: (s) => money(s.monthly_cost_usd) },
  { label: "First seen", kind: "number", cell: (s) => since(s.since) },
  { label: "Outlook", kind: "prose", cell: (s) => sentence(s.blocked || s.note) },
];

/** @type {import("../lib/table.js").Column<OrphanSet>} */
const action = {
  label: "Action", kind: "number action",
  cell: (s) => !s.blocked && h("button.grave", { name: "delete", "aria-label": `Delete the volumes of ${s.mount} from ${s.instance}`, onclick: () => remove(s) }, "Delete…"),
};

start(() => /** @type {Promise<Orphans>} */ (get("orphans")), ({ enabled, checked, error, sets, monthly_cost_usd: cost }) => [
  heading("Orphans", h("span.facts", null,
    h("span", null, "Volumes that Highwater made, and that are attached nowhere"),
    !!sets?.length && h("span", null, h("b", null, `${money(cost)} a month`)),
    checked && h("span", null, "checked ", since(checked)))),
  h("div", { role: "status" }, outcome && notice("good", outcome)),
  error && notice("critical", h("b", null, "EC2 did not answer, so this list may be out of date. "), sentence(error)),
  h("div.card", null,
    sets?.length ? table("Orphaned volumes", mayAdmin() ? [...columns, action] : columns, sets, (s) => s.id)
      : !enabled ? [
        empty("The server has no AWS access, so it does not look for orphans",
          "A node that dies in the middle of a growth can leave a volume behind. To find those, give the server AWS credentials, and name your regions in its settings."),
        h("div.narrow", null, snippet("the settings", "orphans:\n  regions: [us-east-1]"),
          h("p.muted", null, h("code", null, "agentctl orphans"), " gives the same list with your own credentials."))]
        : checked ? empty("No orphans", "Every volume that Highwater made was attached when EC2 last answered.")
          : empty("Not known yet", "EC2 has not answered since the server started.")),
]);

/** @param {OrphanSet} set */
function remove(set) {
  const volumes = count(set.volumes?.length ?? 0, "volume");
  const what = `${set.mount || set.vg} from ${set.instance}`;
  confirmThen({
    title: `Delete ${volumes}?`,
    body: [
      set.kept ? notice("critical", h("b", null, "This is kept data. "), `The volumes of ${what} are not all scratch, so someone may want what is on them.`)
        : h("p", null, `These are scratch volumes of ${what}.`),
      volumeList(set),
      h("p", null, `Deleting ${sizeOf(set)} saves ${money(set.monthly_cost_usd)} a month. It cannot be undone, and no snapshot is taken.`),
    ],
    consent: set.kept ? `Destroy the kept data of ${what} for good` : undefined,
    action: `Delete ${volumes}`,
    run: async () => {
      outcome = "";
      outcome = sentence((await send("DELETE", `orphans/${encodeURIComponent(set.id)}`)).message);
    },
  });
}
