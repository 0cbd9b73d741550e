package scaler

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// change takes KEY=VALUE to set a key, KEY to unset one, and "?" for a dry run.
func (r *rig) change(words ...string) (api.SettingsResult, error) {
	request := api.SettingsRequest{Set: map[string]string{}}
	for _, word := range words {
		if key, value, set := strings.Cut(word, "="); set {
			request.Set[key] = value
		} else if word == "?" {
			request.DryRun = true
		} else {
			request.Unset = append(request.Unset, key)
		}
	}
	return r.replica().ChangeSettings(r.Context(), "bi", request, "ann")
}

func (r *rig) audited() []api.AuditEntry { return must(r.db.AuditLog(r.Context(), "", 0)).Entries }

// states is each override, with who set it.
func (r *rig) states() string {
	var all []string
	for _, o := range r.shown().Warehouse.Overrides {
		all = append(all, o.Label+" by "+o.Set.Actor)
	}
	return strings.Join(all, ", ")
}

func (r *rig) series() api.WarehouseSeries {
	return must(r.replica().Series(r.Context(), "bi", r.now().Add(-time.Hour), r.now().Add(time.Minute)))
}

func TestEachStateKeepsItsAuthorAndHasItsOwnUndo(t *testing.T) {
	r := newRig(t)
	r.controlAs("ann", api.ControlPin, 2)
	r.controlAs("bob", api.ControlPause)
	r.equal(r.controlAs("eve", api.ControlPin, 2).Changed, false)
	r.equal(r.states(), "paused by bob, pinned at 2 by ann")
	r.equal(r.controlAs("eve", api.ControlSuspend).Effects, []string{
		"No longer pinned at 2, which ann set.", "Still paused. No group starts, drains or stops, however many queries wait.",
		"Now suspended by hand. This has no effect while scaling is paused.",
	})
	r.controlAs("dan", api.ControlObserve)
	r.equal(r.states(), "observe-only by dan, suspended by hand by eve")
	r.equal([]bool{r.control(api.ControlUnpause).Changed, r.control(api.ControlUnpin).Changed}, []bool{false, false})
	r.control(api.ControlUnsuspend)
	r.equal(r.states(), "observe-only by dan")
	r.control(api.ControlUnobserve)
	r.equal([]any{r.states(), len(r.audited())}, []any{"", 6})
}

func TestRequestsAtOnceActOnce(t *testing.T) {
	r := newRig(t)
	for i, verb := range []string{api.ControlPause, api.ControlResume} {
		var clicks sync.WaitGroup
		for range 4 {
			clicks.Go(func() { r.control(verb) })
		}
		clicks.Wait()
		r.equal(len(r.audited()), i+1)
	}
}

func TestARequestDoesOnlyWhatItsDryRunSaid(t *testing.T) {
	r := newRig(t)
	request := api.ControlRequest{Verb: api.ControlResume, Precondition: api.Precondition{DryRun: true}}
	seen := must(r.scaler.Control(r.Context(), "bi", request, "ann"))
	r.equal(len(r.audited()), 0)
	r.controlAs("bob", api.ControlPause)
	request.Precondition = api.Precondition{IfRevision: &seen.Revision}
	_, err := r.scaler.Control(r.Context(), "bi", request, "ann")
	r.equal([]any{errors.Is(err, store.ErrConflict), r.states()}, []any{true, "paused by bob"})
}

func TestAControlOfAnEarlierReleaseOpensWhole(t *testing.T) {
	r := newRig(t)
	var old store.Warehouse
	r.equal(json.Unmarshal([]byte(`{"pinned":2,"suspended":false,"paused":true,"observe_only":true,
		"actor":"ann","since":"2027-03-01T11:59:00Z"}`), &old.Control), nil)
	r.equal(r.db.SteerWarehouse(r.Context(), old, api.AuditEntry{Target: "bi"}), nil)
	r.equal(r.states(), "paused by ann, observe-only by ann, pinned at 2 by ann")
	r.controlAs("bob", api.ControlUnpause)
	r.equal(r.states(), "observe-only by ann, pinned at 2 by ann")
	r.equal(r.shown().Warehouse.Overrides[1].Set.Inexact, true)
}

func TestALowerMaximumDrainsAndItsUndoRestores(t *testing.T) {
	r := newRig(t)
	r.control(api.ControlPin, 3)
	r.expect(3, "start 0", "start 1", "start 2")
	r.running, r.drains = 1, false
	result := must(r.change("MAX-groups= 1 "))
	r.contains(strings.Join(result.Effects, " "), "held at 1 group, since max_groups allows no more. That drains 2 groups.")
	r.equal(r.audited()[0].Detail, "max_groups from 3 to 1")
	r.expect(20)
	r.equal([]any{r.shape.MaxGroups, *r.shown().Warehouse.Groups}, []any{1, api.GroupCounts{Ready: 1, Draining: 2}})
	r.drains = true
	r.failOver()
	r.expect(3, "stop 1", "stop 2")
	s := r.series()
	r.equal([]bool{math.Abs(s.Baseline-3*s.CoveredSeconds/3600) < 1e-9, s.Saving < 0, s.FixedCost > s.Baseline}, []bool{true, true, true})

	r.equal(len(must(r.change("max_groups=1")).Changes), 0)
	must(r.scaler.ChangeSettings(r.Context(), "bi", result.Undo, "ann"))
	r.expect(3, "start 1", "start 2")
	r.equal([]any{r.shape.MaxGroups, r.audited()[0].Detail, len(r.audited())}, []any{3, "max_groups from 1 to the file's 3", 3})
}

func TestSettingsAreHeldToTheFilesRules(t *testing.T) {
	r := newRig(t)
	must(r.change("min_groups=5", "max_groups=6"))
	for words, want := range map[string]string{
		"max_groups=0": "not from 1 to 200", "max_groups=4": "above the maximum of 4", "max_groups": "above the maximum of 3",
		"max_groups=": "not a whole number", "headroom=-1": "not from 0", "target_wait=5": "with a unit", "target_wait=0": "not from 1ms",
		"policy=fast": "not a policy", "size=large": "cannot be changed", "sise": "cannot be changed", "": "name a key",
		"wait=1s Wait=2s": "named twice", "wait=1s wait": "named twice", "wait=" + strings.Repeat("1", 99): "too long",
	} {
		_, err := r.change(strings.Fields(words)...)
		r.equal([]any{words, errors.Is(err, store.ErrInvalid)}, []any{words, true})
		r.contains(err.Error(), want)
	}
	r.equal(len(r.audited()), 1)
}

func TestAnOverrideThatANewFileContradictsIsIgnoredAloud(t *testing.T) {
	r := newRig(t)
	must(r.change("max_groups=1", "suspend=0"))
	r.settings.MinGroups = new(2)
	r.failOver()
	r.expect(40, "start 0", "start 1")
	r.contains(r.condition(settingIgnored).Cause, "the file's max_groups is in force")
	r.contains(r.log.String(), settingIgnored)
	r.contains(r.shown().Warehouse.Settings[1].Ignored, "2 is above the maximum of 1")
	must(r.change("wait=2m"))
	must(r.change("max_groups"))
	r.expect(1)
	r.equal(r.shown().Warehouse.Conditions, []api.Condition{})
}

func TestWaitsAreExplainedAfterwards(t *testing.T) {
	r := newRig(t)
	r.control(api.ControlPause)
	r.waiting = 44
	r.rounds(3)
	r.equal([]any{r.condition("queries-waiting").Severity, r.shown().Warehouse.Severity}, []any{api.Warning, api.Warning})
	r.contains(r.decisions()[0].Reason, "44 queries are waiting: scaling is paused")

	r.noRoom = "InsufficientInstanceCapacity"
	r.control(api.ControlUnpause)
	r.rounds(4)
	r.equal([]any{r.shown().Warehouse.Groups.Starting, r.shown().Warehouse.HourlyCost, r.series().Cost}, []any{1, 0.0, 0.0})
	r.noRoom = ""
	r.rounds(8)
	r.waiting = 0
	r.rounds(40)

	causes := fmt.Sprint(r.series().WaitCauses)
	for _, cause := range []string{"[paused]", "[no-capacity]", "[starting]", "[at-maximum]"} {
		r.contains(causes, cause)
	}
	troubles := must(r.db.Decisions(r.Context(), store.DecisionQuery{Warehouse: "bi", Only: store.StartTroubles})).Decisions
	r.equal([]any{len(troubles), troubles[0].StartTrouble}, []any{1, "group 0 has not started: InsufficientInstanceCapacity"})
}

func TestAPreviewSimulatesWhatWasRecorded(t *testing.T) {
	r := newRig(t, func(s *Settings) { s.Interval = time.Minute })
	r.arrived = 1
	play := func(running, minutes int) {
		for range minutes {
			r.running, r.arrived = running, r.arrived+int64(running)*3 // each takes 20 s
			r.rounds(1)
		}
	}
	play(1, 30)
	short := must(r.change("max_groups=1", "?")).Preview
	r.contains(short.Note, "too little history")
	r.equal(short.Changed == nil, true)

	play(4, 15)
	play(1, 30)
	play(0, 30)
	p := must(r.change("max_groups=1", "?")).Preview
	r.contains(p.Note, "(the measured mean)")
	r.equal(math.Abs(p.Present.GroupHours/p.Recorded.GroupHours-1) < 0.25, true)
	r.equal([]bool{p.Changed.MeanWait > 10*p.Present.MeanWait, *p.Changed.Cost < *p.Present.Cost}, []bool{true, true})
	r.equal(*must(r.change("suspend=0", "?")).Preview.Changed.Cost > *p.Present.Cost+1, true) // the idle end counts too
	same := must(r.change("wait=5m", "?"))
	r.equal(same.Preview.Changed, same.Preview.Present)
	r.contains(same.Effects[0], "no effect under the headroom policy")
	r.equal(len(r.audited()), 0)
}
