// Shows what a change of policy would do, and saves it if the person agrees.
import { send } from "./api.js";
import { confirmThen } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, count, GiB, money, sentence } from "./format.js";
import { notice } from "./parts.js";

/** @param {string} title @param {MountGroup[]} groups */
const groupList = (title, groups) => groups.length > 0 && h("div", null, h("h3", null, title), h("ul.points", null, groups.map((g) =>
  h("li", null, h("code", null, g.path), `: ${g.what}`, h("div.muted.small", null,
    h("bdi", null, g.nodes.join(", ")), g.count > g.nodes.length && ` and ${g.count - g.nodes.length} more`)))));

/** @param {PolicyResult["preview"]} p */
const outcome = (p) => [
  p.buying > 0 ? notice("warning",
    h("p", null, `${count(p.buying, "mount")} would buy about ${bytes(p.gib * GiB)} at once, for ${money(p.monthly_cost_usd)} a month.`),
    h("ul.points.small", null, p.purchases.slice(0, 5).map((b) => h("li", null, h("bdi", null, b.node), " ", h("code", null, b.path), `: ${bytes(b.gib * GiB)}`))))
    : h("p", null, !p.nodes ? "No node is in this cluster now. Those that join it take the policy." : p.changes.length ? "Nothing would be bought at once." : "No mount changes."),
  p.stopped > 0 && notice("critical", `${count(p.stopped, "mount")} could no longer grow automatically, and may fill.`),
  p.shrinking > 0 && notice("info", `${count(p.shrinking, "mount")} would begin to give spare space back.`),
  p.not_accepting > 0 && notice("info", `${p.not_accepting} of ${count(p.nodes, "node")} would not take it, for lack of `, h("code", null, "server.accept_policy"), "."),
];

/**
 * Throws if the request is refused, or would change nothing.
 * @param {{cluster: string, if_version: number}} request @param {() => void} [saved]
 */
export async function previewThenSave(request, saved) {
  /** @type {PolicyResult} */
  const { changed, change, version, preview } = await send("POST", "policy", { ...request, dry_run: true });
  if (!changed) throw new Error("the policy is so already");
  confirmThen({
    title: `Save version ${version}?`,
    body: [h("p", null, h("b", null, sentence(change))), outcome(preview), groupList("Changes", preview.changes), groupList("Does not follow", preview.overridden)],
    action: "Save policy",
    mild: !preview.stopped,
    run: async () => {
      await send("POST", "policy", request);
      saved?.();
    },
  });
}
