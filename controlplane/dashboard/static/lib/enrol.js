// How to enrol a node: what a page shows while the fleet is empty.
import { mayAdmin } from "./access.js";
import { h } from "./dom.js";
import { snippet } from "./parts.js";

const tokenFile = "/etc/highwater/enrol.token";

/** What to put in a node's settings. The default is for one that has a token. */
export const agentSettings = (token = true) => [
  h("p", null, "Add this to ", h("code", null, "/etc/highwater/agent.yaml"), ", with an address at which the node reaches this server:"),
  snippet("the settings", `server:\n  url: ${location.origin}\n${token ? `  token_file: ${tokenFile}\n` : ""}  accept_policy: true`),
  h("p.muted", null, "With ", h("code", null, "accept_policy"), ", the node takes its cluster's policy from this server. Leave it out to keep the node's own limits."),
];

export const firstNode = () => h("section.card.welcome", { "aria-label": "Enrol the first node" },
  h("h2", null, "Enrol the first node"),
  h("p.muted", null, "No node reports here yet. Agents only dial out, and they grow their disks with or without this server."),
  h("ol", null,
    h("li", null,
      h("h3", null, "Allow the nodes' IAM role"),
      h("p", null, "Add this to ", h("code", null, "/etc/highwater/server.yaml"), ", with your role and cluster, and restart the server. Nodes then need no secret."),
      snippet("the server's settings",
        `public_url: ${location.origin}\nenrolment:\n  roles:\n    - role: arn:aws:iam::123456789012:role/worker\n      clusters: [etl]`),
      h("p.muted", null, "Or use a token in place of the role. ",
        mayAdmin() ? h("a", { href: "/access?role=enrol" }, "Make one under Access") : "Ask an admin for one",
        ", save it on each node for root alone to read, and add ", h("code", null, `token_file: ${tokenFile}`), " to the settings below.")),
    h("li", null, h("h3", null, "Point the agent here"), agentSettings(false)),
    h("li", null,
      h("h3", null, "Restart the agent"),
      snippet("the command", "sudo systemctl restart highwater-agent"),
      h("p.muted", null, "The node shows up here within seconds. If it does not, ", h("code", null, "agentctl status"), " on the node says why."))));
