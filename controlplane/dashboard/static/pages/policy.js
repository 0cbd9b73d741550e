import { mayAdmin } from "../lib/access.js";
import { get, messageOf, withQuery } from "../lib/api.js";
import { budgetsCard } from "../lib/budgets.js";
import { h, instead, withValue } from "../lib/dom.js";
import { count, none, number, sentence } from "../lib/format.js";
import { go, param, redraw, start } from "../lib/page.js";
import { at, badge, card, empty, filter, heading, nodeLink, notice, select, since } from "../lib/parts.js";
import { previewThenSave } from "../lib/preview.js";
import { pager, table } from "../lib/table.js";

const perPage = 50;

/** @type {Map<Rollout, import("../lib/parts.js").Tone>} */
const tones = new Map([["taken", "good"], ["overrides", "warning"], ["pending", "info"], ["not-accepting", "plain"]]);

/** With no policy, there is nothing to have taken. @param {PolicySummary} p @param {Rollout} state */
const stateWord = (p, state) => (state === "taken" && !p.version ? "accepting" : state);

/** @param {PolicySummary} p */
const rollout = (p) => h("span.badges", null, [...tones].map(([state, tone]) => !!p.rollout[state] && badge(tone, `${number(p.rollout[state])} ${stateWord(p, state)}`)));

/** What has been typed and not saved, for the cluster and path that it was typed for. */
const draft = { of: "", values: /** @type {Layer} */ ({}), problem: "", problemAt: "" };

async function load() {
  const [cluster, page] = [param("cluster"), param("page")];
  /** @type {[{budgets: Budget[]}, PolicyDetail | {policies: PolicySummary[], total: number}]} */
  const [{ budgets }, shown] = await Promise.all([
    get("budgets"), cluster ? get("policy", { cluster, page, state: param("state"), per_page: perPage }) : get("policies", { page, per_page: perPage }),
  ]);
  return { budgets, shown };
}

start(load, ({ budgets, shown }) => ("policies" in shown ? overview(shown.policies, shown.total, budgets) : detail(shown, budgets)));

/** @param {number} total */
const paging = (total) => total > perPage && pager(Number(param("page")) || 1, perPage, total);

/** @param {PolicySummary[]} policies @param {number} total @param {Budget[]} budgets */
function overview(policies, total, budgets) {
  /** @type {import("../lib/table.js").Column<PolicySummary>[]} */
  const columns = [
    { label: "Cluster", kind: "title", cell: (p) => h("a.name", { href: withQuery("/policy", { cluster: p.cluster }) }, p.cluster) },
    { label: "Version", kind: "status", cell: (p) => (p.version ? `version ${p.version}` : h("span.muted", null, "no policy")) },
    { label: "Nodes", kind: "whole", cell: rollout },
    { label: "Last change", kind: "prose", cell: (p) => (p.version ? [p.change, h("span.muted", null, " · ", h("bdi", null, p.actor), ", ", since(p.time))] : none) },
  ];
  return [
    heading("Policy", "Each cluster's limits and triggers, and what it may spend."),
    card("Clusters", null, total ? [table("Policies", columns, policies, (p) => p.cluster), paging(total)]
      : empty("No node is in a cluster", ["A policy is for a cluster, which ", h("code", null, "server.cluster"), " in an agent's settings names."])),
    budgetsCard(budgets),
  ];
}

/** @param {PolicyDetail} p @param {Budget[]} budgets */
function detail(p, budgets) {
  /** @type {import("../lib/table.js").Column<PolicyNode>[]} */
  const columns = [
    { label: "Node", kind: "title", cell: (n) => nodeLink(n.id, n.name, false) },
    { label: "State", kind: "status", cell: (n) => badge(tones.get(n.state) ?? "plain", stateWord(p, n.state)) },
    { label: "Why", kind: "prose", cell: (n) => n.why },
  ];
  return [
    heading(h("span", null, "Policy of ", h("bdi", null, p.cluster)),
      p.version ? [`Version ${p.version}, saved by `, h("bdi", null, p.actor), " ", since(p.time), "."] : "It has no policy yet, so each node goes by its own file.",
      h("a", { href: "/policy" }, "All clusters")),
    settingsCard(p),
    budgetsCard(budgets, p.cluster),
    p.history.length > 0 && historyCard(p),
    card("Nodes", [rollout(p), filter("state", "State", "In any state", [...tones.keys()])],
      p.nodes.length ? [table("Nodes", columns, p.nodes, (n) => n.id), paging(p.total)] : empty("No node")),
  ];
}

/** @param {PolicyDetail} p */
function settingsCard(p) {
  const [path, admin] = [param("path"), mayAdmin(p.cluster)];
  const saved = (path ? p.mounts?.[path] : p.defaults) ?? {};
  if (draft.of !== `${p.cluster}\n${path}`) Object.assign(draft, { of: `${p.cluster}\n${path}`, values: {}, problem: "" });
  const paths = [...new Set([...Object.keys(p.mounts ?? {}), ...p.paths, path])].filter(Boolean).sort();
  const choice = (/** @type {string} */ value, /** @type {string} */ name, /** @type {Layer | undefined} */ layer) =>
    [value, layer ? `${name} (${count(Object.keys(layer).length, "key")} set)` : name];
  const submit = () => {
    const edited = Object.entries(draft.values).filter(([key, value]) => value.trim() !== (saved[key] ?? ""));
    const [set, unset] = [edited.filter(([, value]) => value.trim()), edited.filter(([, value]) => !value.trim())];
    if (!edited.length) return complain("settings", new Error("change a value first"));
    return propose("settings", p, { path, set: Object.fromEntries(set), unset: unset.map(([key]) => key) });
  };
  return card("Settings",
    select(path, (v) => go({ path: v }), [choice("", "Every mount", p.defaults), ...paths.map((v) => choice(v, v, p.mounts?.[v]))], { name: "path", "aria-label": "Mounts" }),
    h("form.padded.stack", { onsubmit: instead(submit) },
      h("div.field-grid", null, p.keys.map(({ key, built_in: usual }) => h("label.field", { key }, h("code", null, key), h("input", {
        name: key, value: draft.values[key] ?? saved[key] ?? "", readonly: !admin, autocomplete: "off", maxlength: 64,
        placeholder: path && p.defaults?.[key] ? `${p.defaults[key]}, as every mount` : `not set (${usual})`, oninput: withValue((v) => (draft.values[key] = v)),
      })))),
      h("p.muted.small", null, "An empty key is left to each node's defaults; the usual built-in value is in brackets. A mount's own flags and entry override the policy."),
      problem("settings"),
      admin && h("div", null, h("button.primary", { name: "preview" }, "Preview…"))));
}

/** @param {PolicyDetail} p */
function historyCard(p) {
  /** @type {import("../lib/table.js").Column<PolicyVersion>[]} */
  const columns = [
    { label: "Version", kind: "title", cell: (v) => h("b", null, `Version ${v.version}`) },
    { label: "Saved", kind: "status", cell: (v) => at(v.time) },
    { label: "By", kind: "tight", cell: (v) => h("bdi", null, v.actor) },
    { label: "Change", kind: "prose", cell: (v) => v.change },
  ];
  const back = (/** @type {string} */ text, /** @type {number} */ version) =>
    h("button.quiet", { "aria-label": `Roll back to version ${version}`, onclick: () => propose("history", p, { rollback_to: version }) }, text);
  if (mayAdmin(p.cluster)) {
    columns.push({ label: "Action", kind: "number action", cell: (v) => v.version !== p.version && back("Restore…", v.version) });
  }
  return card("Versions", mayAdmin(p.cluster) && p.version === 1 && back("Roll back to no policy…", 0),
    problem("history"), table("Versions", columns, p.history, (v) => String(v.version)));
}

/** @param {string} where the card that shows a refusal @param {PolicyDetail} p @param {object} change */
async function propose(where, p, change) {
  try {
    await previewThenSave({ cluster: p.cluster, if_version: p.version, ...change }, () => (draft.values = {}));
    complain(where, null);
  } catch (error) {
    complain(where, error);
  }
}

/** @param {string} where @param {unknown} error */
function complain(where, error) {
  Object.assign(draft, { problemAt: where, problem: error ? sentence(messageOf(error)) : "" });
  redraw();
}

/** @param {string} where */
const problem = (where) => h("div", { role: "alert" }, draft.problem && draft.problemAt === where && notice("critical", draft.problem));
