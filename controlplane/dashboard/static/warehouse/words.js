// How a warehouse's state and figures read, on whichever page.
import { h } from "../lib/dom.js";
import { count, duration, none, number } from "../lib/format.js";
import { badge, simulated, since } from "../lib/parts.js";

/** @import { Tone } from "../lib/parts.js" */

/** @type {Record<Warehouse["state"], [Tone, string]>} */
const states = { unknown: ["warning", ""], suspended: ["plain", ""], "scaling-out": ["info", "rising"], running: ["good", ""], "scaling-in": ["info", "falling"] };

/** The state, and what an operator has imposed. @param {Warehouse} w */
export function stateBadges({ state, overrides }) {
  const [tone, direction] = states[state];
  return [h("span", { class: direction }, badge(tone, state.replace("-", " "))), (overrides ?? []).map((o) => badge("warning", o.label))];
}

/** @param {Warehouse} w */
export const routeOf = (w) => `warehouses/${encodeURIComponent(w.name)}`;

/** @param {Warehouse} w */
export const named = (w) => [h("b", null, h("bdi", null, w.name)), w.simulated && [" ", simulated()]];

/** @param {Stamp} stamp */
export const setBy = ({ actor, since: time, inexact }) => [inexact ? "Last changed by " : "Set by ", h("bdi", null, actor), ", ", since(time), "."];

/** @param {List<string>} effects */
export const effectList = (effects) => !!effects?.length && h("ul.effects", { "aria-label": "What this changes" }, effects.map((text) => h("li", null, text)));

const products = new Map([
  ["trino", "Trino"], ["impala", "Impala"], ["hive", "Hive"], ["tajo", "Tajo"], ["prometheus", "Prometheus"],
  ["kubernetes", "Kubernetes"], ["autoscaling", "EC2 Auto Scaling"],
]);

/** @param {string} kind of a source or a target */
export const productName = (kind) => products.get(kind) ?? kind;

/** The groups that are up, or have been asked for. @param {GroupCounts} groups */
export const up = ({ ready, starting, draining }) => ready + starting + draining;

/** @param {GroupCounts} groups */
export const groupStates = ({ ready, starting, draining }) =>
  Object.entries({ ready, starting, draining }).flatMap(([state, n]) => (n ? `${number(n)} ${state}` : [])).join(", ");

/** @param {Warehouse} w */
export const shape = ({ size, executors, slots }) => `${size ? `${size}: ` : ""}${count(executors, "executor")} and ${count(slots, "slot")} a group`;

/** Unlike a rough duration, it tells 70 s from 80 s. @param {number | null | undefined} s */
export const wait = (s) => (s == null ? none : s < 120 ? `${number(s, s < 10 ? 1 : 0)} s` : s < 3570 ? `${number(s / 60, 1)} min` : duration(s));

const mostPips = 12;

/** A box for each of so many places, which repeats a figure beside it. @param {number} places @param {Record<string, number>} taken by class */
export function pips(places, taken) {
  const kinds = Object.entries(taken).flatMap(([kind, n]) => Array(Math.min(n, mostPips + 1)).fill(kind));
  const length = Math.max(places, kinds.length);
  return length <= mostPips && h("span.pips", { "aria-hidden": "true" }, Array.from({ length }, (_, i) => h("i", { class: kinds[i] })));
}

/** @param {Warehouse} w */
export const groupPips = ({ groups, max_groups: max }) => groups && pips(max, { ready: groups.ready, starting: groups.starting, draining: groups.draining });
