// A warehouse over time: its queries, groups and waits.
import { Chart } from "../lib/chart.js";
import { number, sentence, unix } from "../lib/format.js";
import { waitNotes } from "./waiting.js";
import { wait } from "./words.js";

/** @import { Line, Mark, Unit } from "../lib/chart.js" */

/** A row is the mean of its step, and so may have a fraction. @type {Unit} */
const counted = { format: (n) => number(n, 1), steps: [1, 10, 100, 1000, 10000].flatMap((n) => [n, 2 * n, 5 * n]) };

/** @type {Line[]} */
const queryLines = [
  { label: "Slots", colour: "capacity", fill: "capacity-fill", stepped: true, ceiling: true },
  { label: "Running", colour: "used", fill: "used-fill" },
  { label: "Waiting", colour: "waiting" },
];
const queries = new Chart(queryLines, counted);
/** Most warehouses never meet a limit, and are spared its line. */
const queriesWithHeld = new Chart([...queryLines, { label: "Held by a limit", colour: "critical" }], counted);

const groups = new Chart([
  { label: "Paid for", colour: "capacity", fill: "capacity-fill", stepped: true, ceiling: true },
  { label: "Ready", colour: "used", fill: "used-fill", stepped: true },
], counted);

const waits = new Chart([
  { label: "Longest", colour: "capacity" },
  { label: "95th percentile", colour: "waiting", fill: "waiting-fill" },
  { label: "Median", colour: "used" },
], { format: wait, steps: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400] });

/** @param {WarehouseSeries} series @param {WarehouseColumn[]} names */
const columns = (series, ...names) => names.map((name) => series[name] ?? []);

/** @param {Warehouse} w @param {WarehouseSeries} series */
export function queryChart({ name, slots }, series) {
  const [ready, running, waiting, held] = columns(series, "ready", "running", "waiting", "held");
  const values = [ready.map((n) => n && n * slots), running, waiting];
  const content = { label: `Queries of ${name}`, times: series.times ?? [], notes: waitNotes(series) };
  return held.some(Boolean) ? queriesWithHeld.view({ ...content, values: [...values, held] }) : queries.view({ ...content, values });
}

/** @param {Warehouse} w @param {WarehouseSeries} series @param {Decision[]} decisions @param {Decision[]} troubles */
export function groupChart({ name }, series, decisions, troubles) {
  /** @type {Mark[]} */
  const marks = decisions.filter((d) => d.to_groups !== d.from_groups).map((d) => {
    const out = d.to_groups > d.from_groups;
    return {
      time: unix(d.time), value: Math.max(d.from_groups, d.to_groups),
      shape: d.observe_only ? "circle" : out ? "triangle" : "nabla", kind: d.observe_only ? "Not carried out" : out ? "Scale out" : "Scale in",
      text: `${d.from_groups} → ${d.to_groups}${d.observe_only ? ", not carried out" : ""}. ${sentence(d.reason)}`,
    };
  });
  for (const d of troubles) marks.push({ time: unix(d.time), value: d.from_groups, shape: "diamond", kind: "No capacity", text: sentence(d.start_trouble ?? "") });
  return groups.view({ label: `Groups of ${name}`, times: series.times ?? [], values: columns(series, "groups", "ready"), marks });
}

/** @param {Warehouse} w @param {WarehouseSeries} series */
export const waitChart = ({ name }, series) =>
  waits.view({ label: `Waits of ${name}`, times: series.times ?? [], values: columns(series, "wait_max_seconds", "wait_p95_seconds", "wait_p50_seconds"), notes: waitNotes(series) });
