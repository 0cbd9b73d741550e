// Commands to a node: sending one, following it to its end, and the dialog for expanding.
import { answers, get, messageOf, Refusal, send } from "./api.js";
import { Dialog } from "./dialog.js";
import { h, instead, withValue } from "./dom.js";
import { bytes, clock, sentence, unix } from "./format.js";
import { go, param, refresh } from "./page.js";
import { card, notice, select, simulated, since } from "./parts.js";

/** @import { Tone } from "./parts.js" */

const pollMs = 400;

/** @type {Record<FleetCommand["state"], Tone>} */
export const commandTones = { queued: "plain", running: "info", succeeded: "good", failed: "critical", expired: "warning", lost: "warning", skipped: "plain" };

/** Makes a repeated request harmless. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {{state: string}} c */
export const underWay = (c) => c.state === "queued" || c.state === "running";

/** A command in words. @param {FleetCommand["command"]} c */
export const commandText = (c) =>
  [c.verb, c.path, c.by_bytes && `by ${bytes(c.by_bytes)}`, c.to_bytes && `to ${bytes(c.to_bytes)}`, c.dry_run && "(dry run)"].filter(Boolean).join(" ");

/** Who sent what, and when. @param {FleetCommand | ClusterCommand} c */
export const sentBy = (c) => h("p", null, h("b", null, commandText(c.command)), h("span.muted", null, " · sent by ", h("bdi", null, c.actor), ", ", since(c.created)));

/** A command that the server tells of, whoever sent it. @param {FleetCommand} c */
export const commandView = (c) => h("div.order", { key: c.id, "data-state": underWay(c) ? "busy" : c.state }, sentBy(c), steps(c, underWay(c)), !underWay(c) && result(c));

/**
 * Reads the command that the URL names: undefined if it names none, and null if the server no longer has it.
 * @param {"commands" | "cluster-commands"} route @param {import("./api.js").Query} [query]
 */
export async function getLinked(route, query) {
  if (!param("command")) return undefined;
  try {
    return await get(`${route}/${encodeURIComponent(param("command"))}`, query);
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  }
}

/** The frame of that command. @param {string} title @param {import("./dom.js").View} content */
export const linkedCard = (title, content) =>
  card(title, h("button.quiet", { name: "dismiss", onclick: () => go({ command: null, page: null }) }, "Close"),
    content || h("p.nothing", null, "There is no such command here. It may be older than the history that the server keeps."));

/** @param {FleetCommand | undefined} c @param {boolean} busy */
function steps(c, busy) {
  const all = c?.steps ?? [];
  const mark = (/** @type {number} */ i) => (i < all.length - 1 || c?.state === "succeeded" ? "good" : busy ? "busy" : "critical");
  return h("ol.steps", null,
    all.map((step, i) => h("li", { class: mark(i) }, step)),
    busy && !all.length && h("li.busy", null,
      !c ? "Sending" : c.state === "queued" ? `Waiting for the node, until ${clock(unix(c.expires))}` : "The node has begun"));
}

/** @param {FleetCommand} c */
function result(c) {
  const succeeded = c.state === "succeeded";
  if (c.command.dry_run && succeeded) return notice("info", h("b", null, "Preview. "), sentence(c.message), " Nothing has changed yet.");
  return notice(commandTones[c.state], h("b", null, succeeded ? "Done. " : `${c.state[0].toUpperCase()}${c.state.slice(1)}. `), sentence(c.message));
}

/** One command. Sending it again after a lost reply cannot run it twice, since its key stays the same. */
export class Order {
  /** @type {FleetCommand | undefined} */
  command;
  problem = "";
  busy = false;
  /** The server refused it for a budget. */
  overBudget = false;
  /** The count of answers when it got none. */
  #unanswered = Infinity;
  #route;
  #request;

  /** @param {string} nodeID @param {Omit<CommandRequest, "key">} request */
  constructor(nodeID, request) {
    this.#route = `nodes/${encodeURIComponent(nodeID)}/commands`;
    this.#request = { ...request, key: newKey() };
  }

  get succeeded() {
    return this.command?.state === "succeeded";
  }

  /** @param {() => void} changed */
  async run(changed) {
    [this.busy, this.problem, this.overBudget, this.#unanswered] = [true, "", false, Infinity];
    changed();
    try {
      /** @type {FleetCommand} */
      let command = await send("POST", this.#route, this.#request);
      while (underWay((this.command = command))) {
        changed();
        await new Promise((resolve) => setTimeout(resolve, pollMs));
        command = await this.#poll(command);
      }
    } catch (error) {
      this.problem = sentence(messageOf(error));
      this.overBudget = error instanceof Refusal && error.status === 402;
      if (error instanceof Refusal && error.status === 0) this.#unanswered = answers();
      if (error instanceof Refusal && error.passing && !this.#request.dry_run) this.problem += " The command may have arrived. Sending it again from here does not run it twice.";
    }
    this.busy = false;
    changed();
    refresh();
  }

  /** @param {FleetCommand} command @returns {Promise<FleetCommand>} */
  async #poll(command) {
    try {
      const latest = await get(`commands/${encodeURIComponent(command.id)}`);
      this.problem = "";
      return latest;
    } catch (error) {
      if (!(error instanceof Refusal && error.passing)) throw error;
      this.problem = `${sentence(error.message)} The command may be going on; still asking.`;
      return command;
    }
  }

  view() {
    const c = this.command;
    return h("div.order", { "data-state": this.busy ? "busy" : (c?.state ?? "refused") },
      steps(c, this.busy),
      this.problem && (answers() > this.#unanswered
        ? notice("warning", "The server was away when this was sent, and is back now. Unless the command shows under Recent commands, send it again.")
        : notice(this.overBudget ? "warning" : "critical", this.problem)),
      c && !this.busy && !this.problem && result(c));
  }
}

/** Asks for a size, shows the node's own dry run, and only then offers to buy. @param {FleetNode} node @param {Mount} mount */
export function expand(node, mount) {
  let [mode, size, override] = ["by", "", false];
  /** @type {Order | undefined} */
  let preview;
  /** @type {Order | undefined} */
  let purchase;
  const draw = () => dialog.draw();
  const edit = (/** @type {string} */ newMode, /** @type {string} */ newSize) => {
    [mode, size, override, preview, purchase] = [newMode, newSize, false, undefined, undefined];
    draw();
  };
  const order = (/** @type {boolean} */ dry) => new Order(node.id, { verb: "expand", path: mount.path, [mode]: size.trim(), dry_run: dry, over_budget: override });
  const sent = () => !!purchase && (purchase.busy || !!purchase.command);
  // Enter in the field only ever previews, so that a key held down buys nothing.
  const submit = () => purchase || preview?.busy || (preview = order(true)).run(draw);
  const buy = async () => {
    if (sent() || !preview?.succeeded) return;
    await (purchase ??= order(false)).run(draw);
  };
  // The step that a budget stopped is taken again. So a preview that was refused still comes before the purchase.
  const anyway = async (/** @type {MouseEvent} */ e) => {
    if (e.detail > 1) return; // the rest of a double click on the button that was here
    override = true;
    await (purchase ? (purchase = order(false)) : (preview = order(true))).run(draw);
  };
  const dialog = new Dialog(`Expand ${mount.path}`, () => h("form.stack", { onsubmit: instead(submit) },
    h("p.muted", null, "On ", h("bdi", null, node.name), node.simulated && [" ", simulated()],
      mount.usage && ` it has ${bytes(mount.usage.size_bytes)}, and may grow to ${bytes(mount.max_bytes)}`, ". A growth cannot be undone."),
    h("div.fields", null,
      h("label.field", null, "Expand", select(mode, (v) => edit(v, size), [["by", "by"], ["to", "to"]], { disabled: sent() })),
      h("label.field.grow", null, "Size", h("input", {
        name: "size", value: size, placeholder: "such as 50 GiB", required: true, autofocus: true, autocomplete: "off", readonly: sent(),
        oninput: withValue((v) => edit(mode, v)),
      })),
      h("button", { name: "preview", class: !preview?.succeeded && "primary", "aria-disabled": String(!!purchase || !!preview?.busy) }, "Preview")),
    h("div", { role: "status", id: "outcome" }, (purchase ?? preview)?.view()),
    h("div.buttons", null,
      dialog.closer(sent() ? "Close" : "Cancel", { name: "close" }),
      // Another key, so that the focus does not pass to it from the button that was refused.
      (purchase ?? preview)?.overBudget ? h("button.danger", { key: "anyway", type: "button", name: "anyway", onclick: anyway }, purchase ? "Expand anyway" : "Preview anyway")
        : h("button.primary", { type: "button", name: "buy", "aria-disabled": String(sent() || !preview?.succeeded), onclick: buy },
          !preview?.succeeded ? "Expand" : override ? "Expand anyway" : `Expand ${mode} ${size.trim()}`))));
  dialog.open();
}
