package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// WarehouseControl is how an operator overrides the policy. The zero value leaves the policy in charge.
type WarehouseControl struct {
	// Pinned is the number of groups to hold, or nil.
	Pinned *int `json:"pinned"`
	// Suspended drains every group, and lets no query wake one.
	Suspended bool `json:"suspended"`
	// Paused changes nothing. ObserveOnly changes nothing either, and records what would have been done.
	Paused      bool `json:"paused"`
	ObserveOnly bool `json:"observe_only"`
	// SetBy is by the verb that set a state.
	SetBy map[string]Stamp `json:"set_by,omitempty"`
	// Actor and Since are of the latest change.
	Actor string     `json:"actor,omitempty"`
	Since *time.Time `json:"since,omitempty"`
	// Resumed is when an operator last resumed the warehouse, which wakes it as a query would.
	Resumed *time.Time `json:"resumed,omitempty"`
}

// Stamp is who set something, and when.
type Stamp struct {
	Actor string    `json:"actor"`
	Since time.Time `json:"since"`
	// Inexact means that only the control's latest change is known, which may have been a later one.
	Inexact bool `json:"inexact,omitempty"`
}

// StampOf is of a state that is set. Earlier releases stored only the latest change.
func (c WarehouseControl) StampOf(verb string) *Stamp {
	if stamp, found := c.SetBy[verb]; found {
		return &stamp
	} else if c.Since != nil {
		return &Stamp{c.Actor, *c.Since, true}
	}
	return nil
}

// The verbs of a ControlRequest. Each of four states has a verb that sets it and one that ends it. Resume ends them all.
const (
	ControlPin       = "pin"
	ControlUnpin     = "unpin"
	ControlSuspend   = "suspend"
	ControlUnsuspend = "unsuspend"
	ControlPause     = "pause"
	ControlUnpause   = "unpause"
	ControlObserve   = "observe"
	ControlUnobserve = "unobserve"
	ControlResume    = "resume"
)

// Override is one state of a warehouse's control, in words that allow for the others.
type Override struct {
	// Verb set it, and Undo ends it. Undo is empty, and Set nil, if it comes from the server's settings.
	Verb   string `json:"verb"`
	Undo   string `json:"undo,omitempty"`
	Label  string `json:"label"`
	Effect string `json:"effect"`
	Set    *Stamp `json:"set,omitempty"`
}

// Precondition lets a caller see what a request would do, and then do just that.
type Precondition struct {
	DryRun     bool   `json:"dry_run,omitempty" doc:"Say what would change, and change nothing."`
	IfRevision *int64 `json:"if_revision,omitempty" doc:"Refuse a change if the warehouse's revision is another."`
}

// ControlRequest changes a warehouse's control.
type ControlRequest struct {
	Verb string `json:"verb" enum:"pin,unpin,suspend,unsuspend,pause,unpause,observe,unobserve,resume"`
	// Groups goes with pin alone.
	Groups *int `json:"groups,omitempty"`
	Precondition
}

// ControlResult is the warehouse after a ControlRequest. After a dry run it is as before.
type ControlResult struct {
	Warehouse
	// Changed is false if it was so already. Nothing is then stored or audited.
	Changed bool `json:"changed"`
	// Effects is what the request ends, and what holds afterwards, a sentence or two each.
	Effects []string `json:"effects"`
}

// WarehouseSetting is a setting that can be changed while the server runs.
type WarehouseSetting struct {
	Key string `json:"key"`
	// Value is in force, and File is what the server's settings give.
	Value string `json:"value"`
	File  string `json:"file"`
	// Override is nil unless an operator has set the key. Ignored is why it is not in force, or empty.
	Override *SettingOverride `json:"override,omitempty"`
	Ignored  string           `json:"ignored,omitempty"`
}

// SettingOverride is a value that stands in for the file's.
type SettingOverride struct {
	Value string `json:"value"`
	Stamp
}

// SettingsRequest overrides some of a warehouse's settings, and leaves others to the file again.
type SettingsRequest struct {
	Set   map[string]string `json:"set,omitempty" maxProperties:"32"`
	Unset []string          `json:"unset,omitempty" maxItems:"32"`
	Precondition
}

// SettingsResult is the outcome of a SettingsRequest.
type SettingsResult struct {
	// Warehouse is as before, after a dry run.
	Warehouse Warehouse `json:"warehouse"`
	// Changes is empty if it was so already. Nothing is then stored or audited.
	Changes []SettingChange `json:"changes"`
	// Effects is what follows at once, a sentence or two each.
	Effects []string `json:"effects"`
	// Undo is the request that puts back what this one changes.
	Undo SettingsRequest `json:"undo"`
	// Preview comes with a dry run that has changes.
	Preview *SettingsPreview `json:"preview,omitempty"`
}

// SettingChange is one key's value in force, before and after. Overrides is false if the file then gives it.
type SettingChange struct {
	Key       string `json:"key"`
	From      string `json:"from"`
	To        string `json:"to"`
	Overrides bool   `json:"overrides"`
}

func (c SettingChange) String() string {
	if c.Overrides {
		return c.Key + " from " + c.From + " to " + c.To
	}
	return c.Key + " from " + c.From + " to the file's " + c.To
}

// SettingsPreview is the last 24 hours, simulated under the present settings and under the changed ones.
type SettingsPreview struct {
	// Note says what is estimated and how, or else why there are no figures.
	Note string `json:"note"`
	// Present and Changed can be compared with each other. Recorded is what happened, to judge the simulation by.
	Recorded *DayOutcome `json:"recorded,omitempty"`
	Present  *DayOutcome `json:"present,omitempty"`
	Changed  *DayOutcome `json:"changed,omitempty"`
}

// DayOutcome is a day's waits and cost. What is not known is nil.
type DayOutcome struct {
	MeanWait   float64  `json:"mean_wait_seconds"`
	P95Wait    *float64 `json:"p95_wait_seconds"`
	GroupHours float64  `json:"group_hours"`
	Cost       *float64 `json:"cost_usd"`
}

// Control is POST /warehouses/NAME/control. It needs an admin's token.
func (s *Server) Control(ctx context.Context, name string, r ControlRequest) (ControlResult, error) {
	return send[ControlResult](ctx, s, http.MethodPost, "warehouses/"+url.PathEscape(name)+"/control", r)
}

// ChangeWarehouseSettings is POST /warehouses/NAME/settings. It needs an admin's token.
func (s *Server) ChangeWarehouseSettings(ctx context.Context, name string, r SettingsRequest) (SettingsResult, error) {
	return send[SettingsResult](ctx, s, http.MethodPost, "warehouses/"+url.PathEscape(name)+"/settings", r)
}
