package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	defaultSize = 100 * api.GiB
	lvName      = "data"
	groupPrefix = "hw_"
)

// init starts and drives the job that makes a mount. Run again, it finishes the job or finds it done.
func (m *mount) init(ctx context.Context, cmd api.Command) (api.Result, error) {
	deadline := time.Now().Add(patienceOf(cmd))
	if err := m.settleIdentity(ctx, deadline); err != nil {
		return api.Result{}, err
	}
	m.tendStore(ctx) // user data may run again after a stop and start, ahead of the reconciler
	r := m.record()
	switch {
	case r.Job != nil && r.Job.Kind == api.EventInit:
		if _, err := m.drive(ctx, time.Until(deadline)); err != nil {
			return api.Result{}, err
		}
		return m.initAgain(ctx, cmd) // the job may have begun with other flags
	case r.Job != nil && r.Job.Kind == api.EventDestroy:
		return api.Result{}, fmt.Errorf("%s is still being destroyed: see agentctl status", m.path)
	case !r.Forgotten && r.Origin == state.Made:
		return m.initAgain(ctx, cmd)
	case !r.Forgotten && r.UUID != "":
		return api.Result{}, fmt.Errorf("%s is an adopted mount: use agentctl forget first if it is gone for good", m.path)
	}
	if err := m.startInit(ctx, cmd, manual); err != nil {
		return api.Result{}, err
	}
	return resultOf(m.drive(ctx, time.Until(deadline)))
}

// makeDeclared starts the init that the settings ask for. A mount that was ever seen on this instance is not made again.
func (m *mount) makeDeclared(ctx context.Context) error {
	if r := m.record(); r.Forgotten || r.Job != nil || m.config.Load().Mounts[m.path] == nil || !m.settings().Create || m.config.Load().ObserveOnly {
		return nil
	}
	if err := m.dropIfLeftBehind(ctx); err != nil {
		return err
	}
	if r := m.record(); r.Origin != state.Listed || r.UUID != "" || m.mounted() {
		return nil
	}
	return m.startInit(ctx, api.Command{}, declared)
}

func (m *mount) mounted() bool {
	_, err := m.Mounts.Locate(m.path)
	return !errors.Is(err, lvm.ErrNotMounted)
}

// settleIdentity comes before a new mount, so that a record from an image neither stands in its way nor takes its job along.
func (m *mount) settleIdentity(ctx context.Context, deadline time.Time) error {
	if r := m.record(); !r.Forgotten && r.Job == nil && m.mounted() {
		return nil // and needs no metadata
	}
	limit, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := persist(limit, func() error { _, err := m.identify(limit); return err }); err != nil {
		return err
	}
	return m.dropIfLeftBehind(ctx)
}

// dropIfLeftBehind forgets a mount that an image was made with, but without its volumes.
func (m *mount) dropIfLeftBehind(ctx context.Context) error {
	r := m.record()
	if !r.Cloned || r.Forgotten || r.Origin != state.Made || r.Store == api.StoreScratch || m.mounted() {
		return nil
	}
	if _, err := m.readGroup(ctx, r.VG, true); !errors.Is(err, lvm.ErrNoGroup) {
		return err
	}
	if err := m.checkNotHidden(ctx, r.VG, func(lvm.Disk) bool { return true }); err != nil {
		return err
	}
	m.publish(api.Event{Path: m.path, Kind: api.EventForget, Message: "forgot " + r.VG + ", since the image came without its volumes"})
	if err := m.Mounts.Unmount(ctx, m.intended()); err != nil {
		return err
	}
	return m.replace(state.Mount{Origin: state.Listed, Forgotten: m.config.Load().Mounts[m.path] == nil})
}

// checkNotHidden tells a group that is gone from one that LVM's devices file hides, as it does the copies of volumes.
func (m *mount) checkNotHidden(ctx context.Context, vg string, suspect func(lvm.Disk) bool) error {
	disks, err := m.Disks.Disks()
	for _, d := range disks {
		if !suspect(d) {
			continue
		}
		content, err := m.Disks.Inspect(ctx, vg, d)
		if err != nil {
			return err
		} else if content.Group == vg {
			return &lvm.Refusal{Reason: fmt.Sprintf("%s holds the volume group %s, which LVM is not set to see", d.Path, vg), Cure: "run vgimportdevices " + vg + ", and then agentctl init"}
		}
	}
	return err
}

// startInit refuses all that it can before anything is bought, and puts the job on record.
func (m *mount) startInit(ctx context.Context, cmd api.Command, trigger string) error {
	if err := m.finishCleanup(ctx); err != nil {
		return err
	}
	s, err := m.config.Load().For(m.path, cmd.Settings)
	if err != nil {
		return err
	}
	job := state.Job{
		Kind: api.EventInit, Cause: api.Cause{Trigger: trigger}, Keep: cmd.Keep || s.Making.Keep,
		Target: cmp.Or(int64(cmd.Size), s.Making.Size, min(defaultSize, s.MaxSize)),
	}
	made := lvm.Mount{Path: m.path, Filesystem: cmp.Or(cmd.Filesystem, s.Making.Filesystem), VG: groupName(m.path), LV: lvName}
	if cmd.Device != "" {
		if job.Keep {
			return fmt.Errorf("new volumes share the fate of %s: leave --keep out, and set that volume's own flag", cmd.Device)
		}
		d, err := m.blankDevice(ctx, made.VG, cmd.Device)
		if err != nil {
			return err
		}
		job.Disks, job.Target = []lvm.Disk{d}, d.Size
	}
	record := state.Mount{
		Origin: state.Made, Filesystem: made.Filesystem, VG: made.VG, LV: made.LV, Settings: cmd.Settings,
		Stripes: s.Making.Stripes, Store: s.Making.InstanceStore,
	}
	if record.Store != "" {
		defer m.claiming.take()()
	}
	if err := m.planLayout(ctx, cmd, &record, &job); err != nil {
		return err
	}
	if job.Target > s.MaxSize {
		return fmt.Errorf("%s is past the maximum of %s: raise it with --max-size", api.Size(job.Target), api.Size(s.MaxSize))
	}
	if err := cmp.Or(m.Mounts.CheckCreatable(ctx, made), m.Mounts.CheckOwner(ctx, s.Making.Owner)); err != nil {
		return err
	}
	if err := m.Mounts.Reserve(made); err != nil {
		return err
	}
	m.group.Store(nil)
	m.swept = true
	record.Job = m.newJob(job)
	return m.replace(record)
}

// planLayout refuses what does not go together, and finds the instance store that the mount is to use.
func (m *mount) planLayout(ctx context.Context, cmd api.Command, r *state.Mount, job *state.Job) error {
	if err := m.checkShrinkWish(cmd, r.Filesystem, r.Store); err != nil {
		return err
	}
	switch {
	case cmd.Device != "" && (r.Stripes > 1 || r.Stripes == settings.AutoStripes || r.Store == api.StoreScratch):
		return errors.New("a mount that begins on one device can have neither stripes nor instance store first: leave one of them out")
	case r.Store == api.StoreScratch && job.Keep:
		return errScratchKept
	case r.Store == "":
		return nil
	}
	if err := m.checkHibernation(ctx); err != nil {
		return err
	}
	if r.Store == api.StoreCache {
		if err := m.Store.CheckCache(ctx); err != nil {
			return err
		}
	}
	disks, err := m.claimStore(ctx, r.VG)
	if r.StoreDisks = len(disks); r.Store == api.StoreScratch {
		job.Disks, job.Target = disks, 0
		for _, d := range disks {
			job.Target += d.Size
		}
	}
	return err
}

// checkShrinkWish refuses a command that asks for shrinking where there can be none. A default in the file is passed over.
func (m *mount) checkShrinkWish(cmd api.Command, filesystem, store string) error {
	if asked, _ := new(settings.Settings).For(m.path, settings.Layer{"shrink": cmp.Or(cmd.Settings["shrink"], "no")}); !asked.Shrink {
		return nil
	} else if store == api.StoreCache {
		return errors.New("LVM cannot shrink a cached volume: leave --shrink out")
	}
	return m.Shrinker.CheckShrinkable(filesystem)
}

// blankDevice finds the disk that the operator named: by the kernel's name, or else by that of its attachment.
func (m *mount) blankDevice(ctx context.Context, vg, name string) (lvm.Disk, error) {
	d, found, err := m.firstDisk(func(d lvm.Disk) bool { return d.Path == name })
	if err == nil && !found {
		var attached []ebs.Volume
		limit, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		err = persist(limit, func() (err error) {
			attached, err = m.describe(limit)
			return cmp.Or(err, m.learnHypervisor(limit))
		})
		if i := slices.IndexFunc(attached, func(v ebs.Volume) bool {
			return strings.TrimPrefix(v.Device, "/dev/") == strings.TrimPrefix(name, "/dev/")
		}); i >= 0 {
			d, found, err = m.firstDisk(func(d lvm.Disk) bool { return m.isDisk(attached[i], d) })
		}
	}
	if err != nil {
		return d, err
	} else if !found {
		return d, fmt.Errorf("%s %s: lsblk lists them", name, api.NoSuchDisk)
	}
	content, err := m.Disks.Inspect(ctx, vg, d)
	if err == nil && (content.Holds != "" || content.Orphan) {
		err = fmt.Errorf("%s holds %s, and only a blank disk is used: if nothing on it is needed, clear it with wipefs", d.Path, cmp.Or(content.Holds, "an LVM label"))
	}
	return d, err
}

// initAgain mounts the filesystem if it is not mounted, and refuses flags that it cannot honour.
func (m *mount) initAgain(ctx context.Context, cmd api.Command) (api.Result, error) {
	r := m.record()
	if cmd.Filesystem != "" && cmd.Filesystem != r.Filesystem {
		return api.Result{}, fmt.Errorf("%s was made as %s, not %s: destroy it first, or pick another path", m.path, r.Filesystem, cmd.Filesystem)
	}
	s, err := m.config.Load().For(m.path, cmd.Settings)
	if err != nil {
		return api.Result{}, err
	}
	if want := s.Making; cmd.Settings["stripes"] != "" && want.Stripes > 0 && want.Stripes != max(1, r.Stripes) || cmd.Settings["instance_store"] != "" && want.InstanceStore != r.Store {
		if r.From != "" {
			return api.Result{}, fmt.Errorf("%s holds data recovered from %s, on %s and with no instance store: leave those flags out", m.path, r.From, count(r.Stripes, "stripe"))
		}
		return api.Result{}, fmt.Errorf("%s was made with other stripes or instance store: destroy it first, or pick another path", m.path)
	}
	if err := m.checkShrinkWish(cmd, r.Filesystem, r.Store); err != nil {
		return api.Result{}, err
	}
	remount := !m.mounted()
	if remount {
		if err := m.mountLV(ctx); err != nil {
			return api.Result{}, err
		}
	}
	v, err := m.survey(ctx, !m.shrinking())
	if err != nil {
		return api.Result{}, err
	}
	if err := m.storeSettings(cmd.Settings); err != nil {
		return api.Result{}, err
	}
	if cmd.Settings["owner"] != "" || cmd.Settings["mode"] != "" {
		if err := m.setOwner(ctx); err != nil {
			return api.Result{}, err
		}
	}
	if cmd.Keep {
		if _, err := m.keep(ctx); err != nil {
			return api.Result{}, err
		}
	}
	message := fmt.Sprintf("%s was made already, and has %s", m.path, api.Size(v.usage.Size))
	if int64(cmd.Size) > v.lv.Size+v.slack() {
		message += "; use agentctl expand to enlarge it"
	}
	return api.Result{Message: message, Changed: remount}, nil
}

// groupName is unique, so that the volumes can be attached to any other node without a clash.
func groupName(path string) string {
	slug := strings.Trim(regexp.MustCompile(`[^a-zA-Z0-9]+`).ReplaceAllString(path, "_"), "_")
	return fmt.Sprintf("%s%.24s_%.6s", groupPrefix, slug, newID())
}
