// The parts of the API's replies that the pages read. The source is internal/api.

/** Go writes an empty list as null or []. */
type List<T> = T[] | null;
type Severity = "info" | "warning" | "critical";

interface FleetNode {
  id: string;
  name: string;
  cluster: string;
  instance: { id: string; type: string; zone: string };
  version: string;
  simulated: boolean;
  presence: "live" | "silent" | "ended";
  last_seen: string;
  paused: boolean;
  size_bytes: number;
  used_bytes: number;
  rate_bytes_per_second: number;
  fullest_percent: number | null;
  seconds_to_full: number | null;
  monthly_cost_usd: number;
  spare_bytes: number;
  spare_monthly_cost_usd: number;
  severity: Severity;
  conditions: List<string>;
}

interface NodePage {
  nodes: List<FleetNode>;
  total: number;
  page: number;
  per_page: number;
  clusters: List<string>;
  conditions: List<string>;
}

interface NodeDetail {
  node: FleetNode;
  observe_only: boolean;
  mounts: List<Mount>;
  conditions: List<Condition>;
}

interface Mount {
  path: string;
  filesystem: string;
  vg: string;
  lv: string;
  device?: string;
  adopted: boolean;
  paused: boolean;
  usage: Usage | null;
  max_bytes: number;
  activity?: string;
  volumes: List<Volume>;
  monthly_cost_usd: number;
  spare?: { bytes: number; monthly_cost_usd: number; blocked?: string; needs_move?: boolean; automatic?: boolean };
  stripes?: number;
  instance_store?: { use: string; disks: number; bytes: number };
  conditions: List<Condition>;
}

interface Usage {
  size_bytes: number;
  used_bytes: number;
  rate_bytes_per_second: number;
  seconds_to_full: number | null;
}

interface Volume {
  id: string;
  device: string;
  type: string;
  size_gib: number;
  ours: boolean;
  delete_on_termination: boolean;
  undecided?: boolean;
  monthly_cost_usd: number;
}

interface Condition {
  name: string;
  severity: Severity;
  cause: string;
  cure: string;
  since: string;
}

interface Series {
  step_seconds: number;
  times: List<number>;
  used_bytes: List<number | null>;
  size_bytes: List<number | null>;
}

interface Fleet {
  live: number;
  silent: number;
  ended: number;
  simulated: number;
  volumes: number;
  size_bytes: number;
  used_bytes: number;
  rate_bytes_per_second: number;
  used_change_bytes: number;
  grown_bytes: number;
  growths: number;
  shrunk_bytes: number;
  shrinks: number;
  spare_bytes: number;
  spare_monthly_cost_usd: number;
  shrinkable_monthly_cost_usd: number;
  movable_monthly_cost_usd: number;
  monthly_cost_usd: number;
  fixed_monthly_cost_usd: number;
  fixed_basis: string;
  series: Series;
  attention: List<FleetNode>;
  need_attention: number;
  clusters: List<string>;
}

interface FleetEvent {
  node_id: string;
  node: string;
  cluster: string;
  simulated: boolean;
  id: string;
  time: string;
  path: string;
  kind: string;
  message: string;
  cause?: { trigger: string; reason: string };
  from_bytes?: number;
  to_bytes?: number;
  in_place?: boolean;
  seconds?: number;
  steps?: { name: string; seconds: number }[];
}

interface EventPage {
  events: List<FleetEvent>;
  next: string;
}

interface CommandRequest {
  key: string;
  verb: "expand" | "pause" | "resume";
  path: string;
  by?: string;
  to?: string;
  dry_run?: boolean;
  over_budget?: boolean;
}

interface FleetCommand {
  id: string;
  node_id: string;
  node: string;
  simulated?: boolean;
  command: { verb: string; path: string; by_bytes?: number; to_bytes?: number; dry_run?: boolean };
  actor: string;
  created: string;
  expires: string;
  state: "queued" | "running" | "succeeded" | "failed" | "expired" | "lost" | "skipped";
  steps: List<string>;
  message: string;
}

interface ClusterCommand extends Pick<FleetCommand, "id" | "command" | "actor" | "created" | "expires" | "state" | "message"> {
  cluster: string;
  counts: Partial<Record<FleetCommand["state"], number>>;
  nodes: List<FleetCommand>;
  total: number;
}

interface Alert {
  key: string;
  kind: string;
  severity: Severity;
  node_id?: string;
  node?: string;
  cluster?: string;
  simulated?: boolean;
  warehouse?: string;
  summary: string;
  cure: string;
  since: string;
}

interface AlertList {
  alerts: List<Alert>;
  total: number;
  delivery_error?: string;
}

interface Orphans {
  enabled: boolean;
  checked: string | null;
  error?: string;
  sets: List<OrphanSet>;
  monthly_cost_usd: number;
}

interface OrphanSet {
  id: string;
  region: string;
  instance: string;
  instance_state: string;
  vg: string;
  mount: string;
  kept: boolean;
  volumes: List<{ id: string; type: string; size_gib: number; zone: string }>;
  monthly_cost_usd: number;
  since: string;
  blocked?: string;
  note: string;
}

interface AuditEntry {
  time: string;
  actor: string;
  action: string;
  target: string;
  detail: string;
  outcome?: { command_id: string; cluster?: string; node_id?: string; state: FleetCommand["state"] | "unknown"; message: string };
}

interface AuditPage {
  entries: List<AuditEntry>;
  next: string;
}

interface Token {
  id: string;
  name: string;
  role: string;
  created: string;
  expires: string | null;
  secret?: string;
}

interface Warehouse {
  name: string;
  simulated: boolean;
  state: "unknown" | "suspended" | "scaling-out" | "running" | "scaling-in";
  source: string;
  target: string;
  policy: string;
  size: string;
  executors: number;
  slots: number;
  min_groups: number;
  max_groups: number;
  checked: string | null;
  demand: WarehouseDemand | null;
  groups: GroupCounts | null;
  reason: string;
  control: WarehouseControl;
  overrides: List<{ verb: string; undo?: string; label: string; effect: string; set?: Stamp }>;
  settings: List<WarehouseSetting>;
  revision: number;
  interval_seconds: number;
  group_hourly_cost_usd: number;
  hourly_cost_usd: number;
  severity: Severity;
  conditions: List<Condition>;
}

interface WarehouseDemand {
  running: number;
  waiting: number;
  held: number;
  limit?: string;
  wait_p50_seconds: number | null;
  wait_p95_seconds: number | null;
  wait_max_seconds: number | null;
}

interface GroupCounts {
  ready: number;
  starting: number;
  draining: number;
}

interface WarehouseControl {
  pinned: number | null;
  suspended: boolean;
  paused: boolean;
  observe_only: boolean;
}

interface Stamp {
  actor: string;
  since: string;
  inexact?: boolean;
}

interface ControlResult extends Warehouse {
  effects: List<string>;
}

interface WarehouseSetting {
  key: string;
  file: string;
  override?: Stamp & { value: string };
  ignored?: string;
}

interface SettingsResult {
  warehouse: Warehouse;
  changes: List<{ key: string; from: string; to: string; overrides: boolean }>;
  effects: List<string>;
  preview?: { note: string; recorded?: DayOutcome; present?: DayOutcome; changed?: DayOutcome };
}

interface DayOutcome {
  mean_wait_seconds: number;
  p95_wait_seconds: number | null;
  group_hours: number;
  cost_usd: number | null;
}

interface WarehouseDetail {
  warehouse: Warehouse;
  groups: List<ComputeGroup>;
  nodes: List<FleetNode>;
}

interface ComputeGroup {
  index: number;
  state: string;
  since: string | null;
  busy: number | null;
  kept: boolean;
  trouble?: string;
  members: List<GroupMember>;
}

interface GroupMember {
  name: string;
  coordinator: boolean;
  ready: boolean;
  node_id?: string;
}

type WarehouseColumn = "running" | "waiting" | "held" | "wait_p50_seconds" | "wait_p95_seconds" | "wait_max_seconds" | "groups" | "ready";

interface WarehouseSeries extends Record<WarehouseColumn, List<number | null>> {
  step_seconds: number;
  times: List<number>;
  wait_causes: List<List<string>>;
  covered_seconds: number;
  group_hours: number;
  cost_usd: number;
  fixed_cost_usd: number;
  baseline_usd: number;
  saving_usd: number;
}

interface Decision {
  time: string;
  reason: string;
  from_groups: number;
  to_groups: number;
  observe_only: boolean;
  start_trouble?: string;
  inputs: {
    policy: string;
    demand: WarehouseDemand | null;
    groups: GroupCounts | null;
    control: WarehouseControl;
    figures: Record<string, number> | null;
  };
}

interface DecisionPage {
  decisions: List<Decision>;
  in_force?: Decision;
  next: string;
}

interface Spend {
  spend_usd: number;
  fixed_usd: number;
  saving_usd: number;
  gib_hours: number;
  growth_bytes: number;
}

interface SpendRow extends Spend {
  name: string;
  cluster: string;
  node_id?: string;
}

interface SpendReport {
  from: string;
  to: string;
  by: string;
  total: Spend;
  baseline: string;
  orphans_monthly_cost_usd: number | null;
  rows: List<SpendRow>;
  count: number;
  clusters: List<string>;
}
