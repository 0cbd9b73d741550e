// The pieces that pages are made of.
import { withQuery } from "./api.js";
import { h, say, withValue } from "./dom.js";
import { ago, moment, percent, sentence, unix } from "./format.js";
import { go, param } from "./page.js";

/** @import { View } from "./dom.js" */
/** @import { Query } from "./api.js" */
/** @typedef {Severity | "good" | "plain"} Tone Each has a sign of its own as well as a colour. */

/** @param {View} title @param {View} summary @param {View[]} controls */
export const heading = (title, summary, ...controls) =>
  h("div.heading", null, h("div", null, h("h1", null, title), h("p.muted", null, summary)), h("div.controls", null, controls));

/** @param {string} title @param {View} aside @param {View[]} content */
export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", null, h("h2", null, title), h("div.aside", null, aside)), content);

/** One figure of a `dl.figures`. @param {string} label @param {View} value @param {View} [note] */
export const figure = (label, value, note) => h("div", null, h("dt", null, label), h("dd.value", null, value), h("dd.note", null, note));

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span.badge", { class: tone }, severityWord(tone), text);

/** @param {Tone} tone @param {View[]} content */
export const notice = (tone, ...content) => h("div.notice", { class: tone }, severityWord(tone), content);

/** A condition with its cause and cure. @param {Condition} c @param {string} [path] the mount that has it */
export const condition = (c, path) => notice(c.severity,
  h("p", null, h("b", null, c.name), path && [" on ", h("code", null, path)], unix(c.since) > 0 && h("span.muted", null, " · began ", since(c.since))),
  h("p", null, sentence(c.cause)),
  c.cure && h("p", null, h("b", null, "Cure: "), c.cure));

/** @param {Tone} tone */
const severityWord = (tone) => (tone === "warning" || tone === "critical") && h("span.unseen", null, `${tone}: `);

/** @param {string} title @param {View[]} content */
export const empty = (title, ...content) => h("div.empty", null, h("p.lead", null, title), content.map((line) => line && h("p", null, line)));

export const simulated = () => h("span.tag", { title: "Made up: no real machine is behind it" }, "simulated");

/** @param {string} id @param {string} name @param {boolean | undefined} isSimulated @param {Query} [query] */
export const nodeLink = (id, name, isSimulated, query = {}) =>
  [h("a.name", { href: withQuery(`/nodes/${encodeURIComponent(id)}`, query) }, name), isSimulated && [" ", simulated()]];

/** A bar that repeats a figure beside it. @param {number} share from 0 to 100 @param {string} [kind] */
export const bar = (share, kind) => h("span.meter", { class: kind, "aria-hidden": "true", vars: { share: `${Math.max(0, Math.min(100, share))}%` } });

/** @param {number} share from 0 to 100 */
export const fullness = (share) => h("span.fullness", null, bar(share, share >= 97 ? "critical" : share >= 90 ? "warning" : ""), percent(share));

/** @param {string} time */
export const since = (time) => h("time", { datetime: time, title: moment(unix(time)) }, ago(unix(time)));

/** @param {string} time */
export const at = (time) => h("time", { datetime: time, title: new Date(time).toString() }, moment(unix(time)));

/** @param {string} value @param {(value: string) => void} choose @param {string[][]} options value and label @param {object} [props] */
export const select = (value, choose, options, props) =>
  h("select", { ...props, value, onchange: withValue(choose) }, options.map(([v, text]) => h("option", { key: v, value: v }, text)));

/**
 * A choice that is kept in the URL. A value from a link is offered even if no node has it now.
 * @param {string} name @param {string} label @param {string} all @param {List<string>} values
 */
export function filter(name, label, all, values) {
  const options = [...new Set([...(values ?? []), param(name)])].filter(Boolean).map((v) => [v, v]);
  return select(param(name), (v) => go({ [name]: v, page: null, before: null, command: null }), [["", all], ...options], { name, "aria-label": label });
}

/** Text to paste elsewhere. Browsers offer the clipboard only over HTTPS and on loopback. @param {string} what @param {string} text */
export function snippet(what, text) {
  const copy = async (/** @type {Event} */ e) => {
    const button = /** @type {HTMLElement} */ (e.currentTarget);
    await navigator.clipboard.writeText(text);
    say("Copied");
    button.classList.add("done");
    setTimeout(() => button.classList.remove("done"), 1500);
  };
  return h("div.snippet", null, h("pre", null, text), isSecureContext && h("button.quiet", { type: "button", "aria-label": `Copy ${what}`, onclick: copy }, "Copy"));
}
