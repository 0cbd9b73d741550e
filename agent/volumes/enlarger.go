package volumes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/agent/health"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/wait"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// afterRefusal is how long volumes are attached instead, once EC2 has refused or failed a change.
	afterRefusal = time.Hour
	// afterFailure is the wait after a change has failed, where no volume can be attached instead.
	afterFailure = 5 * time.Minute
	// firstLook is when to ask EC2 about a change whose size has not arrived. Most arrive sooner.
	firstLook = 4 * time.Second
	// everyVolume is the key of a refusal that is not about one volume.
	everyVolume = "*"
)

// Enlarger grows a mount's volumes in place.
type Enlarger struct{ Eligibility }

// Ready says which strategy is open to a growth, and which sets of stripes EC2 would enlarge now. Each has its smallest volume first.
// spec is that of a new volume. unknown is set if a volume was left out because EC2 did not say whether it is ready.
func (e *Enlarger) Ready(
	ctx context.Context, job state.Job, g lvm.Group, members []ebs.Volume, stripes int, spec ebs.Spec, guarded bool,
) (strategy trend.Strategy, ready [][]ebs.Volume, unknown error) {
	strategy, node := e.Settings().Strategy, e.Node.Record.Get()
	if guarded && strategy == trend.Attach { // which is a central policy's, and yields to the backups
		strategy = trend.Auto
	}
	pause := afterRefusal
	if strategy == trend.Modify {
		pause = afterFailure
	}
	refused := func(key string) bool { at, ok := node.Refused[key]; return ok && state.Age(at) < pause }
	enlargeable := slices.DeleteFunc(slices.Clone(members), func(v ebs.Volume) bool { return !e.MayEnlarge(v, g) })
	var candidates []ebs.Volume
	var changed []string
	for _, v := range enlargeable {
		if d, allowed := e.Describe(v, g); allowed && strategy != trend.Attach && !refused(v.ID) {
			if candidates = append(candidates, v); len(d.Changes) > 0 {
				changed = append(changed, v.ID)
			}
		}
	}
	latest, err := e.settle(ctx, g, changed)
	// If not even a new volume could be enlarged, the small steps of the strategy auto would use up the attachment slots.
	never := len(enlargeable) == 0 && (ebs.Volume{Spec: spec}.Fixed() != "" || slices.ContainsFunc(members, e.instance.Made))
	if open, _ := e.Node.Record.Get().Pending(g); len(open) > 0 || job.AttachOnly || refused(everyVolume) || never {
		if strategy == trend.Auto {
			strategy = trend.Attach
		}
		return strategy, nil, nil
	}
	candidates = slices.DeleteFunc(candidates, func(v ebs.Volume) bool {
		if err != nil { // with no other way to grow, asking for the change is how to find out
			return slices.Contains(changed, v.ID) && strategy != trend.Modify
		}
		return slices.Contains(changed, v.ID) && (latest[v.ID].Running || latest[v.ID].GiB < v.GiB && !latest[v.ID].Failed)
	})
	for _, set := range Sets(members, stripes) {
		if slices.ContainsFunc(set, func(v ebs.Volume) bool { return !contains(candidates, v.ID) }) {
			continue
		}
		slices.SortStableFunc(set, func(a, b ebs.Volume) int { return cmp.Compare(a.GiB, b.GiB) })
		if set[0].GiB < set[len(set)-1].GiB { // EC2 enlarged only a part of it, so it is finished first
			return strategy, [][]ebs.Volume{set}, err
		}
		ready = append(ready, set)
	}
	return strategy, ready, err
}

// Order puts the changes that bring a set to gib each on record, before any is sent. job has the target that they bring.
func (e *Enlarger) Order(job state.Job, set []ebs.Volume, gib int) error {
	return e.Record.UpdateJob(job.ID, func(n *state.Node, m *state.Mount) error {
		if i := slices.IndexFunc(set, func(v ebs.Volume) bool { return n.OpenChange(v.ID) != nil }); i >= 0 {
			return health.Lagging("another mount is enlarging %s", set[i].ID)
		}
		n.Changes = slices.DeleteFunc(n.Changes, func(c state.Change) bool { return !c.Open && state.Age(c.At) > trend.ChangeWindow })
		m.Job.Changes, m.Job.Arrived, m.Job.Target = nil, nil, job.Target
		for _, v := range set {
			if v.GiB < gib {
				n.Changes = append(n.Changes, state.Change{Volume: v.ID, Device: ebs.KernelName(v.Device), GiB: gib, At: time.Now(), Open: true})
				m.Job.Changes = append(m.Job.Changes, v.ID)
			}
		}
		return nil
	})
}

// openChanges are the job's changes whose space may still arrive.
func openChanges(record state.Record) (open []state.Change) {
	for _, id := range record.Job().Changes {
		if c := record.Node.Get().OpenChange(id); c != nil {
			open = append(open, *c)
		}
	}
	return open
}

// Awaited are the job's open changes, unless it has given up on them.
func (e *Enlarger) Awaited() []state.Change {
	if e.Record.Job().AttachOnly {
		return nil
	}
	return openChanges(e.Record)
}

// Enlarge carries the awaited changes on until their sizes have arrived, or until the job has given up on them.
func (e *Enlarger) Enlarge(ctx context.Context, changes []state.Change) error {
	e.Progress.Begin("modify", "Enlarging %s to %d GiB", strings.Join(e.Record.Job().Changes, ", "), changes[0].GiB)
	stall := trend.Stall(e.Node.History.Lead())
	err := concurrently(changes, func(_ int, c state.Change) error {
		if c.Accepted {
			return nil
		}
		return e.request(ctx, c, stall)
	})
	for _, c := range changes {
		if err == nil && len(e.Awaited()) > 0 {
			err = e.await(ctx, c, stall)
		}
	}
	return err
}

func (e *Enlarger) request(ctx context.Context, c state.Change, stall time.Duration) error {
	if err := e.update(c, func(c *state.Change) { c.Sent = true }); err != nil {
		return err
	}
	limit, cancel := context.WithTimeout(ctx, max(firstLook, stall-state.Age(c.At)))
	defer cancel()
	err := e.instance.Cloud.Enlarge(limit, c.Volume, c.GiB)
	switch kind := ebs.KindOf(err); {
	case err == nil, kind == ebs.Modifying && c.Sent: // an earlier call worked, and its reply was lost
		return e.update(c, func(c *state.Change) { c.Accepted = true })
	case ctx.Err() != nil, (kind == ebs.NoAnswer || c.Sent && kind.Transient()) && state.Age(c.At) < stall:
		return err
	case kind.Transient() && e.Settings().Strategy == trend.Modify: // there is no other way to turn to
		return err
	case kind == ebs.NoAnswer, c.Sent:
		return e.giveUp(c, health.Diagnose(err).Cause, nil, "")
	case e.Settings().Strategy == trend.Modify: // the next attempt asks again, so a mended role works at once
		return cmp.Or(e.update(c, dropChange), e.explain(err, c.Volume))
	case kind.Transient():
		return e.giveUp(c, health.Diagnose(err).Cause, dropChange, "")
	case kind == ebs.Modifying, kind == ebs.ModifiedTooOften:
		return e.giveUp(c, health.Diagnose(err).Cause, dropChange, c.Volume)
	default:
		e.Node.Recheck.Send()
		return e.giveUp(c, health.Diagnose(err).Cause, dropChange, everyVolume)
	}
}

func (e *Enlarger) await(ctx context.Context, c state.Change, stall time.Duration) error {
	for start, look := time.Now(), firstLook; ; {
		if _, arrived, err := lvm.FindDisk(e.instance.disks, c.Arrived); arrived || err != nil {
			return err
		}
		if time.Since(start) >= look {
			look *= 2
			if latest, _ := e.modifications(ctx, []string{c.Volume}); failed(c, latest) { // without an answer, the wait runs out
				return e.giveUp(c, "EC2 failed to enlarge "+c.Volume, closeChange, everyVolume)
			}
		}
		if state.Age(c.At) > stall {
			return e.giveUp(c, fmt.Sprintf("%s is no larger after %.0f s", c.Volume, stall.Seconds()), nil, "")
		} else if err := wait.Sleep(ctx, devicePoll); err != nil {
			return err
		}
	}
}

func (e *Enlarger) modifications(ctx context.Context, ids []string) (map[string]ebs.Modification, error) {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	return e.instance.Cloud.Modifications(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
}

func failed(c state.Change, latest map[string]ebs.Modification) bool {
	// A stale read can show the failure of the change before.
	l := latest[c.Volume]
	return l.Failed && l.GiB == c.GiB && l.Started.After(c.At.Add(-time.Minute))
}

func (e *Enlarger) update(c state.Change, change func(*state.Change)) error {
	return e.Node.Record.Update(func(n *state.Node) {
		if open := n.OpenChange(c.Volume); open != nil {
			change(open)
		}
	})
}

func closeChange(c *state.Change) { c.Open = false }

// dropChange is for a change that never began, and so does not count towards the daily limit.
func dropChange(c *state.Change) { c.Open, c.At = false, time.Time{} }

// giveUp turns the job to attaching. Unless end is given, the change stays open, as space that may still arrive.
// refused names the volume, if any, to leave alone for a while.
func (e *Enlarger) giveUp(c state.Change, why string, end func(*state.Change), refused string) error {
	e.Publish(api.Event{Kind: api.EventFailure, Volumes: []string{c.Volume}, Message: "gave up on a growth in place: " + why})
	return e.Record.UpdateJob(e.Record.Job().ID, func(n *state.Node, m *state.Mount) error {
		if open := n.OpenChange(c.Volume); open != nil && end != nil {
			end(open)
		}
		if m.Job.AttachOnly = true; refused != "" {
			n.Refuse(refused, time.Now())
		}
		return nil
	})
}

// NoteArrived closes the changes whose size the group's devices show.
func (e *Enlarger) NoteArrived(g lvm.Group) error {
	open, _ := e.Node.Record.Get().Pending(g)
	open = slices.DeleteFunc(open, func(c state.Change) bool { return !slices.ContainsFunc(lvm.DisksOf(g.PVs), c.Arrived) })
	if len(open) == 0 {
		return nil
	}
	return e.Node.Record.Update(func(n *state.Node) {
		for _, c := range open {
			still := n.OpenChange(c.Volume)
			if still == nil { // another mount of the group has seen it first
				continue
			}
			closeChange(still)
			for _, m := range n.Mounts {
				if !slices.Contains(m.Job.Changes, c.Volume) {
					continue
				}
				// A part of a set gives no space.
				if m.Job.Arrived = append(m.Job.Arrived, c.Volume); len(m.Job.Arrived) == len(m.Job.Changes) {
					m.Job.Volumes = append(m.Job.Volumes, m.Job.Changes...)
				}
			}
		}
	})
}

// settle closes the stalled changes that EC2 has failed or never began, and returns its word on the given volumes.
func (e *Enlarger) settle(ctx context.Context, g lvm.Group, ids []string) (map[string]ebs.Modification, error) {
	open, _ := e.Node.Record.Get().Pending(g)
	for _, c := range open {
		ids = append(ids, c.Volume)
	}
	if len(ids) == 0 {
		return nil, nil
	}
	latest, err := e.modifications(ctx, ids)
	for _, c := range open {
		switch begun := latest[c.Volume].GiB == c.GiB && !latest[c.Volume].Failed; {
		case err != nil:
		case failed(c, latest), !begun && state.Age(c.At) > Consistent:
			err = e.update(c, closeChange)
		case begun && !c.Accepted: // the reply was lost
			err = e.update(c, func(c *state.Change) { c.Accepted = true })
		}
	}
	return latest, err
}

// ReportStalled keeps a condition for as long as a stalled change is neither here nor known to have failed.
func (e *Enlarger) ReportStalled(ctx context.Context, g lvm.Group) {
	if e.instance.Self() != nil {
		_, _ = e.settle(ctx, g, nil) // without an answer the condition stays
	}
	var err error
	if len(e.Awaited()) == 0 {
		err = e.Stalled(g)
	}
	e.Report("change", api.Warning, err)
}

// Stalled fails if a change to one of the group's volumes is open.
func (e *Enlarger) Stalled(g lvm.Group) error {
	open, _ := e.Node.Record.Get().Pending(g)
	if len(open) == 0 {
		return nil
	}
	c := open[0]
	if !c.Accepted {
		cause := fmt.Sprintf("EC2 has not confirmed the request to grow %s to %d GiB", c.Volume, c.GiB)
		return health.Transient("modify-stalled", cause, "nothing to do on the node: the space is used if it comes")
	}
	const cure = "its space is used when it comes; if EC2 shows the change as done, rescan the device or reboot"
	return health.Transient("modify-stalled", fmt.Sprintf("%s was to grow to %d GiB, and its device has not", c.Volume, c.GiB), cure)
}
