// Package warehouse decides how many compute groups a SQL warehouse needs. It does no I/O and reads no clock,
// so the server and the simulator run the same code.
package warehouse

import "time"

// Demand is what an engine says of its queries at one moment. A reading that failed, or that the engine itself
// calls stale, is an error and never a Demand.
type Demand struct {
	// Running queries hold a slot. Waiting ones would start if there were more groups.
	Running, Waiting int
	// Waits is how long each waiting query has waited. It is empty if the engine does not say.
	Waits []time.Duration
	// Held queries wait for something that no group can give, such as a pool's limit, and Limit names it.
	// They are not in Waiting, but a warehouse that has any is not idle.
	Held  int
	Limit string
	// Ignored queries are running, but are not demand. They only keep the last group from going.
	Ignored int
	// Busy is the running queries of each group, by index. A group that is missing is unknown, not idle.
	Busy map[int]int
	// Partial means that the source can tell which groups are busy, but not from this reading, which may miss queries.
	Partial bool
	// Absent is the groups that the engine does not use yet, though their machines may be up.
	Absent map[int]bool
	// Spread means that queries use all groups, and fail unless one is left until they end.
	Spread bool
	// Arrived rises by one for each query, however short. Only its changes are used, and it may start again from
	// zero. It is 0 if the engine does not say.
	Arrived int64
}

// Supply is what a target says of one compute group.
type Supply struct {
	// Index counts from 0.
	Index int
	// Wanted means that the target has been told to run at least a part of the group.
	Wanted bool
	// Whole means that it has been told to run all of it, and Ready that all of it is up.
	Whole, Ready bool
	// Graceful means that stopping the group lets its work finish first, as a pod's preStop hook does.
	Graceful bool
	// Members includes those that are still starting or ending. A group has stopped when it has none.
	Members []Member
	// Trouble is the target's word on why the group is not as wanted, or empty.
	Trouble string
}

// Member is one pod or instance of a group.
type Member struct {
	Name string
	// Hosts is every address and host name by which an engine may know the member.
	Hosts []string
	// Instance is the EC2 instance that it is, if it is one.
	Instance string
	// Coordinator members plan queries and run no tasks.
	Coordinator bool
	Ready       bool
}

// Group is a compute group, with what others say of it.
type Group struct {
	Supply
	// Released means that the operator's hook said done when last called, and Drained that the source's drain did.
	Released, Drained bool
	// Kept names a kept mount on one of the group's nodes, or says why that is not known. It is empty if there is none.
	Kept string
}

// Control is what an operator has asked for. Paused overrules Suspended, which overrules Pin.
type Control struct {
	// Paused makes no call at all.
	Paused bool `json:"paused,omitempty"`
	// Suspended drains every group, and no query resumes the warehouse.
	Suspended bool `json:"suspended,omitempty"`
	// Pin is a fixed number of groups. It may be below the minimum, but not above the maximum.
	Pin *int `json:"pin,omitempty"`
	// Woken is when the operator last resumed the warehouse, which counts as a query would.
	Woken time.Time `json:"woken,omitzero"`
}

// Observation is all that a decision may depend on, besides the rules and the memory.
type Observation struct {
	At time.Time
	// Demand is nil if the source could not be read, and DemandError says why.
	Demand      *Demand
	DemandError string
	// DemandAt is when the reading was taken. Zero means At.
	DemandAt time.Time
	// Groups is not used if the target could not be read, which SupplyError then explains.
	Groups      []Group
	SupplyError string
	// OtherAutoscaler means that it was not read because something else scales it.
	OtherAutoscaler bool
	// StartError is how the last call to start a group failed, if it did.
	StartError string
	// CanDrain means that the source can drain a group, and HasHook that the operator has set a drain hook.
	CanDrain, HasHook bool
	Control           Control
}
