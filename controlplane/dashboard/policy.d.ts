// The policies and budgets of the API. The source is internal/api.

type Layer = Record<string, string>;
type Rollout = "overrides" | "pending" | "not-accepting" | "taken";

interface PolicyVersion {
  cluster: string;
  version: number;
  defaults?: Layer;
  mounts?: Record<string, Layer>;
  time: string;
  actor: string;
  change: string;
}

interface PolicySummary extends PolicyVersion {
  rollout: Partial<Record<Rollout, number>>;
}

interface PolicyNode {
  id: string;
  name: string;
  state: Rollout;
  why?: string;
}

interface PolicyDetail extends PolicySummary {
  nodes: PolicyNode[];
  total: number;
  history: PolicyVersion[];
  paths: string[];
  keys: { key: string; built_in: string }[];
}

interface MountGroup {
  path: string;
  what: string;
  count: number;
  nodes: string[];
}

interface PreviewPurchase {
  node: string;
  path: string;
  gib: number;
  monthly_cost_usd: number;
}

interface PolicyResult extends PolicyVersion {
  changed: boolean;
  preview: {
    nodes: number;
    not_accepting: number;
    changes: MountGroup[];
    overridden: MountGroup[];
    purchases: PreviewPurchase[];
    buying: number;
    gib: number;
    monthly_cost_usd: number;
    stopped: number;
    shrinking: number;
  };
}

interface Budget {
  cluster?: string;
  monthly_usd: number;
  enforce?: boolean;
  spent_usd: number | null;
  forecast_usd: number | null;
  unenforced_nodes: number;
}

interface Mount {
  settings?: { key: string; value: string; source: string }[];
}
