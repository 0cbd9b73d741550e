// The card of monthly budgets, and the dialog that sets one.
import { mayAdmin } from "./access.js";
import { send, withQuery } from "./api.js";
import { confirmThen } from "./dialog.js";
import { h, withValue } from "./dom.js";
import { count, money, none, percent } from "./format.js";
import { badge, card, empty, notice } from "./parts.js";
import { table } from "./table.js";

/** @param {Budget} b */
const nameOf = (b) => b.cluster || "The whole fleet";
/** @param {Budget} b */
const over = (b) => b.spent_usd !== null && b.spent_usd >= b.monthly_usd;

/** @param {Budget} b */
function state(b) {
  if (b.forecast_usd === null) return badge("warning", "spend not known");
  if (over(b)) return b.enforce ? badge("critical", "spent: growth stopped") : badge("warning", "spent");
  return b.forecast_usd > b.monthly_usd ? badge("warning", "will be spent") : badge("good", "within it");
}

/** @type {import("./table.js").Column<Budget>[]} */
const columns = [
  { label: "For", kind: "title", cell: (b) => h("b", null, h("bdi", null, nameOf(b))) },
  { label: "State", kind: "status", cell: state },
  { label: "A month", kind: "number", cell: (b) => money(b.monthly_usd) },
  { label: "Spent", kind: "number", cell: (b) => (b.spent_usd === null ? none : `${money(b.spent_usd)} (${percent((100 * b.spent_usd) / b.monthly_usd)})`) },
  { label: "Forecast", kind: "number", cell: (b) => (b.forecast_usd === null ? none : money(b.forecast_usd)) },
  { label: "Enforced", cell: (b) => (!b.enforce ? "no" : b.unenforced_nodes ? `not on ${count(b.unenforced_nodes, "node")} without accept_policy` : "yes") },
];

/** @type {import("./table.js").Column<Budget>} */
const actions = {
  label: "Action", kind: "number action",
  cell: (b) => [
    h("button.quiet", { "aria-label": `Change the budget of ${nameOf(b)}`, onclick: () => edit(b) }, "Change…"),
    h("button.quiet.grave", { "aria-label": `Remove the budget of ${nameOf(b)}`, onclick: () => remove(b) }, "Remove…"),
  ],
};

/** With a cluster, only the budgets that bind it. @param {Budget[]} all @param {string} [cluster] */
export function budgetsCard(all, cluster = "") {
  const budgets = all.filter((b) => !cluster || !b.cluster || b.cluster === cluster);
  const add = () => edit(all.find((b) => cluster && b.cluster === cluster) ?? { cluster }, !cluster);
  return card("Budgets", mayAdmin() && h("button", { onclick: add }, "Set a budget…"),
    budgets.length ? table("Budgets", mayAdmin() ? [...columns, actions] : columns, budgets, (b) => b.cluster ?? "")
      : empty("No budget", "A budget is for a calendar month in UTC. It alerts when the forecast passes it, and again when it is spent."));
}

/** @param {Partial<Budget>} b @param {boolean} [choose] whether to ask for the cluster */
function edit(b, choose) {
  const form = { cluster: b.cluster ?? "", dollars: String(b.monthly_usd ?? ""), enforce: !!b.enforce };
  confirmThen({
    title: choose ? "Set a budget" : `The budget of ${b.cluster || "the whole fleet"}`,
    body: (draw) => [
      choose && h("label.field", null, "Cluster", h("input", {
        name: "cluster", value: form.cluster, placeholder: "Leave empty for the whole fleet", autocomplete: "off", oninput: withValue((v) => (form.cluster = v)),
      })),
      h("label.field", null, "Dollars a month", h("input", {
        name: "dollars", type: "number", min: 0.01, step: 0.01, required: true, value: form.dollars, oninput: withValue((v) => (form.dollars = v)),
      })),
      h("label.check", null, h("input", { name: "enforce", type: "checkbox", checked: form.enforce, onchange: () => ((form.enforce = !form.enforce), draw()) }), "Enforce it"),
      form.enforce ? notice("warning", "Once it is spent, mounts stop growing by themselves, and writes may fail. That lasts until the month ends or the budget is raised.")
        : h("p.muted.small", null, "Once it is spent, an alert fires and a manual expand needs an override. Mounts still grow by themselves."),
    ],
    action: "Save budget",
    mild: true,
    run: () => send("POST", "budgets", { cluster: form.cluster.trim(), monthly_usd: Number(form.dollars), enforce: form.enforce }),
  });
}

/** @param {Budget} b */
function remove(b) {
  confirmThen({
    title: "Remove this budget?",
    body: h("p", null, h("b", null, h("bdi", null, nameOf(b))), ` will no longer be held to ${money(b.monthly_usd)} a month.`),
    action: "Remove budget",
    run: () => send("DELETE", withQuery("budgets", { cluster: b.cluster })),
  });
}
