import { seesFleet } from "../lib/access.js";
import { get, withQuery } from "../lib/api.js";
import { clusterCommandsView, clusterControls, loadClusterCommands, noNodes } from "../lib/cluster.js";
import { nodeColumns } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import { bytes, change, count, money, number, percent, sentence } from "../lib/format.js";
import { param, start } from "../lib/page.js";
import { badge, bar, card, figure, filter, heading, nodeLink, notice, since } from "../lib/parts.js";
import { beginning, loadSpan, rangePicker, shortSpanName } from "../lib/range.js";
import { table } from "../lib/table.js";
import { columns, usageChart } from "../lib/usage.js";

const chart = usageChart("Provisioned");
const fewAlerts = 4;

async function load() {
  const cluster = param("cluster");
  const [fleet, alerts, filling, commands] = await Promise.all([
    loadSpan(({ from, to }) => /** @type {Promise<Fleet>} */ (get("fleet", { from, to, cluster })), (f) => [beginning(f.series, f.series.used_bytes)]),
    /** @type {Promise<AlertList>} */ (get("alerts")),
    /** @type {Promise<NodePage>} */ (get("nodes", { cluster, presence: "live", sort: "time_to_full", order: "asc", per_page: 5 })),
    loadClusterCommands(),
  ]);
  return { cluster, fleet, alerts, commands, filling: (filling.nodes ?? []).filter((n) => n.seconds_to_full != null) };
}

/** @param {import("../lib/api.js").Query} [query] */
const nodesLink = (query) => withQuery("/nodes", { cluster: param("cluster"), ...query });

start(load, ({ cluster, fleet, alerts, commands, filling }) => {
  if (!fleet.live && !fleet.silent && !fleet.ended && !param("cluster")) {
    return [heading("Fleet", "No nodes yet"), noNodes(), (alerts.total > 0 || alerts.delivery_error) && alertCard(alerts)];
  }
  const { name, status, fullest, size, rate: fillRate, full } = nodeColumns;
  const nodes = (/** @type {string} */ label, /** @type {FleetNode[]} */ rows) => table(label, [name, status, fullest, size, fillRate, full], rows, (n) => n.id);
  const attention = fleet.attention ?? [];
  return [
    heading("Fleet", census(fleet), filter("cluster", "Cluster", "All clusters", fleet.clusters), clusterControls(cluster || onlyCluster(fleet), fleet), rangePicker()),
    clusterCommandsView(commands),
    figures(fleet),
    h("div.columns", null,
      h("div.stack", null,
        card("Needs attention", fleet.need_attention > attention.length && h("a", { href: nodesLink() }, `All ${number(fleet.need_attention)}`),
          attention.length ? nodes("Nodes that need attention", attention) : h("p.nothing", null, "No node needs you now.")),
        card("Used and provisioned", null, chart.view({ label: "Used and provisioned space of the fleet", ...columns(fleet.series) })),
        card("Next to fill without growth", h("a", { href: nodesLink({ sort: "time_to_full" }) }, "All by time to full"),
          filling.length ? nodes("Nodes that would fill first without growth", filling) : h("p.nothing", null, "No node is filling now.")),
        spare(fleet)),
      h("div.stack", null, alertCard(alerts), saving(fleet))),
  ];
});

/** A person with one cluster need not choose it. @param {Fleet} fleet */
const onlyCluster = ({ clusters }) => (!seesFleet && clusters?.length === 1 ? clusters[0] : "");

/** @param {Fleet} fleet */
function census({ live, silent, ended, simulated, volumes }) {
  const link = (/** @type {number} */ n, /** @type {string} */ presence) => n > 0 && h("a", { href: nodesLink({ presence }) }, `${number(n)} ${presence}`);
  return h("span.facts", null,
    [count(live + silent, "node"), link(live, "live"), link(silent, "silent"), link(ended, "ended"), count(volumes, "volume"),
      simulated > 0 && h("span.tag", null, `includes ${number(simulated)} simulated`)].map((fact) => fact && h("span", null, fact)));
}

/** @param {Fleet} f */
function figures(f) {
  const worst = f.attention?.[0]?.severity;
  const saved = f.fixed_monthly_cost_usd - f.monthly_cost_usd;
  const most = Math.max(f.fixed_monthly_cost_usd, f.monthly_cost_usd);
  return h("dl.figures.card.large", null,
    figure("Need attention", h("span.sign", { class: f.need_attention ? worst : "good" }, number(f.need_attention)), `of ${count(f.live + f.silent, "node")}`),
    figure("Used", bytes(f.used_bytes), `${percent((100 * f.used_bytes) / (f.size_bytes || 1))} of ${bytes(f.size_bytes)} provisioned`),
    figure("Growth in use", change(f.used_change_bytes), `${count(f.growths, "growth")} added ${bytes(f.grown_bytes)} in ${shortSpanName()}`),
    figure("Cost a month", money(f.monthly_cost_usd, most), Math.abs(saved) < 0.005 ? "the same as fixed disks" : `${money(Math.abs(saved), most)} ${saved > 0 ? "less" : "more"} than fixed disks`));
}

/** @param {Fleet} fleet */
function spare({ spare_bytes: size, spare_monthly_cost_usd: cost, shrinkable_monthly_cost_usd: shrinkable, movable_monthly_cost_usd: movable, shrinks, shrunk_bytes: shrunk }) {
  return card("Spare space", size > 0 && h("a", { href: nodesLink({ sort: "spare" }) }, "All by spare space"),
    h("dl.figures.last", null,
      figure("Paid for, and not needed", bytes(size), `${money(cost)} a month`),
      figure("Can be given back", money(shrinkable, cost), "a month, on mounts that shrink"),
      figure("Needs a move first", money(movable, cost), ["a month, with ", h("code", null, "agentctl move")]),
      figure("Given back", bytes(shrunk), `by ${count(shrinks, "shrink")} in ${shortSpanName()}`)));
}

/** @param {Fleet} fleet */
function saving({ monthly_cost_usd: cost, fixed_monthly_cost_usd: fixed, fixed_basis: basis }) {
  const most = Math.max(cost, fixed);
  const row = (/** @type {string} */ label, /** @type {number} */ usd, /** @type {string} */ kind) =>
    h("div", null, h("p.pair", null, label, h("b", null, money(usd, most))), bar((100 * usd) / (most || 1), kind));
  return card("Saving against fixed disks", h("a", { href: withQuery("/spend", { cluster: param("cluster") }) }, "Over time"), h("div.padded.stack.saving", null,
    h("p", null, h("span.value", null, money(Math.abs(fixed - cost), most)),
      h("span.muted", null, fixed < cost ? " a month more" : " a month", fixed > 0 && `, or ${Math.round((100 * Math.abs(fixed - cost)) / fixed)}%`)),
    row("With Highwater", cost, ""), row("With fixed disks", fixed, "other"),
    h("p.muted.small", null, sentence(basis))));
}

/** An alert's text, in which the node that it starts with is a link. @param {Alert} alert */
function summary({ node_id: id, node = "", simulated, kind, warehouse, summary: text }) {
  if (warehouse) return [sentence(text), " ", h("a", { href: `/warehouses/${encodeURIComponent(warehouse)}` }, "See the warehouse")];
  if (!id) return [text, kind === "orphans" && [". ", h("a", { href: "/orphans" }, "See the orphans")]];
  const lead = [`${node} (simulated)`, node].find((name) => text.startsWith(name)) ?? "";
  return [nodeLink(id, node, simulated), " ", text.slice(lead.length).replace(/^:? /, "")];
}

/** @param {AlertList} list */
function alertCard({ alerts, total, delivery_error: undelivered }) {
  const cluster = param("cluster");
  const shown = (alerts ?? []).filter((a) => !cluster || !a.node_id || a.cluster === cluster);
  const items = (/** @type {Alert[]} */ some) => h("ul.alerts", null, some.map((a) => h("li", { key: a.key },
    h("p.pair", null, badge(a.severity, a.kind), h("span.muted.small", null, since(a.since))),
    h("p", null, summary(a)),
    a.cure && h("p.muted", null, "Cure: ", a.cure))));
  const unlisted = total - (alerts?.length ?? 0);
  return card("Alerts", total > 0 && `${cluster ? `${number(shown.length)} of ` : ""}${number(total)} firing`,
    undelivered && h("div.inset", null, notice("warning", h("b", null, "A webhook is behind. "), sentence(undelivered))),
    shown.length ? items(shown.slice(0, fewAlerts)) : h("p.nothing", null, total ? "None of the listed alerts is about this cluster." : "No alert is firing."),
    shown.length > fewAlerts && h("details.more", null, h("summary", null, `${number(shown.length - fewAlerts)} more`), items(shown.slice(fewAlerts))),
    unlisted > 0 && h("p.nothing", null, `${number(unlisted)} milder or later ones are not listed.`));
}
