import { get } from "../lib/api.js";
import { nodeColumns } from "../lib/columns.js";
import { noNodes } from "../lib/cluster.js";
import { h, instead, withValue } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go, param, start } from "../lib/page.js";
import { empty, filter, heading, select } from "../lib/parts.js";
import { pager, table, turn } from "../lib/table.js";

/** @type {import("../lib/table.js").Column<FleetNode>[]} */
const columns = Object.values(nodeColumns);
const filters = ["q", "cluster", "condition", "presence"];

function sorted() {
  const column = columns.find((c) => c.sort === param("sort")) ?? columns.find((c) => c.sort === "attention");
  return { sort: column?.sort ?? "", order: param("order") || (column?.order ?? "asc") };
}

async function load() {
  const query = Object.fromEntries([...filters, "page", "per_page"].map((name) => [name, param(name).trim()]));
  /** @type {NodePage} */
  const page = await get("nodes", { ...query, ...sorted() });
  return { page, filtered: filters.some((name) => query[name]) };
}

start(load, ({ page, filtered }) => {
  const nodes = page.nodes ?? [];
  const clear = h("button", { onclick: () => go(Object.fromEntries([...filters, "page"].map((name) => [name, null]))) }, "Show all nodes");
  return [
    heading("Nodes", h("span", { role: "status" }, filtered ? `${count(page.total, "node")} found` : count(page.total, "node"))),
    h("form.toolbar", { role: "search", onsubmit: instead(() => {}) },
      h("input", {
        type: "search", name: "q", value: param("q"), placeholder: "Name, instance, cluster, mount or volume", "aria-label": "Search nodes", autocomplete: "off",
        maxlength: 1000, // what is pasted has to fit in a URL
        oninput: withValue((q) => go({ q, page: null }, { typing: true })),
      }),
      filter("cluster", "Cluster", "All clusters", page.clusters),
      filter("condition", "Condition", "Any condition", page.conditions),
      filter("presence", "Presence", "Live and silent", ["live", "silent", "ended"])),
    !page.total && !filtered ? noNodes() : h("div.card", null,
      nodes.length ? [table("Nodes", columns, nodes, (n) => n.id, sorted()), paging(page)]
        : page.total ? empty("The list ends before this page", turn("Go to the first page", { page: null }))
          : empty("No node matches", "Ended nodes show only when you choose that presence.", clear)),
  ];
});

/** @param {NodePage} page */
function paging({ page, per_page: per, total }) {
  const sizes = [...new Set([25, 50, 100, 500, per])].sort((a, b) => a - b).map((n) => [String(n), `${n} a page`]);
  return pager(page, per, total, select(String(per), (n) => go({ per_page: n, page: null }), sizes, { "aria-label": "Nodes on a page" }));
}

addEventListener("keydown", (e) => {
  if (e.key !== "/" || e.ctrlKey || e.metaKey || e.target instanceof HTMLInputElement) return;
  e.preventDefault();
  document.querySelector("input")?.focus();
});
