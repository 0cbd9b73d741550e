package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// WarehouseState is a warehouse in one word.
type WarehouseState string

// The states. Unknown means that there is no fresh reading, of the source or of the target.
const (
	WarehouseUnknown    WarehouseState = "unknown"
	WarehouseSuspended  WarehouseState = "suspended"
	WarehouseScalingOut WarehouseState = "scaling-out"
	WarehouseRunning    WarehouseState = "running"
	WarehouseScalingIn  WarehouseState = "scaling-in"
)

// Warehouse is one line of the list.
type Warehouse struct {
	// Name is safe in a URL.
	Name      string         `json:"name"`
	Simulated bool           `json:"simulated"`
	State     WarehouseState `json:"state" enum:"unknown,suspended,scaling-out,running,scaling-in"`
	// Source and Target are kinds, such as trino and kubernetes.
	Source string `json:"source"`
	Target string `json:"target"`
	Policy string `json:"policy"`
	// Size is a name such as Small, or Custom. Executors and Slots are of one group.
	Size      string `json:"size"`
	Executors int    `json:"executors"`
	Slots     int    `json:"slots"`
	MinGroups int    `json:"min_groups"`
	MaxGroups int    `json:"max_groups"`
	// IntervalSeconds is the time between two decisions.
	IntervalSeconds float64 `json:"interval_seconds"`
	// Checked is when the leader last looked, or nil if it never has.
	Checked *time.Time `json:"checked"`
	// Demand is nil while the source cannot be read, and Groups while the target cannot.
	Demand *WarehouseDemand `json:"demand"`
	Groups *GroupCounts     `json:"groups"`
	// Reason is the latest decision in plain words, also if that was to change nothing.
	Reason  string           `json:"reason"`
	Control WarehouseControl `json:"control"`
	// Overrides is Control in words, the strongest first.
	Overrides []Override         `json:"overrides"`
	Settings  []WarehouseSetting `json:"settings"`
	// Revision counts operators' changes of Control and Settings.
	Revision int64 `json:"revision"`
	// GroupHourlyCost is the price of one group, or zero if the settings give none. HourlyCost is of all that have a machine.
	GroupHourlyCost float64 `json:"group_hourly_cost_usd"`
	HourlyCost      float64 `json:"hourly_cost_usd"`
	// Severity is the worst of Conditions, which are worst first.
	Severity   Severity    `json:"severity"`
	Conditions []Condition `json:"conditions"`
}

// WarehouseDemand is one reading of a source.
type WarehouseDemand struct {
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// Held queries wait for Limit, which more groups would not lift.
	Held  int    `json:"held"`
	Limit string `json:"limit,omitempty"`
	// The waits so far of the waiting queries. They are nil if some wait and the source does not say for how long.
	WaitP50 *float64 `json:"wait_p50_seconds"`
	WaitP95 *float64 `json:"wait_p95_seconds"`
	WaitMax *float64 `json:"wait_max_seconds"`
}

// GroupCounts counts the groups that are up, by how far they have come. Draining includes those that are stopping.
type GroupCounts struct {
	Ready    int `json:"ready"`
	Starting int `json:"starting"`
	Draining int `json:"draining"`
}

// Total is the groups that are up, or have been asked for.
func (c GroupCounts) Total() int { return c.Ready + c.Starting + c.Draining }

// WarehouseList is every warehouse, by name.
type WarehouseList struct {
	Warehouses []Warehouse `json:"warehouses"`
}

// WarehouseDetail is a warehouse with its groups, and the fleet's nodes that are members of them.
type WarehouseDetail struct {
	Warehouse Warehouse      `json:"warehouse"`
	Groups    []ComputeGroup `json:"groups"`
	Nodes     []Node         `json:"nodes"`
}

// ComputeGroup is one group, as last seen.
type ComputeGroup struct {
	// Index counts from 0.
	Index int `json:"index"`
	// State is stopped, starting, failed, ready, draining or stopping.
	State string     `json:"state"`
	Since *time.Time `json:"since"`
	// Busy is its running queries, or nil if the source cannot tell.
	Busy *int `json:"busy"`
	// Kept means that a node of it has a kept mount.
	Kept bool `json:"kept"`
	// Trouble is why the group is not as wanted, or empty.
	Trouble string        `json:"trouble,omitempty"`
	Members []GroupMember `json:"members"`
}

// GroupMember is a pod or an instance.
type GroupMember struct {
	Name        string `json:"name"`
	Instance    string `json:"instance,omitempty"`
	Coordinator bool   `json:"coordinator"`
	Ready       bool   `json:"ready"`
	// NodeID is the fleet's node that it is, or empty.
	NodeID string `json:"node_id,omitempty"`
}

// WarehouseSeries is a time range in columns of equal length, with at most about 600 rows. Null is a gap.
// A row has the mean of its step, but for the waits, of which it has the highest.
type WarehouseSeries struct {
	StepSeconds int64      `json:"step_seconds"`
	Times       []int64    `json:"times"` // Unix seconds
	Running     []*float64 `json:"running"`
	Waiting     []*float64 `json:"waiting"`
	Held        []*float64 `json:"held"`
	WaitP50     []*float64 `json:"wait_p50_seconds"`
	WaitP95     []*float64 `json:"wait_p95_seconds"`
	WaitMax     []*float64 `json:"wait_max_seconds"`
	// WaitCauses is why queries waited in each step, the gravest cause first. It is empty if none did, or none was recorded.
	WaitCauses [][]string `json:"wait_causes"`
	// Groups is all that have a machine, and Ready those of them that take queries.
	Groups     []*float64 `json:"groups"`
	Ready      []*float64 `json:"ready"`
	HourlyCost []*float64 `json:"hourly_cost_usd"`
	// GroupHours and Cost are sums over the CoveredSeconds of the range in which the groups were known.
	CoveredSeconds float64 `json:"covered_seconds"`
	GroupHours     float64 `json:"group_hours"`
	Cost           float64 `json:"cost_usd"`
	// FixedCost is what the maximum of each moment would have cost for the same time.
	FixedCost float64 `json:"fixed_cost_usd"`
	// Baseline is what the present maximum would have cost, and Saving is that less Cost. It may be negative.
	Baseline float64 `json:"baseline_usd"`
	Saving   float64 `json:"saving_usd"`
}

// WarehouseDecision is a decision to act, or the first of a run of like decisions not to.
type WarehouseDecision struct {
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// From and To are the groups that are ready or starting, before and after.
	From    int           `json:"from_groups"`
	To      int           `json:"to_groups"`
	Actions []GroupAction `json:"actions"`
	// ObserveOnly means that nothing was done: there are no actions, and To is what the policy would have had.
	ObserveOnly bool           `json:"observe_only"`
	Inputs      DecisionInputs `json:"inputs"`
	// WaitCause is why queries were waiting, if any were. Reason ends with the same in words.
	WaitCause string `json:"wait_cause,omitempty"`
	// StartTrouble is in the first decision that finds that a group is not coming, and says why.
	StartTrouble string `json:"start_trouble,omitempty"`
}

// GroupAction is a step for the group with an index, such as start, drain, stop, or keep, which takes back a drain.
type GroupAction struct {
	Verb  string `json:"verb"`
	Group int    `json:"group"`
	// Forced is a stop at the drain's deadline, which may have killed queries.
	Forced bool `json:"forced,omitempty"`
}

// DecisionInputs is what a decision was made from. Demand and Groups are nil if they could not be read.
type DecisionInputs struct {
	Policy  string           `json:"policy"`
	Demand  *WarehouseDemand `json:"demand"`
	Groups  *GroupCounts     `json:"groups"`
	Control WarehouseControl `json:"control"`
	// Figures is the policy's own numbers, by name, such as its smoothed demand.
	Figures map[string]float64 `json:"figures"`
}

// DecisionPage is decisions, newest first. Next, unless empty, is the "before" of the following page.
type DecisionPage struct {
	Decisions []WarehouseDecision `json:"decisions"`
	Next      string              `json:"next"`
	// InForce, on the last page of all decisions since some time, is the latest one before that time.
	InForce *WarehouseDecision `json:"in_force,omitempty"`
}

// Warehouses is GET /warehouses.
func (s *Server) Warehouses(ctx context.Context) (WarehouseList, error) {
	return send[WarehouseList](ctx, s, http.MethodGet, "warehouses", nil)
}

// Warehouse is GET /warehouses/NAME.
func (s *Server) Warehouse(ctx context.Context, name string) (WarehouseDetail, error) {
	return send[WarehouseDetail](ctx, s, http.MethodGet, "warehouses/"+url.PathEscape(name), nil)
}

// WarehouseSeries is GET /warehouses/NAME/series, which takes from and to in Unix seconds.
func (s *Server) WarehouseSeries(ctx context.Context, name string, query url.Values) (WarehouseSeries, error) {
	return send[WarehouseSeries](ctx, s, http.MethodGet, "warehouses/"+url.PathEscape(name)+"/series?"+query.Encode(), nil)
}

// Decisions is GET /warehouses/NAME/decisions, which takes from, to, before, limit, actions=true and only.
func (s *Server) Decisions(ctx context.Context, name string, query url.Values) (DecisionPage, error) {
	return send[DecisionPage](ctx, s, http.MethodGet, "warehouses/"+url.PathEscape(name)+"/decisions?"+query.Encode(), nil)
}
