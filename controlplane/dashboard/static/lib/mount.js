// One mount of a node: its figures, chart, growths, shrinks and volumes.
import { mayAdmin } from "./access.js";
import { now, withQuery } from "./api.js";
import { commandView, expand, Order, underWay } from "./commands.js";
import { h } from "./dom.js";
import { bytes, count, duration, money, none, percent, rate, took, unix } from "./format.js";
import { go, param, redraw } from "./page.js";
import { at, badge, figure } from "./parts.js";
import { shortSpanName, span } from "./range.js";
import { table } from "./table.js";
import { columns, usageChart } from "./usage.js";
import { layout, spareFigure, volumes } from "./volumes.js";

/** @import { Chart, Mark, Shape } from "./chart.js" */
/** @import { Column } from "./table.js" */
/** @typedef {{mount: Mount, series: Series, growths: EventPage, shrinks: EventPage}} MountData */

const fewGrowths = 5;
const stepColours = 8;
/** How long a pause or a resume that did not work stays in sight, in seconds. */
const showFailureFor = 3600;

/** @type {Map<string, Chart>} */
const charts = new Map();
/** The last pause or resume of each mount. @type {Map<string, Order>} */
const orders = new Map();

/** @type {Map<string, Shape>} */
const shapes = new Map([["trend", "triangle"], ["fixed", "square"], ["manual", "diamond"]]);

/** @param {FleetEvent} e */
const triggerOf = (e) => e.cause?.trigger ?? "unknown";
/** @param {FleetEvent} e */
const shapeOf = (e) => (e.kind === "shrink" ? "nabla" : shapes.get(triggerOf(e)) ?? "circle");
/** Growths and shrinks, newest first. @param {MountData} data */
const resizes = ({ growths: up, shrinks: down }) => [...(up.events ?? []), ...(down.events ?? []).filter((e) => e.to_bytes)].sort((a, b) => unix(b.time) - unix(a.time));
/** @param {FleetEvent} e */
const change = (e) => `${bytes(e.from_bytes ?? 0)} → ${bytes(e.to_bytes ?? 0)}`;
/** @param {FleetEvent} e */
const stepTimes = (e) => (e.steps ?? []).map((s) => `${s.name} ${took(s.seconds)}`).join(", ");

/**
 * The commands that a mount shows, whoever sent them: those under way, and the last pause or resume if it lately failed.
 * @param {Mount} mount @param {FleetCommand[]} commands newest first
 */
function outstanding(mount, commands) {
  const own = commands.filter(({ command: c }) => !c.dry_run && (!c.path || c.path === mount.path));
  const last = own.find((c) => c.command.verb !== "expand");
  const missed = (/** @type {FleetCommand} */ c) =>
    c === last && c.state !== "succeeded" && mount.paused !== (c.command.verb === "pause") && now() - unix(c.expires) < showFailureFor;
  return own.filter((c) => underWay(c) || missed(c));
}

/** @param {NodeDetail} detail @param {MountData} data @param {FleetCommand[]} [commands] the node's, newest first */
export function mountView({ node }, data, commands = []) {
  const { mount } = data;
  const order = orders.get(mount.path);
  const others = outstanding(mount, commands).filter((c) => c.id !== order?.command?.id);
  return h("section.card.mount", { key: mount.path, "aria-label": `Mount ${mount.path}` },
    h("header", null,
      h("div.titles", null,
        h("h2", null, h("code", null, mount.path)),
        h("span.muted", null, [mount.filesystem, mount.vg ? `${mount.vg}/${mount.lv}` : mount.device, ...layout(mount), mount.adopted && "adopted"].filter(Boolean).join(" · ")),
        mount.paused && badge("warning", "paused"),
        mount.activity && badge("info", mount.activity)),
      mayAdmin(node.cluster) && node.presence !== "ended" && controls(node, mount, others)),
    h("div.inset.stack", { role: "status" }, order?.view(), others.map(commandView)),
    figures(node, mount),
    chart(node, data),
    h("div.split", null, growths(node, data), volumes(mount)));
}

/** @param {FleetNode} node @param {Mount} mount @param {FleetCommand[]} others */
function controls(node, mount, others) {
  const verb = mount.paused ? "resume" : "pause";
  const busy = !!orders.get(mount.path)?.busy || others.some((c) => underWay(c) && c.command.verb === verb);
  const toggle = async () => {
    if (busy) return;
    const order = new Order(node.id, { verb, path: mount.path });
    orders.set(mount.path, order);
    await order.run(redraw);
    if (order.succeeded) setTimeout(() => orders.get(mount.path) === order && orders.delete(mount.path), 6000);
  };
  return h("div.controls", null,
    h("button", { name: "pause", "aria-disabled": String(busy), onclick: toggle }, mount.paused ? "Resume growth" : "Pause growth"),
    h("button.primary", { name: "expand", onclick: () => expand(node, mount) }, "Expand…"));
}

/** A full mount has a fill rate of zero. @param {Mount} mount @param {NonNullable<Mount["usage"]>} usage @param {string} suffix */
function forecast(mount, { seconds_to_full: seconds }, suffix) {
  if (mount.conditions?.some((c) => c.name === "full")) return "full now";
  return seconds == null ? "not filling" : `full in ${duration(seconds)}${suffix}`;
}

/** Says if the cluster's policy sets the maximum. @param {FleetNode} node @param {Mount} mount */
const limitSource = (node, mount) => mount.settings?.some((s) => s.key === "max_size" && s.source === "policy") &&
  [", by ", h("a", { href: withQuery("/policy", { cluster: node.cluster }) }, "policy")];

/** @param {FleetNode} node @param {Mount} mount */
function figures(node, mount) {
  const { usage, max_bytes: max, monthly_cost_usd: cost, volumes: list } = mount;
  const current = node.presence === "live" ? usage : null;
  return h("dl.figures.five", null,
    figure("Used", usage ? bytes(usage.used_bytes) : none,
      usage ? `${percent((100 * usage.used_bytes) / (usage.size_bytes || 1))}${current ? ` · ${bytes(usage.size_bytes - usage.used_bytes)} free` : " when last seen"}` : "no reading"),
    figure("Capacity", usage ? bytes(usage.size_bytes) : none, [usage && usage.size_bytes >= max ? "at its maximum" : `may grow to ${bytes(max)}`, limitSource(node, mount)]),
    figure("Fill rate", current ? rate(current.rate_bytes_per_second) : none,
      current ? forecast(mount, current, " without growth") : "not known"),
    figure("Cost a month", list ? money(cost) : none, list ? count(list.length, "volume") : "EC2 has not answered"),
    spareFigure(mount));
}

/** @param {FleetNode} node @param {MountData} data */
function chart(node, data) {
  const { mount, series } = data;
  const plot = charts.get(mount.path) ?? usageChart("Capacity");
  charts.set(mount.path, plot);
  const usage = span().live && node.presence === "live" ? mount.usage : null;
  const time = unix(node.last_seen);
  /** @type {Mark[]} */
  const marks = resizes(data).map((e) => ({
    time: unix(e.time), value: e.to_bytes ?? 0, shape: shapeOf(e), kind: e.kind === "shrink" ? "Shrink" : `Growth: ${triggerOf(e)}`,
    text: `${change(e)}, ${triggerOf(e)} trigger, in ${took(e.seconds ?? 0)}${e.steps ? ` (${stepTimes(e)})` : ""}`,
  }));
  return plot.view({
    label: `Use and capacity of ${mount.path}`,
    ...columns(series, usage ? { time, size: usage.size_bytes, used: usage.used_bytes } : undefined),
    marks,
    forecast: usage ? {
      time, value: usage.used_bytes, rate: usage.rate_bytes_per_second, limit: usage.size_bytes,
      label: forecast(mount, usage, ""),
    } : undefined,
  });
}

/** @param {FleetNode} node @param {MountData} data */
function growths(node, data) {
  const { mount } = data;
  const all = resizes(data);
  const shrank = all.some((e) => e.kind === "shrink");
  const title = shrank ? "Growths and shrinks" : "Growths";
  const open = param("growths") === mount.path;
  const shown = open ? all : all.slice(0, fewGrowths);
  /** A shrink can take hours, so each kind has its own scale. @param {string} kind */
  const slowest = (kind) => Math.max(...shown.filter((e) => e.kind === kind).map((e) => e.seconds ?? 0), 0.001);
  const names = [...new Set(shown.flatMap((e) => (e.steps ?? []).map((s) => s.name)))];
  const shade = (/** @type {string} */ name) => `var(--step-${names.indexOf(name) % stepColours})`;
  /** @type {Column<FleetEvent>[]} */
  const list = [
    { label: "Time", kind: "tight title", cell: (e) => at(e.time) },
    { label: "Trigger", kind: "tight status", cell: (e) => [h("i.shape", { class: shapeOf(e) }), triggerOf(e)] },
    { label: "Size", kind: "tight", cell: change },
    { label: "Time by step", kind: "prose", cell: (e) => timing(e, slowest(e.kind), shade) },
  ];
  return h("div", null,
    h("header", null,
      h("h3", null, title),
      h("div.aside", null,
        data.growths.next || data.shrinks.next ? h("a", { href: withQuery("/events", { node: node.id, path: mount.path, kind: shrank ? "" : "grow" }) }, `the latest ${all.length}; see all`) : `${all.length} in this range`,
        all.length > fewGrowths && h("button.quiet", { "aria-expanded": String(open), onclick: () => go({ growths: open ? null : mount.path }) }, open ? "Show fewer" : "Show all"))),
    all.length ? table(`${title} of ${mount.path}`, list, shown, (e) => e.id) : h("p.nothing", null, `It did not grow in ${shortSpanName()}.`),
    names.length > 0 && h("ul.legend", { "aria-hidden": "true" }, names.map((name) => h("li", null, h("i.swatch.solid", { vars: { colour: shade(name) } }), name))));
}

/**
 * A bar of a growth's or a shrink's steps, which opens to their figures.
 * @param {FleetEvent} e @param {number} slowest @param {(step: string) => string} shade
 */
function timing(e, slowest, shade) {
  const steps = e.steps ?? [];
  return h("details.timing", null,
    h("summary", { title: stepTimes(e) },
      h("span.total", null, took(e.seconds ?? 0)),
      h("span.track", { "aria-hidden": "true" }, steps.map((s) => h("i", { vars: { share: `${(100 * s.seconds) / slowest}%`, colour: shade(s.name) } })))),
    h("ol", null, steps.map((s) => h("li.pair", null, h("i.swatch.solid", { vars: { colour: shade(s.name) } }), s.name, h("b", null, took(s.seconds))))),
    h("p.muted", null, e.message));
}
