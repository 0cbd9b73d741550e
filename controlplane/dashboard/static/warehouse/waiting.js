// Why queries waited: for a moment of a chart, and for the worst spells of the range.
import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, day, moment, number, sentence, unix } from "../lib/format.js";
import { here } from "../lib/page.js";
import { at, card } from "../lib/parts.js";
import { shortSpanName } from "../lib/range.js";
import { wait } from "./words.js";

/** The gravest first. */
const causes = new Map([
  ["no-capacity", "a group could not be started"], ["target-unknown", "the target could not be read"], ["paused", "scaling was paused"],
  ["observe-only", "the warehouse only observed"], ["suspended", "the warehouse was suspended by hand"], ["pinned", "the number of groups was pinned"],
  ["at-maximum", "the warehouse was at max_groups"], ["engine-limit", "a limit of the engine held them"], ["draining", "a group had to finish draining"],
  ["starting", "a group was still starting"], ["policy", "the queue was too short for the policy to add a group"],
]);

const mostListed = 5;

/** @param {string[]} found */
const inWords = (found) => [...causes].filter(([cause]) => found.includes(cause)).map(([, words]) => words).join("; ") || "the cause was not recorded";

/** @param {WarehouseSeries} series @param {number} i */
const queued = ({ waiting, held }, i) => (waiting?.[i] ?? 0) + (held?.[i] ?? 0);

/** A sentence for each row in which queries waited. @param {WarehouseSeries} series */
export const waitNotes = (series) => (series.times ?? []).map((_, i) => (queued(series, i) ? `Why they waited: ${inWords(series.wait_causes?.[i] ?? [])}.` : ""));

/** Runs of rows with the same gravest cause. @param {WarehouseSeries} series */
function spells(series) {
  /** @type {{from: number, to: number, causes: string[], seconds: number, longest: number}[]} */
  const all = [];
  for (const [i, time] of (series.times ?? []).entries()) {
    const [queries, found] = [queued(series, i), series.wait_causes?.[i] ?? []];
    if (!queries) continue;
    if (all.at(-1)?.to !== time || all.at(-1)?.causes[0] !== found[0]) all.push({ from: time, to: time, causes: [], seconds: 0, longest: 0 });
    const spell = all[all.length - 1];
    spell.to += series.step_seconds;
    spell.causes.push(...found);
    spell.seconds += queries * series.step_seconds;
    spell.longest = Math.max(spell.longest, series.wait_max_seconds?.[i] ?? 0);
  }
  return all;
}

/** A link that zooms in on some time, with a margin. @param {number} from @param {number} to */
function zoomed(from, to) {
  const margin = Math.max(30, Math.round((to - from) / 4));
  return here({ from: Math.floor(from) - margin, to: Math.ceil(to) + margin, before: null });
}

/** @param {WarehouseSeries} series @param {DecisionPage} troubles */
export function waitingCard(series, { decisions, next }) {
  const all = spells(series);
  const worst = all.toSorted((a, b) => b.seconds - a.seconds).slice(0, mostListed).sort((a, b) => b.from - a.from);
  const troubles = decisions ?? [];
  const read = series.waiting?.some((n) => n != null);
  return card("Why queries waited", all.length > worst.length ? `the worst ${worst.length} of ${number(all.length)} spells: zoom in for the others` : shortSpanName(),
    worst.length ? h("ul.spells", null, worst.map((s) => h("li", { key: s.from },
      h("a", { href: zoomed(s.from, s.to) }, `${moment(s.from)} to ${s.to > now() ? "now" : day(s.from) === day(s.to) ? clock(s.to) : moment(s.to)}`),
      h("p", null, sentence(inWords(s.causes)),
        h("span.muted", null, s.seconds >= s.to - s.from && ` ${number(s.seconds / (s.to - s.from))} in the queue on average.`, s.longest > 0 && ` Longest wait ${wait(s.longest)}.`)))))
      : h("p.nothing", null, read ? "No query was seen waiting." : "No readings in this range."),
    troubles.length > 0 && [
      h("h3.spells", null, "Failures to get capacity", troubles.length > mostListed && h("span.muted", null, ` · the latest ${mostListed} of ${number(troubles.length)}${next ? " or more" : ""}`)),
      h("ul.spells.troubles", null, troubles.slice(0, mostListed).map((d) => h("li", { key: d.time },
        h("a", { href: zoomed(unix(d.time), unix(d.time) + 600) }, at(d.time)), h("p", null, sentence(d.start_trouble ?? ""))))),
    ]);
}
