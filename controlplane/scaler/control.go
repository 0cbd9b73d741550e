package scaler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// sameResume is the time in which a second resume is the first one, sent again.
const sameResume = 2 * time.Second

// controlState is one of the four states, by its verbs. They come in two pairs, and setting one ends the other of its pair.
type controlState struct{ verb, undo, replaces string }

// controlStates is the strongest first.
func controlStates() []controlState {
	return []controlState{
		{api.ControlPause, api.ControlUnpause, api.ControlObserve}, {api.ControlObserve, api.ControlUnobserve, api.ControlPause},
		{api.ControlSuspend, api.ControlUnsuspend, api.ControlPin}, {api.ControlPin, api.ControlUnpin, api.ControlSuspend},
	}
}

// labelOf is empty unless the verb's state is set.
func labelOf(c api.WarehouseControl, verb string) string {
	switch {
	case verb == api.ControlPause && c.Paused:
		return "paused"
	case verb == api.ControlObserve && c.ObserveOnly:
		return "observe-only"
	case verb == api.ControlSuspend && c.Suspended:
		return "suspended by hand"
	case verb == api.ControlPin && c.Pinned != nil:
		return fmt.Sprint("pinned at ", *c.Pinned)
	}
	return ""
}

// label is labelOf, with what max_groups does to a pin.
func (p plan) label(c api.WarehouseControl, verb string) string {
	if verb == api.ControlPin && c.Pinned != nil && *c.Pinned > p.rules.Max {
		return fmt.Sprintf("%s but capped at %d", labelOf(c, verb), p.rules.Max)
	}
	return labelOf(c, verb)
}

// Control carries out an operator's request, unless it is so already.
func (s *Scaler) Control(ctx context.Context, name string, r api.ControlRequest, actor string) (result api.ControlResult, err error) {
	result.Warehouse, err = s.steer(ctx, name, actor, r.Precondition, func(file plan, w *store.Warehouse, st state) (string, string, error) {
		p, _ := file.overridden(w.Settings)
		if err := p.checkControl(r); err != nil {
			return "", "", err
		}
		before, detail := w.Control, ""
		w.Control, result.Changed = applyControl(before, r, api.Stamp{Actor: actor, Since: s.now().UTC()})
		if result.Effects = p.controlEffects(before, w.Control, r.Verb, st); !result.Changed {
			return "", "", nil
		} else if r.Groups != nil {
			detail = fmt.Sprintf("groups: %d", *r.Groups)
		}
		return r.Verb + " warehouse", detail, nil
	})
	return result, err
}

func (p plan) checkControl(r api.ControlRequest) error {
	known := slices.ContainsFunc(controlStates(), func(s controlState) bool { return r.Verb == s.verb || r.Verb == s.undo })
	switch {
	case !known && r.Verb != api.ControlResume:
		return api.Errorf(store.ErrInvalid, "the verb is pin, suspend, pause or observe, one of them with un before it, or resume")
	case (r.Verb == api.ControlPin) != (r.Groups != nil):
		return api.Errorf(store.ErrInvalid, "pin needs a number of groups, and no other verb takes one")
	case r.Groups != nil && (*r.Groups < 0 || *r.Groups > p.rules.Max):
		return api.Errorf(store.ErrInvalid, "%s can have 0 to %d groups: for more, raise max_groups with agentctl warehouse set",
			p.Name, p.rules.Max)
	}
	return nil
}

func applyControl(before api.WarehouseControl, r api.ControlRequest, by api.Stamp) (c api.WarehouseControl, changed bool) {
	on := map[string]bool{}
	for _, s := range controlStates() {
		ended := r.Verb == s.undo || r.Verb == s.replaces || r.Verb == api.ControlResume
		on[s.verb] = r.Verb == s.verb || labelOf(before, s.verb) != "" && !ended
	}
	c = api.WarehouseControl{
		Paused: on[api.ControlPause], ObserveOnly: on[api.ControlObserve], Suspended: on[api.ControlSuspend],
		SetBy: map[string]api.Stamp{}, Actor: by.Actor, Since: &by.Since, Resumed: before.Resumed,
	}
	if r.Verb == api.ControlPin {
		c.Pinned = r.Groups
	} else if on[api.ControlPin] {
		c.Pinned = before.Pinned
	}
	if r.Verb == api.ControlResume {
		c.Resumed, changed = &by.Since, before.Resumed == nil || by.Since.Sub(*before.Resumed).Abs() >= sameResume
	}
	for verb := range on {
		same := labelOf(c, verb) == labelOf(before, verb)
		if changed = changed || !same; on[verb] {
			c.SetBy[verb] = by
			if old := before.StampOf(verb); same && old != nil {
				c.SetBy[verb] = *old
			}
		}
	}
	if !changed {
		return before, false
	}
	return c, true
}

// overrides words an operator's control, and observe_only of the file.
func (p plan) overrides(c api.WarehouseControl) []api.Override {
	all, whole := []api.Override{}, p.control(store.Warehouse{Control: c})
	for _, s := range controlStates() {
		if label := p.label(c, s.verb); label != "" {
			all = append(all, api.Override{Verb: s.verb, Undo: s.undo, Label: label, Effect: p.effectOf(whole, s.verb), Set: c.StampOf(s.verb)})
		}
		if s.verb == api.ControlObserve && p.ObserveOnly {
			all = append(all, api.Override{
				Verb: s.verb, Label: "observe-only by the file",
				Effect: p.effectOf(whole, s.verb) + " To end that, remove observe_only from the server's settings, and restart it.",
			})
		}
	}
	return all
}

// effectOf is what a state does while the others are as they are.
func (p plan) effectOf(c api.WarehouseControl, verb string) string {
	switch {
	case verb == api.ControlPause:
		return "No group starts, drains or stops, however many queries wait."
	case c.Paused:
		return "This has no effect while scaling is paused."
	case verb == api.ControlObserve:
		return "Decisions are recorded, and no group starts, drains or stops."
	case c.ObserveOnly:
		return "This is not carried out while the warehouse only observes."
	case verb == api.ControlSuspend:
		return "Every group drains and stops, and no query wakes the warehouse."
	case *c.Pinned > p.rules.Max:
		return fmt.Sprintf("The warehouse is held at %s, since max_groups allows no more.", groupCount(p.rules.Max))
	}
	return fmt.Sprintf("The warehouse is held at %s, whatever the load.", groupCount(*c.Pinned))
}

func (p plan) controlEffects(before, after api.WarehouseControl, verb string, st state) []string {
	var effects []string
	for _, o := range p.overrides(before) {
		if o.Undo == "" || p.label(after, o.Verb) == o.Label {
			continue
		}
		if o.Set != nil && !o.Set.Inexact {
			o.Label += ", which " + o.Set.Actor + " set"
		}
		effects = append(effects, "No longer "+o.Label+".")
	}
	holding := p.overrides(after)
	for _, o := range holding {
		lead := "Now "
		if o.Undo == "" || p.label(before, o.Verb) == o.Label {
			lead = "Still "
		}
		effects = append(effects, lead+o.Label+". "+o.Effect)
	}
	switch {
	case after.Paused || after.ObserveOnly || p.ObserveOnly:
	case after.Suspended:
		effects = append(effects, p.resizing(st, 0)...)
	case after.Pinned != nil:
		effects = append(effects, p.resizing(st, min(*after.Pinned, p.rules.Max))...)
	case verb == api.ControlResume:
		effects = append(effects, fmt.Sprintf("%s follows its policy, %s, and wakes as it would for a query.", p.Name, p.rules.Policy))
	default:
		effects = append(effects, fmt.Sprintf("%s follows its policy, %s.", p.Name, p.rules.Policy))
	}
	return effects
}

// resizing says what it takes to get from the groups last seen to so many.
func (p plan) resizing(st state, to int) []string {
	if st.Counts == nil {
		return nil
	}
	switch more := to - st.Counts.Ready - st.Counts.Starting; {
	case more > 0:
		return []string{fmt.Sprintf("That starts %s.", groupCount(more))}
	case more < 0 && p.DrainDeadline > 0:
		return []string{fmt.Sprintf("That drains %s. Queries that outlast the drain_deadline of %s are killed.",
			groupCount(-more), warehouse.FormatDuration(p.DrainDeadline))}
	case more < 0:
		return []string{fmt.Sprintf("That drains %s. Running queries finish first.", groupCount(-more))}
	}
	return nil
}

func groupCount(n int) string { return english.Plural(n, "group", "") }
