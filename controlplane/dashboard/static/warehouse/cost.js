// What a warehouse cost in the range, against its maximum always up.
import { h } from "../lib/dom.js";
import { count, duration, money, number } from "../lib/format.js";
import { bar, card } from "../lib/parts.js";
import { shortSpanName, span } from "../lib/range.js";

/** A live range always lacks its last interval. @param {Warehouse} w @param {WarehouseSeries} series */
function coverage(w, { covered_seconds: covered }) {
  const length = span().to - span().from;
  return covered < Math.min(0.99 * length, length - w.interval_seconds - 1) &&
    h("p.muted.small", null, `This covers only the ${duration(covered)} for which the server has readings, `, covered < length / 100 ? "under 1%" : `${Math.floor((100 * covered) / length)}%`, " of the range.");
}

/** @param {Warehouse} w @param {WarehouseSeries} series */
export function costCard(w, series) {
  const { cost_usd: spent, baseline_usd: baseline, fixed_cost_usd: then, saving_usd: saved, group_hours: hours } = series;
  if (!series.covered_seconds) return card("Cost", shortSpanName(), h("p.nothing", null, "No readings in this range."));
  const used = `${number(hours, hours < 0.1 ? 3 : hours < 10 ? 2 : 0)} group-hours`;
  if (!w.group_hourly_cost_usd) {
    return card("Cost", shortSpanName(), h("div.padded.stack", null,
      h("p.value", null, used), coverage(w, series),
      h("p.muted", null, "Give the warehouse an ", h("code", null, "executor_hourly_cost"), " in the server's settings to see this in dollars.")));
  }
  const most = Math.max(spent, baseline);
  const row = (/** @type {string} */ label, /** @type {number} */ usd, /** @type {string} */ kind) =>
    h("div", null, h("p.pair", null, label, h("b", null, money(usd, most))), bar((100 * usd) / (most || 1), kind));
  return card("Cost", shortSpanName(), h("div.padded.stack.saving", null,
    row(`As scaled, ${used}`, spent, ""),
    row(`With ${count(w.max_groups, "group")} always up`, baseline, "other"),
    h("p.pair", null, saved < 0 ? "Spent beyond that" : "Saved", h("b", null, money(Math.abs(saved), most), saved > 0 && ` (${Math.floor((100 * saved) / baseline)}%)`)),
    coverage(w, series),
    h("p.muted.small", null,
      Math.abs(then - baseline) > Math.max(0.01, baseline / 100) && `With the max_groups and price of each moment, always up would have cost ${money(then, most)}. `,
      w.groups && `Now ${money(w.hourly_cost_usd)} an hour. `, `A group costs ${money(w.group_hourly_cost_usd)} an hour once it has a machine, without its disks.`)));
}
