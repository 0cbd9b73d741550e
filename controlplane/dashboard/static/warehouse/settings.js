// The settings that override the server's file: their notices, and the form, which previews a change before it saves it.
import { send } from "../lib/api.js";
import { confirmThen, stayOpen } from "../lib/dialog.js";
import { h, once, say, withValue } from "../lib/dom.js";
import { money, none, number, sentence } from "../lib/format.js";
import { notice, select } from "../lib/parts.js";
import { effectList, named, routeOf, setBy, wait } from "./words.js";

/** @type {Record<string, string | undefined>} */
const hints = {
  min_groups: "fewest while awake", max_groups: "most at any time", policy: "how groups follow load", target_wait: "adaptive: mean wait",
  headroom: "headroom: free slots", wait: "wait-time: longest wait", suspend: "idle time; 0 is never",
};

/** @param {Warehouse} w @param {boolean} mayUndo */
export const settingNotices = (w, mayUndo) => (w.settings ?? []).map(({ key, file, override, ignored }) => override &&
  h("div.override", { key, "data-key": key }, notice(ignored ? "warning" : "info",
    h("div", null,
      h("p", null, h("b", null, `${key} is set to ${override.value}`), ignored ? `, but the file's ${file} is in force: ${sentence(ignored)}` : `, which overrides the file's ${file}.`),
      h("p.muted", null, setBy(override))),
    mayUndo && h("button", { name: `unset-${key}`, onclick: once(() => editSettings(w, key)) }, "Use the file's…"))));

/** @param {Warehouse} w @param {string} [unset] a key to leave to the file, in place of the form */
export function editSettings(w, unset) {
  const settings = w.settings ?? [];
  const stored = (/** @type {WarehouseSetting} */ s) => s.override?.value ?? "";
  const typed = new Map(settings.map((s) => [s.key, s.key === unset ? "" : stored(s)]));
  /** Of what is typed now. @type {SettingsResult | undefined} */
  let previewed;
  const request = () => {
    const edits = settings.map((s) => [s.key, typed.get(s.key)?.trim() ?? "", stored(s)]).filter(([, now, before]) => now !== before);
    return { set: Object.fromEntries(edits.filter(([, now]) => now)), unset: edits.filter(([, now]) => !now).map(([key]) => key) };
  };
  const field = (/** @type {WarehouseSetting} */ { key, file }, /** @type {() => void} */ draw) => {
    const change = (/** @type {string} */ value) => {
      typed.set(key, value);
      previewed = undefined;
      draw();
    };
    const value = typed.get(key) ?? "";
    return h("label.field", null, key,
      key === "policy" ? select(value, change, [["", `file: ${file}`], ...["adaptive", "headroom", "wait-time"].map((p) => [p, p])], { name: key })
        : h("input", { name: key, value, placeholder: `file: ${file}`, autocomplete: "off", autocapitalize: "off", autofocus: key === "max_groups", oninput: withValue(change) }),
      h("span.muted.small", null, hints[key]));
  };
  confirmThen({
    title: unset ? `Leave ${unset} to the file?` : "Change the settings",
    body: (draw) => [
      h("p", null, named(w), " takes a change at once, with no restart.", !unset && " A value here overrides the server's settings file, and an empty field follows it. Other settings change only in the file, with a restart."),
      !unset && h("div.field-grid", null, settings.map((s) => field(s, draw))),
      h("div.stack", { "aria-live": "polite" }, previewed && outcome(previewed)),
    ],
    action: () => (previewed ? "Save" : "Preview"),
    mild: true,
    runAtOnce: !!unset,
    run: async () => {
      const [asked, seen] = [request(), previewed];
      if (!asked.unset.length && !Object.keys(asked.set).length) throw new Error("no field has been changed");
      previewed = undefined; // if the save fails, the next click previews again
      /** @type {SettingsResult} */
      const result = await send("POST", `${routeOf(w)}/settings`, { ...asked, dry_run: !seen, if_revision: seen?.warehouse.revision });
      if (seen) return say("Saved");
      if (!result.changes?.length) throw new Error("the settings are so already");
      if (JSON.stringify(asked) === JSON.stringify(request())) previewed = result;
      return stayOpen;
    },
  });
}

/** @param {SettingsResult} result */
function outcome({ changes, effects, preview }) {
  const { recorded, present, changed, note = "" } = preview ?? {};
  const row = (/** @type {string} */ label, /** @type {DayOutcome} */ o) => h("tr", null, h("th", { scope: "row" }, label),
    [wait(o.mean_wait_seconds), wait(o.p95_wait_seconds), number(o.group_hours, 1), o.cost_usd == null ? none : money(o.cost_usd)].map((text) => h("td", null, text)));
  return [
    (changes ?? []).map((c) => h("p", null, h("b", null, `${c.key}: ${c.from} → ${c.to}`), !c.overrides && ", as in the file")),
    effectList(effects),
    recorded && present && changed && h("table.outcomes", { "aria-label": "The last 24 hours" },
      h("thead", null, h("tr", null, ["Last 24 h", "Mean wait", "95th pct.", "Group-hours", "Cost"].map((text) => h("th", { scope: "col" }, text)))),
      h("tbody", null, row("Recorded", recorded), row("Simulated, as now", present), row("Simulated, changed", changed))),
    changed ? h("p.muted.small", null, note) : notice("info", note),
  ];
}
