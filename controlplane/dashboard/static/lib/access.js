// What the person may do. This only decides what is offered: the server decides what is allowed.
const { role = "", clusters = "null" } = document.body.dataset;

/** @type {Map<string, string>} */
const roles = new Map(Object.entries(JSON.parse(clusters) ?? {}));

/** Whether the person is an admin of a cluster. The empty name is the whole fleet. */
export const mayAdmin = (cluster = "") => role === "admin" || roles.get(cluster) === "admin";

/** False for a person who has only some clusters, and so no orphans and no warehouses. */
export const seesFleet = role !== "";
