// An operator's overrides of the policy: the buttons that set them, and a notice for each, with its undo.
// The server words both what holds and what a click would change.
import { messageOf, send } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h, once, say, withValue } from "../lib/dom.js";
import { count, money, sentence } from "../lib/format.js";
import { redraw } from "../lib/page.js";
import { notice } from "../lib/parts.js";
import { editSettings } from "./settings.js";
import { effectList, named, routeOf, setBy, up } from "./words.js";

/** @type {Record<string, string>} */
const actions = {
  pin: "Pin", unpin: "Unpin", suspend: "Suspend", unsuspend: "End suspension", pause: "Pause", unpause: "Unpause",
  observe: "Observe only", unobserve: "Stop observing", resume: "Resume",
};

let problem = "";
let opening = false;

/** @param {Warehouse} w @param {object} request @returns {Promise<ControlResult>} */
const control = (w, request) => send("POST", `${routeOf(w)}/control`, request);

/** @param {Warehouse} w */
export function controls(w) {
  const set = (/** @type {string} */ verb) => !!w.overrides?.some((o) => o.verb === verb);
  return h("div.controls", { role: "group", "aria-label": "Override the policy" },
    h("button", { name: "settings", onclick: once(() => editSettings(w)) }, "Settings…"),
    button(w, "pin"), ["suspend", "pause", "observe"].map((verb) => button(w, verb, set(verb))),
    button(w, "resume", !w.overrides?.some((o) => o.undo) && w.state !== "suspended"));
}

/** A button that has done its work stays, and so keeps the focus. @param {Warehouse} w @param {string} verb */
const button = (w, verb, done = false) =>
  h("button", { name: verb, "aria-disabled": String(done), onclick: once(() => done || open(w, verb)) }, `${actions[verb]}…`);

/** Why the last button failed. */
export const controlProblem = () => h("div.inset", { role: "alert" }, problem && notice("warning", problem));

/** @param {Warehouse} w @param {boolean} mayUndo */
export const overrideNotices = (w, mayUndo) => (w.overrides ?? []).map((o) => h("div.override", { key: o.verb + (o.undo ?? ""), "data-verb": o.verb },
  notice("warning",
    h("div", null, h("p", null, h("b", null, sentence(o.label).replace(/^./, (c) => c.toUpperCase())), " ", o.effect), o.set && h("p.muted", null, setBy(o.set))),
    mayUndo && o.undo && button(w, o.undo))));

/** @param {Warehouse} w @param {string} verb */
async function open(w, verb) {
  if (opening) return;
  [opening, problem] = [true, ""];
  const groups = verb === "pin" ? Math.min(w.max_groups, w.control.pinned ?? Math.max(1, w.min_groups, w.groups ? up(w.groups) : 0)) : undefined;
  try {
    ask(verb, groups, await control(w, { verb, groups, dry_run: true }));
  } catch (error) {
    problem = `Nothing was changed: ${sentence(messageOf(error))}`;
  }
  opening = false;
  redraw();
}

/** @param {string} verb @param {number | undefined} groups @param {ControlResult} w the warehouse, and what the verb would do */
function ask(verb, groups, w) {
  let [typed, effects] = [String(groups), w.effects];
  const valid = () => typed !== "" && Number.isInteger(Number(typed)) && Number(typed) >= 0 && Number(typed) <= w.max_groups;
  const retype = async (/** @type {string} */ value, /** @type {() => void} */ draw) => {
    [typed, effects] = [value, []];
    draw();
    if (!valid()) return;
    const answer = await control(w, { verb, groups: Number(value), dry_run: true }).then((r) => r.effects, (error) => [sentence(messageOf(error))]);
    if (typed === value) effects = answer;
    draw();
  };
  confirmThen({
    title: verb === "pin" ? "Pin the number of groups" : `${actions[verb]}?`,
    body: (draw) => [
      h("p", null, named(w), w.demand ? ` has ${w.demand.running} running and ${w.demand.waiting + w.demand.held} waiting.` : " has queries that cannot be read now."),
      verb === "pin" && [
        h("label.field", null, `Groups, up to ${w.max_groups}`, h("input", {
          name: "groups", type: "number", min: "0", max: String(w.max_groups), value: typed, required: true, autofocus: true,
          onfocus: (/** @type {Event} */ e) => /** @type {HTMLInputElement} */ (e.target).select(),
          oninput: withValue((value) => retype(value, draw)),
        })),
        h("p.muted", { "aria-live": "polite" }, valid() ? sizeOf(w, Number(typed)) : `Give a whole number from 0 to ${w.max_groups}.`),
      ],
      effectList(effects),
    ],
    action: actions[verb],
    mild: verb !== "suspend",
    run: async () => {
      const now = await control(w, { verb, groups: verb === "pin" ? Number(typed) : undefined, if_revision: w.revision });
      say(`${w.name}: ${now.overrides?.map((o) => o.label).join(", ") || "the policy is in charge"}`);
    },
  });
}

/** @param {Warehouse} w @param {number} n groups */
const sizeOf = (w, n) =>
  `${count(n * w.executors, "executor")} and ${count(n * w.slots, "slot")}${w.group_hourly_cost_usd ? `, for ${money(n * w.group_hourly_cost_usd)} an hour` : ""}.`;
