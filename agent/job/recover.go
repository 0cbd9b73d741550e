package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// Recover attaches and mounts the volumes that another instance left, at a path that has no mount to grow. It has no event
// if they are mounted there already. It needs no record: the volumes are kept ones throughout, and their tags say how far
// it came, so running it again finishes it.
func Recover(ctx context.Context, e *Env, cmd api.Command, set []ebs.Volume, deadline time.Time) (*api.Event, error) {
	defer e.Progress.Take()
	vg := set[0].Tags[ebs.TagGroup]
	if m := e.Record.Get(); !m.Forgotten && m.VG == vg && e.Layouts.Mounted() {
		return nil, checkNotACopy(ctx, e, vg, set)
	} else if !m.Forgotten && (m.UUID != "" || m.Job.Active()) {
		return nil, fmt.Errorf("%s is a watched mount: pick another path, or if it is new and empty, use agentctl destroy first", e.Path)
	} else if err := checkRecoverable(ctx, e, vg, set); err != nil {
		return nil, err
	}
	disks, err := e.Volumes.Recovery.Attach(ctx, cmd.From, set, deadline)
	if err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	e.Progress.Begin("mount", "Mounting the volume group %s at %s, now and at every boot", vg, e.Path)
	lv, err := importLV(ctx, e, vg, disks)
	if err != nil {
		return nil, err
	} else if err := e.Layouts.Builder.Mount(ctx, lvm.Mount{Path: e.Path, VG: vg, LV: lv.Name, Balloon: lv.Balloon}); err != nil {
		return nil, err
	}
	found, err := e.Layouts.Find()
	if err != nil {
		return nil, err
	}
	m := state.Mount{Origin: state.Adopted, From: cmd.From, Settings: cmd.Settings, Stripes: lv.Stripes}
	if strings.HasPrefix(vg, groupPrefix) {
		m.Origin = state.Made
	}
	size, err := takeOver(ctx, e, m, found)
	if err != nil {
		return nil, err
	}
	const format = "recovered %s of %s on %s from %s. They are kept, and outlive this instance too"
	message := fmt.Sprintf(format, size, found.Filesystem, count(len(set), "volume"), cmd.From)
	return e.Publish(api.Event{Kind: api.EventRecover, To: size, Volumes: volumes.IDs(set), Message: message}), nil
}

// checkNotACopy tells the set from an image's copies of it, whose group has the same name.
func checkNotACopy(ctx context.Context, e *Env, vg string, set []ebs.Volume) error {
	g, err := e.Layouts.Group(ctx, vg, false)
	if err == nil && len(e.Instance.PVs(g, set...)) == 0 {
		return fmt.Errorf("%s holds an older copy of %s, which came with an image: "+
			"recover on an instance that was launched without the image's data volumes", e.Path, strings.Join(volumes.IDs(set), ", "))
	}
	return err
}

// checkRecoverable refuses all that it can before any volume is touched.
func checkRecoverable(ctx context.Context, e *Env, vg string, set []ebs.Volume) error {
	absent, err := e.Volumes.Recovery.CheckAttachable(set)
	if err != nil {
		return err
	} else if err := e.finishCleanup(ctx); err != nil {
		return err
	}
	for path, m := range e.Node.Record.Get().Mounts {
		if m.VG == vg && !m.Forgotten {
			return fmt.Errorf("the volume group %s is in use at %s", vg, path)
		}
	}
	if has, err := e.Layouts.Builder.HasGroup(ctx, vg); err != nil {
		return err
	} else if has && absent == len(set) {
		return fmt.Errorf("this node has a volume group named %s too: recover on another", vg)
	}
	if c, err := e.Volumes.Buyer.Read(ctx, lvm.Group{}); err != nil {
		return err
	} else if free := c.FreeSlots(e.Node.Record.Get()); free < absent {
		return fmt.Errorf("the set needs %s, and this instance has %d free", count(absent, "attachment slot"), free)
	}
	if found, err := e.Layouts.Find(); err == nil && found.VG == vg {
		return nil // an earlier run came this far
	}
	return e.Layouts.Builder.Reserve(lvm.Mount{Path: e.Path, VG: vg, LV: lvName})
}

// importLV gives the group's one logical volume, if every part of it is here.
func importLV(ctx context.Context, e *Env, vg string, disks []lvm.Disk) (lvm.LV, error) {
	g, err := e.Layouts.Builder.Import(ctx, vg, lvName, disks)
	var why string
	switch {
	case errors.Is(err, lvm.ErrNoGroup):
		why = lvm.Names(disks) + " hold no volume group " + vg
	case err != nil:
		return lvm.LV{}, err
	case !g.Complete():
		why = "the set is not complete, so it is not mounted: pvs shows what is missing, such as a volume that Highwater did not make. " +
			"Attach that and run this again"
	case len(g.LVs) != 1:
		why = fmt.Sprintf("%s has %s: mount each by hand, and use agentctl adopt", vg, count(len(g.LVs), "logical volume"))
	case g.LVs[0].Unformatted:
		why = vg + " never got its filesystem, and so holds no data"
	default:
		return g.LVs[0], nil
	}
	return lvm.LV{}, errors.New(why + "; the volumes stay attached and kept")
}
