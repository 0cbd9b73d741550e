package api

import "time"

// Presence is whether a node is heard from.
type Presence string

// The presences. Ended means that the node said it was shutting down, or that EC2 shows it terminated.
const (
	Live   Presence = "live"
	Silent Presence = "silent"
	Ended  Presence = "ended"
)

// Node is one line of the fleet's list. Sizes, rate and cost are sums over its mounts.
type Node struct {
	// ID is opaque and safe in a URL. Name is any text.
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Cluster   string    `json:"cluster"`
	Instance  Instance  `json:"instance"`
	Version   string    `json:"version"`
	Simulated bool      `json:"simulated"`
	Presence  Presence  `json:"presence"`
	LastSeen  time.Time `json:"last_seen"`
	Paused    bool      `json:"paused"`
	Size      Size      `json:"size_bytes"`
	Used      Size      `json:"used_bytes"`
	Rate      float64   `json:"rate_bytes_per_second"`
	// Fullest is the highest share in use among its mounts, from 0 to 100, or nil without a reading.
	Fullest *float64 `json:"fullest_percent"`
	// SecondsToFull is the least among its mounts, without growth, or nil while none fills.
	SecondsToFull *float64 `json:"seconds_to_full"`
	MonthlyCost   float64  `json:"monthly_cost_usd"`
	// Spare is the paid space that present use does not need.
	Spare            Size    `json:"spare_bytes"`
	SpareMonthlyCost float64 `json:"spare_monthly_cost_usd"`
	// Severity is the worst of Conditions, which are names, worst first. They include "silent", "paused" and "nearly-full".
	Severity   Severity `json:"severity"`
	Conditions []string `json:"conditions"`
}

// NodePage is a page of the fleet's list, with the choices for its filters.
type NodePage struct {
	Nodes      []Node   `json:"nodes"`
	Total      int      `json:"total"`
	Page       int      `json:"page"`
	PerPage    int      `json:"per_page"`
	Clusters   []string `json:"clusters"`
	Conditions []string `json:"conditions"`
}

// NodeDetail is a node with its last state and readings. Costs are at the server's prices.
type NodeDetail struct {
	Node        Node        `json:"node"`
	ObserveOnly bool        `json:"observe_only"`
	Mounts      []Mount     `json:"mounts"`
	Conditions  []Condition `json:"conditions"`
}

// Series is use over time, in columns of equal length, with at most about 600 rows. Null is a gap.
type Series struct {
	StepSeconds int64      `json:"step_seconds"`
	Times       []int64    `json:"times"` // Unix seconds
	Used        []*float64 `json:"used_bytes"`
	Size        []*float64 `json:"size_bytes"`
}

// Fleet is the overview, for all nodes or for one cluster. Totals are of the nodes that have not ended.
type Fleet struct {
	Now       time.Time `json:"now"`
	Live      int       `json:"live"`
	Silent    int       `json:"silent"`
	Ended     int       `json:"ended"`
	Simulated int       `json:"simulated"`
	Volumes   int       `json:"volumes"`
	Size      Size      `json:"size_bytes"`
	Used      Size      `json:"used_bytes"`
	// Rate is the sum of the live nodes' fill rates.
	Rate float64 `json:"rate_bytes_per_second"`
	// UsedChange is from the first reading in the time range to the last. Nodes that join or end count too.
	UsedChange int64 `json:"used_change_bytes"`
	// Grown is the capacity that Growths added in the time range.
	Grown       Size    `json:"grown_bytes"`
	Growths     int     `json:"growths"`
	MonthlyCost float64 `json:"monthly_cost_usd"`
	// Shrunk is the capacity that Shrinks gave back in the time range. It is not taken off Grown.
	Shrunk  Size `json:"shrunk_bytes"`
	Shrinks int  `json:"shrinks"`
	// Spare is the paid space that present use does not need. ShrinkableMonthlyCost is the part of its cost on mounts that can shrink,
	// and MovableMonthlyCost the part on those that could after agentctl move --shrink.
	Spare                 Size    `json:"spare_bytes"`
	SpareMonthlyCost      float64 `json:"spare_monthly_cost_usd"`
	ShrinkableMonthlyCost float64 `json:"shrinkable_monthly_cost_usd"`
	MovableMonthlyCost    float64 `json:"movable_monthly_cost_usd"`
	// FixedMonthlyCost is what fixed disks would cost, and FixedBasis says in a sentence how that is computed.
	FixedMonthlyCost float64 `json:"fixed_monthly_cost_usd"`
	FixedBasis       string  `json:"fixed_basis"`
	Series           Series  `json:"series"`
	// Attention is the first few of NeedAttention nodes, most urgent first.
	Attention     []Node   `json:"attention"`
	NeedAttention int      `json:"need_attention"`
	Clusters      []string `json:"clusters"`
}

// FleetEvent is a node's event, with its time by the server's clock.
type FleetEvent struct {
	NodeID    string `json:"node_id"`
	Node      string `json:"node"`
	Cluster   string `json:"cluster"`
	Simulated bool   `json:"simulated"`
	Event
}

// EventPage is events, newest first. Next, unless empty, is the "before" of the following page.
type EventPage struct {
	Events []FleetEvent `json:"events"`
	Next   string       `json:"next"`
}
