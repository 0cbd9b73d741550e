package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"highwater/agent/health"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/agent/volumes"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// Adoption is a mount that may be taken over, and on what terms.
type Adoption struct {
	found  lvm.Mount
	record state.Mount
	// watched means that it was on record already.
	watched bool
	// notes are sentences for the operator.
	notes []string
}

// watchedAlready says whether adopt has only to store its flags.
func watchedAlready(e *Env, found lvm.Mount) bool {
	m := e.Record.Get()
	return !m.Forgotten && m.UUID == found.UUID && m.Origin != state.Listed
}

// PlanAdoption makes every check of adopt that can be slow, and changes nothing.
func PlanAdoption(ctx context.Context, e *Env, cmd api.Command) (a Adoption, err error) {
	s, err := e.SettingsWith(cmd.Settings)
	if err != nil {
		return a, err
	}
	a.record = state.Mount{Origin: state.Adopted, Settings: cmd.Settings}
	if a.found, err = e.Layouts.Find(); errors.Is(err, lvm.ErrNotMounted) {
		return a, fmt.Errorf("%s is not a mount point: agentctl scan lists those that adopt takes, and init makes a new one", e.Path)
	} else if err != nil {
		return a, err
	}
	kind := state.Mount{Filesystem: a.found.Filesystem, Balloon: a.found.Balloon, InstanceStore: e.Record.Get().InstanceStore}
	if err := CheckShrinkFlag(e, cmd, kind); err != nil {
		return a, err
	} else if a.found.VG == "" && s.Shrink && cmd.Settings["shrink"] != "" {
		return a, fmt.Errorf("%s is not on LVM, and a volume cannot be made smaller: leave --shrink out", e.Path)
	} else if a.watched = watchedAlready(e, a.found); a.watched {
		if g := e.Layouts.LastGroup(); g != nil && !s.StrategySet && !e.Node.ObserveOnly() {
			if known, _ := e.Volumes.Buyer.Known(*g); e.Volumes.Backups.Guard(*g, known.Members) != "" {
				err = a.planOneVolume(ctx, e, *g)
			}
		}
		return a, err
	} else if err := e.Layouts.CheckUnclaimed(a.found); err != nil || e.Node.ObserveOnly() { // any filesystem can be observed
		return a, err
	}
	g, err := e.Layouts.CheckAdoptable(ctx, a.found)
	switch {
	case err != nil:
	case g.IsPlain():
		err = a.planPlain(ctx, e, g)
	case len(lvm.DisksOf(g.PVs)) == 1 && !s.StrategySet:
		err = a.planOneVolume(ctx, e, g)
	case e.Path == "/" && s.Strategy != trend.Attach:
		a.allowEnlarging(e)
	}
	return a, err
}

func readMembers(ctx context.Context, e *Env, g lvm.Group) ([]ebs.Volume, error) {
	attached, err := e.Instance.Describe(ctx)
	if err != nil {
		return nil, err
	}
	return e.Instance.Members(g, attached)
}

func (a *Adoption) planPlain(ctx context.Context, e *Env, g lvm.Group) error {
	if s, _, _ := e.Node.Settings.Load().With(e.Path, a.record.Settings, settings.Facts{Plain: true}); !s.ModifyAdopted {
		return volumes.RefuseEnlarging(e.Path)
	}
	members, err := readMembers(ctx, e, g)
	if err != nil {
		return err
	} else if err := e.Volumes.Enlarger.CheckAny(g, members); err != nil {
		return err
	}
	a.notes = append(a.notes, "It grows by enlarging "+members[0].ID+", which is never tagged, detached or deleted")
	return a.checkPermission(ctx, e, members[0])
}

// planOneVolume keeps a volume group on its one volume, if a second would break its backups or its boot.
func (a *Adoption) planOneVolume(ctx context.Context, e *Env, g lvm.Group) error {
	const choose = "; or, if the mount may gain volumes, add --set strategy=auto"
	backups := e.Volumes.Backups
	members, err := readMembers(ctx, e, g)
	if err == nil && backups.Lone(g, members) && e.Path != "/" {
		err = backups.Read(ctx, members)
	}
	if err != nil {
		p := health.Diagnose(err)
		p.Cause, p.Cure = "EC2 does not say whether "+e.Path+" has snapshots, which a second volume would break: "+p.Cause, p.Cure+choose
		return p
	}
	why := backups.WhyOneVolume(g, members)
	if why == "" {
		return nil
	}
	a.record.OneVolume, a.notes = why, append(a.notes, "It grows only in place, because "+why)
	if err = e.Volumes.Enlarger.CheckAny(g, members); err == nil && !a.allowEnlarging(e).ModifyAdopted {
		err = volumes.RefuseEnlarging(e.Path)
	} else if err == nil {
		err = a.checkPermission(ctx, e, members[0])
	}
	if err != nil {
		p := health.Diagnose(err)
		p.Cause = fmt.Sprintf("%s should grow only in place, because %s. But %s", e.Path, why, p.Cause)
		p.Cure += choose + ", and " + volumes.SnapshotAsASet
		return p
	}
	return nil
}

// allowEnlarging turns modify_adopted on, unless the operator has set it for this mount, and returns the settings that result.
func (a *Adoption) allowEnlarging(e *Env) settings.Mount {
	const key = "modify_adopted"
	before, _ := e.SettingsWith(a.record.Settings) // which PlanAdoption has checked
	flags := map[string]string{}
	maps.Copy(flags, a.record.Settings)
	flags[key] = cmp.Or(flags[key], "true")
	after, _ := e.SettingsWith(flags)
	if a.record.Settings = flags; after.ModifyAdopted && !before.ModifyAdopted {
		a.notes = append(a.notes, key+" is now on for it")
	}
	return after
}

func (a *Adoption) checkPermission(ctx context.Context, e *Env, v ebs.Volume) error {
	err := e.Volumes.Enlarger.DryRun(ctx, v)
	if ebs.KindOf(err) == ebs.Inconclusive {
		const format = "A dry run could not tell whether the role may enlarge %s. This IAM statement allows it: %s"
		a.notes, err = append(a.notes, fmt.Sprintf(format, v.ID, e.Instance.Self().EnlargeStatement(v.ID))), nil
	}
	return err
}
