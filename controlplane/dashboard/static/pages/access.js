import { get, messageOf, now, Refusal, send } from "../lib/api.js";
import { confirmThen, Dialog } from "../lib/dialog.js";
import { h, instead, withValue } from "../lib/dom.js";
import { agentSettings } from "../lib/enrol.js";
import { duration, sentence, unix } from "../lib/format.js";
import { param, redraw, refresh, start } from "../lib/page.js";
import { at, badge, card, empty, heading, notice, select, since, snippet } from "../lib/parts.js";
import { table } from "../lib/table.js";

const roles = new Map([
  ["viewer", "Sees nodes, events and spend, and changes nothing."],
  ["admin", "Also expands, pauses and removes nodes, and sets policy. For the whole fleet, also sets budgets, deletes orphans and manages tokens."],
  ["enrol", "Lets a node get a credential of its own, and nothing else."],
]);
const lifetimes = [["1", "in a day"], ["7", "in a week"], ["30", "in 30 days"], ["365", "in a year"], ["0", "never"]];

const form = { name: "", role: roles.has(param("role")) ? param("role") : "viewer", clusters: "", days: "30", busy: false, problem: "" };

/** @param {Partial<typeof form>} changes */
function edit(changes) {
  Object.assign(form, changes);
  redraw();
}

/** @type {import("../lib/table.js").Column<Token>[]} */
const columns = [
  { label: "Name", kind: "title", cell: (t) => [h("b", null, t.name), h("div.muted.small", null, h("code", null, t.id))] },
  { label: "Role", kind: "status", cell: (t) => badge("plain", t.role) },
  { label: "Clusters", kind: "subject", cell: (t) => t.clusters?.join(", ") ?? h("span.muted", null, "all") },
  { label: "Created", kind: "tight", cell: (t) => at(t.created) },
  { label: "Last used", kind: "tight", cell: (t) => (t.last_used ? since(t.last_used) : h("span.muted", null, "not recorded")) },
  { label: "Expires", kind: "tight", cell: (t) => (!t.expires ? "never" : unix(t.expires) > now() ? `in ${duration(unix(t.expires) - now())}` : badge("warning", "expired")) },
  { label: "Action", kind: "number action", cell: (t) => h("button.quiet.grave", { "aria-label": `Revoke ${t.name}`, "aria-description": `ID ${t.id}`, onclick: () => revoke(t) }, "Revoke…") },
];

start(() => /** @type {Promise<{tokens: List<Token>}>} */ (get("tokens")), ({ tokens }) => [
  heading("Access", "Tokens for people, programs and new nodes. The server keeps only their hashes."),
  h("div.columns", null,
    card("Tokens", null, tokens?.length ? table("Tokens", columns, tokens, (t) => t.id) : empty("No tokens")),
    card("New token", null, h("form.padded.stack", { onsubmit: instead(create) },
      h("label.field", null, "Name", h("input", {
        name: "name", value: form.name, required: true, autocomplete: "off", placeholder: "As the audit log will show it", oninput: withValue((name) => edit({ name })),
      })),
      h("label.field", null, "Role", select(form.role, (role) => edit({ role }), [...roles.keys()].map((r) => [r, r]), { name: "role", "aria-describedby": "role-help" })),
      h("p.muted.small", { id: "role-help" }, roles.get(form.role)),
      h("label.field", null, "Clusters", h("input", {
        name: "clusters", value: form.clusters, autocomplete: "off", placeholder: "Empty for all, or names like etl, ml", oninput: withValue((clusters) => edit({ clusters })),
      })),
      h("label.field", null, "Expires", select(form.days, (days) => edit({ days }), lifetimes)),
      h("div", { role: "alert" }, form.problem && notice("critical", form.problem)),
      h("button.primary", { name: "create", "aria-disabled": String(form.busy) }, "Create token")))),
]);

async function create() {
  if (form.busy) return;
  edit({ busy: true, problem: "" });
  const clusters = form.clusters.trim() ? form.clusters.split(",").filter((name) => name.trim()) : undefined;
  try {
    reveal(await send("POST", "tokens", { name: form.name.trim(), role: form.role, clusters, lifetime_seconds: Number(form.days) * 86400 }));
    edit({ busy: false, name: "" });
  } catch (error) {
    edit({ busy: false, problem: sentence(messageOf(error)) });
  }
  refresh();
}

/** @param {Token} token */
function reveal({ name, role, secret = "" }) {
  const dialog = new Dialog(`New ${role} token`, () => h("div.stack", null,
    h("p", null, "Copy the token for ", h("b", null, h("bdi", null, name)), " now. It is not shown again."),
    snippet("the token", secret),
    role === "enrol" && [h("p", null, "Save it on each node as ", h("code", null, "/etc/highwater/enrol.token"), "."), agentSettings()],
    h("div.buttons", null, dialog.closer("Done"))));
  dialog.open();
}

/** @param {Token} token */
function revoke({ id, name, role }) {
  const route = `tokens/${encodeURIComponent(id)}`;
  confirmThen({
    title: "Revoke this token?",
    body: h("p", null, h("b", null, h("bdi", null, name)), " (", h("code", null, id), ")",
      role === "enrol" ? " enrols no more nodes. Those that it has enrolled keep their own credentials." : " stops working, and whoever logged in with it is logged out, even if that is you."),
    action: "Revoke token",
    run: () => send("DELETE", route).catch((error) => {
      if (!(error instanceof Refusal) || error.status !== 409) throw error;
      revokeLastAdmin(name, route);
    }),
  });
}

/** The server says which is the last, since the list here may be out of date. @param {string} name @param {string} route */
function revokeLastAdmin(name, route) {
  confirmThen({
    title: "Revoke the last admin token?",
    body: h("p", null, h("b", null, h("bdi", null, name)), " is the last admin token for the whole fleet. Unless an admin signs in by SSO, only ",
      h("code", null, "highwater-server token create"), " on the server can make another."),
    consent: "Leave the fleet without an admin token",
    action: "Revoke the last admin token",
    run: () => send("DELETE", `${route}?confirm=true`),
  });
}
