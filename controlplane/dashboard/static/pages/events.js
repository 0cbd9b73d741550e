import { get, now } from "../lib/api.js";
import { noNodes } from "../lib/cluster.js";
import { eventColumns, eventKey } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import { go, param, start } from "../lib/page.js";
import { empty, filter, heading, select } from "../lib/parts.js";
import { logPager, table } from "../lib/table.js";

const kinds = [
  "grow", "shrink", "failure", "full", "full-ended", "hold", "hold-ended", "would-grow", "recover", "discard",
  "pause", "resume", "policy", "init", "adopt", "keep", "forget", "destroy",
];
const filters = ["node", "cluster", "kind", "path", "before"];
const hours = new Map([["1h", 1], ["24h", 24], ["7d", 168]]);

async function load() {
  const query = Object.fromEntries(filters.map((name) => [name, param(name)]));
  const within = hours.get(param("range"));
  /** @type {[EventPage, NodePage]} */
  const [page, fleet] = await Promise.all([get("events", { ...query, from: within && Math.floor(now() - 3600 * within) }), get("nodes", { per_page: 1 })]);
  return { page, fleet, filtered: !!within || filters.some((name) => query[name]) };
}

/** A filter that a link set. @param {string} name @param {string} text */
const chip = (name, text) => param(name) && h("button.chip", { "aria-label": `Remove the filter ${text}`, onclick: () => go({ [name]: null, before: null }) }, text);

start(load, ({ page, fleet, filtered }) => {
  const events = page.events ?? [];
  const { time, kind, node, path, message, took } = eventColumns;
  const named = events.find((e) => e.node_id === param("node"));
  return [
    heading("Events", "What the agents did, newest first"),
    h("div.toolbar", null,
      filter("kind", "Kind", "Every kind", kinds),
      filter("cluster", "Cluster", "All clusters", fleet.clusters),
      select(hours.has(param("range")) ? param("range") : "", (range) => go({ range, before: null }),
        [["", "Any time"], ["1h", "The last hour"], ["24h", "The last 24 hours"], ["7d", "The last 7 days"]], { "aria-label": "Time range" }),
      chip("node", named ? `Node ${named.node}${named.simulated ? " (simulated)" : ""}` : "One node"),
      chip("path", `Mount ${param("path")}`)),
    events.length ? h("div.card", null, table("Events", [time, kind, node, path, message, took], events, eventKey), logPager(page.next))
      : filtered ? h("div.card", null, empty("No event matches", h("a", { href: "/events" }, "Show all events")))
        : fleet.total ? h("div.card", null, empty("No events yet", "Each growth, shrink, failure, pause and recovery on a node is listed here."))
          : noNodes(),
  ];
});
