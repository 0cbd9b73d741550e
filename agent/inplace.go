package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// restAfterRefusal is how long volumes are attached instead, once EC2 has refused or failed a change.
	restAfterRefusal = time.Hour
	// firstLook is when to ask EC2 about a change whose size has not arrived. Most arrive sooner.
	firstLook = 4 * time.Second
	// everyVolume is the key of a rest that is not about one volume.
	everyVolume = "*"
)

// errOvertaken means that a stalled change has arrived while its replacement was on the way.
var errOvertaken = errors.New("a growth in place has arrived after all")

func isDiskOfChange(c state.Change, d lvm.Disk) bool {
	return isDiskOf(state.Purchase{ID: c.Volume, XenDevice: c.Device}, d)
}

// enlarge carries the job's changes on until their sizes have arrived, or until the job has given up on them.
func (m *mount) enlarge(ctx context.Context, changes []state.Change) error {
	m.progress.begin("modify", "Enlarging %s to %d GiB", strings.Join(m.record().Job.Changes, ", "), changes[0].GiB)
	stall := trend.Stall(m.lead())
	err := sideBySide(changes, func(_ int, c state.Change) error {
		if c.Accepted {
			return nil
		}
		return m.requestChange(ctx, c, stall)
	})
	for _, c := range changes {
		if err == nil && len(m.awaitedChanges()) > 0 {
			err = m.awaitChange(ctx, c, stall)
		}
	}
	return err
}

func (m *mount) awaitChange(ctx context.Context, c state.Change, stall time.Duration) error {
	start := time.Now()
	for look := firstLook; ; {
		if arrived, err := m.arrived(c); arrived || err != nil {
			return err
		}
		if time.Since(start) >= look {
			look *= 2
			limit, cancel := context.WithTimeout(ctx, firstLook)
			latest, _ := m.Cloud.Modifications(limit, []string{c.Volume}) // without an answer, the wait runs out
			cancel()
			if failedChange(c, latest) {
				return m.giveUpChange(c, "EC2 failed to enlarge "+c.Volume, closeChange, everyVolume)
			}
		}
		if age(c.At) > stall {
			return m.giveUpChange(c, fmt.Sprintf("%s is no larger after %.0f s", c.Volume, stall.Seconds()), nil, "")
		}
		if err := sleep(ctx, devicePoll); err != nil {
			return err
		}
	}
}

func (m *mount) requestChange(ctx context.Context, c state.Change, stall time.Duration) error {
	if err := m.updateChange(c, func(c *state.Change) { c.Sent = true }); err != nil {
		return err
	}
	limit, cancel := context.WithTimeout(ctx, max(firstLook, stall-age(c.At)))
	defer cancel()
	err := m.Cloud.Enlarge(limit, c.Volume, c.GiB)
	switch kind := ebs.KindOf(err); {
	case err == nil, kind == ebs.Modifying && c.Sent: // an earlier call worked, and its reply was lost
		return m.updateChange(c, func(c *state.Change) { c.Accepted = true })
	case ctx.Err() != nil, (kind == ebs.NoAnswer || c.Sent && kind.Transient()) && age(c.At) < stall:
		return err
	case kind == ebs.NoAnswer, c.Sent:
		return m.giveUpChange(c, diagnose(err).cause, nil, "")
	case kind.Transient():
		return m.giveUpChange(c, diagnose(err).cause, dropChange, "")
	case kind == ebs.Modifying, kind == ebs.ModifiedTooOften:
		return m.giveUpChange(c, diagnose(err).cause, dropChange, c.Volume)
	default:
		m.recheck.send() // which names a missing permission
		return m.giveUpChange(c, diagnose(err).cause, dropChange, everyVolume)
	}
}

func failedChange(c state.Change, latest map[string]ebs.Modification) bool {
	// A stale read can show the failure of the change before.
	l := latest[c.Volume]
	return l.Failed && l.GiB == c.GiB && l.Started.After(c.At.Add(-time.Minute))
}

func (a *Agent) arrived(c state.Change) (bool, error) {
	disks, err := a.Disks.Disks()
	return slices.ContainsFunc(disks, func(d lvm.Disk) bool { return isDiskOfChange(c, d) && d.Size >= int64(c.GiB)*api.GiB }), err
}

// errIfOvertaken lets a wait for a new volume be broken off, to use the job's stalled change first.
func (m *mount) errIfOvertaken() error {
	for _, c := range m.openChanges() {
		if arrived, _ := m.arrived(c); arrived {
			return errOvertaken
		}
	}
	return nil
}

func (a *Agent) updateChange(c state.Change, change func(*state.Change)) error {
	return a.record.Update(func(n *state.Node) {
		if open := n.OpenChange(c.Volume); open != nil {
			change(open)
		}
	})
}

func closeChange(c *state.Change) { c.Open = false }

// dropChange is for a change that never began, and so does not count towards the daily limit.
func dropChange(c *state.Change) { c.Open, c.At = false, time.Time{} }

// giveUpChange turns the job to attaching. With no fate the change stays open, as space that may still arrive.
// rest names the volume, if any, to leave alone for a while.
func (m *mount) giveUpChange(c state.Change, why string, fate func(*state.Change), rest string) error {
	m.publish(api.Event{Path: m.path, Kind: api.EventFailure, Volumes: []string{c.Volume}, Message: "gave up on a growth in place: " + why})
	return m.Agent.record.Update(func(n *state.Node) {
		if open := n.OpenChange(c.Volume); open != nil && fate != nil {
			fate(open)
		}
		if rest != "" {
			n.Rest(rest, time.Now())
		}
		if r := n.Mounts[m.path]; r != nil && r.Job != nil {
			r.Job.AttachOnly = true
		}
	})
}

// openChanges are the job's changes whose space may still arrive.
func (m *mount) openChanges() (open []state.Change) {
	if job := m.record().Job; job != nil {
		for _, id := range job.Changes {
			if c := m.Agent.record.Get().OpenChange(id); c != nil {
				open = append(open, *c)
			}
		}
	}
	return open
}

// awaitedChanges are those that the job has not given up on.
func (m *mount) awaitedChanges() []state.Change {
	if job := m.record().Job; job == nil || job.AttachOnly {
		return nil
	}
	return m.openChanges()
}

// pending lists the open changes to a group's volumes, and the space that they would bring.
func (a *Agent) pending(g lvm.Group) (open []state.Change, bytes int64) {
	for _, c := range a.record.Get().Changes {
		for _, pv := range g.PVs {
			if c.Open && isDiskOfChange(c, pv.Disk) {
				open, bytes = append(open, c), bytes+max(0, int64(c.GiB)*api.GiB-pv.Disk.Size)
			}
		}
	}
	return open, bytes
}

// noteArrived closes the changes whose size the group's devices show.
func (m *mount) noteArrived(g lvm.Group) error {
	open, _ := m.pending(g)
	for _, c := range open {
		if !slices.ContainsFunc(g.PVs, func(pv lvm.PV) bool { return isDiskOfChange(c, pv.Disk) && pv.Disk.Size >= int64(c.GiB)*api.GiB }) {
			continue
		}
		err := m.Agent.record.Update(func(n *state.Node) {
			if open := n.OpenChange(c.Volume); open != nil {
				closeChange(open)
			}
			for _, r := range n.Mounts {
				if r.Job == nil || !slices.Contains(r.Job.Changes, c.Volume) {
					continue
				}
				// A part of a set gives no space.
				if r.Job.Arrived = append(r.Job.Arrived, c.Volume); len(r.Job.Arrived) == len(r.Job.Changes) {
					r.Job.Volumes = append(r.Job.Volumes, r.Job.Changes...)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settleChanges closes the stalled changes that EC2 has failed or never began, and returns its word on the given volumes.
func (m *mount) settleChanges(ctx context.Context, g lvm.Group, ids []string) (map[string]ebs.Modification, error) {
	open, _ := m.pending(g)
	for _, c := range open {
		ids = append(ids, c.Volume)
	}
	if len(ids) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstLook) // a growth can do without the answer
	defer cancel()
	latest, err := m.Cloud.Modifications(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
	for _, c := range open {
		begun := latest[c.Volume].GiB == c.GiB && !latest[c.Volume].Failed
		switch {
		case err != nil:
		case failedChange(c, latest), !begun && age(c.At) > consistent:
			err = m.updateChange(c, closeChange)
		case begun && !c.Accepted: // the reply was lost
			err = m.updateChange(c, func(c *state.Change) { c.Accepted = true })
		}
	}
	return latest, err
}

// watchChanges keeps a condition for as long as a stalled change is neither here nor known to have failed.
func (m *mount) watchChanges(ctx context.Context, g lvm.Group) {
	if open, _ := m.pending(g); len(open) > 0 && m.self.Load() != nil {
		_, _ = m.settleChanges(ctx, g, nil) // without an answer the condition stays
	}
	var err error
	if open, _ := m.pending(g); len(open) > 0 && len(m.awaitedChanges()) == 0 {
		err = stalled(open[0])
	}
	m.note("change", api.Warning, err)
}

func stalled(c state.Change) *problem {
	if !c.Accepted {
		return &problem{
			"modify-stalled", fmt.Sprintf("EC2 has not confirmed the request to grow %s to %d GiB", c.Volume, c.GiB),
			"nothing to do on the node: the space is used if it comes", true,
		}
	}
	return &problem{
		"modify-stalled", fmt.Sprintf("%s was to grow to %d GiB, and its device has not", c.Volume, c.GiB),
		"its space is used when it comes; if EC2 shows the change as done, rescan the device or reboot", true,
	}
}
