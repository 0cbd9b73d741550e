package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"highwater/agent/health"
	"highwater/agent/scope"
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

// ErrScratchKept refuses to keep a mount that begins on instance store.
var ErrScratchKept = errors.New(
	"instance store is wiped when the instance stops or ends, so a mount that begins on it cannot be kept: use it as a cache instead")

// StartInit refuses all that it can before anything is bought, and puts the job on record.
func StartInit(ctx context.Context, e *Env, cmd api.Command, trigger string) error {
	if err := e.finishCleanup(ctx); err != nil {
		return err
	}
	s, err := e.SettingsWith(cmd.Settings)
	if err != nil {
		return err
	}
	job := state.Job{Kind: api.EventInit, Cause: api.Cause{Trigger: trigger}}
	job.Keep, job.Target = cmd.Keep || s.Making.Keep, cmp.Or(int64(cmd.Size), s.Making.Size, min(defaultSize, s.MaxSize))
	m := state.Mount{
		Origin: state.Made, Filesystem: cmp.Or(cmd.Filesystem, s.Making.Filesystem), VG: groupName(api.Home(e.Path)), LV: lvName,
		Settings: cmd.Settings, Stripes: s.Making.Stripes, InstanceStore: s.Making.InstanceStore,
	}
	scratch := m.InstanceStore == api.StoreScratch
	m.Balloon = s.Making.Shrinkable && m.Filesystem != "btrfs"
	switch err := CheckShrinkFlag(e, cmd, m); {
	case m.Balloon && (m.Stripes > 1 || m.Stripes == settings.AutoStripes || m.InstanceStore != ""):
		return errors.New("an XFS or ext4 that shrinks can have neither stripes nor instance store: leave one of them out")
	case err != nil && m.Filesystem != "btrfs" && m.InstanceStore != api.StoreCache:
		return errors.New("the setting shrink does nothing on an ordinary " + m.Filesystem + ": use --shrink, which makes one that can")
	case err != nil:
		return err
	case cmd.Device != "" && job.Keep:
		return fmt.Errorf("new volumes share the fate of %s: leave --keep out, and set that volume's own flag", cmd.Device)
	case cmd.Device != "" && (m.Stripes > 1 || m.Stripes == settings.AutoStripes || scratch):
		return errors.New("a mount that begins on one device can have neither stripes nor instance store first: leave one of them out")
	case scratch && job.Keep:
		return ErrScratchKept
	case cmd.Device != "":
		d, err := findDevice(ctx, e, cmd.Device)
		if err != nil {
			return err
		} else if err := e.Layouts.Builder.CheckBlank(ctx, m.VG, d); err != nil {
			return err
		}
		job.Disks, job.Target = []lvm.Disk{d}, d.Size
	}
	if m.InstanceStore != "" {
		defer e.Claiming.Take()()
		disks, err := e.Layouts.Local.Claim(ctx, m.VG, m.InstanceStore)
		if err != nil {
			return err
		}
		if m.LocalDisks = len(disks); scratch {
			job.Disks, job.Target = disks, 0
			for _, d := range disks {
				job.Target += d.Size
			}
		}
	}
	if job.Target > s.MaxSize {
		return fmt.Errorf("%s is past the maximum of %s: raise it with --max-size", api.Size(job.Target), api.Size(s.MaxSize))
	}
	if err := e.Layouts.Builder.Prepare(ctx,
		lvm.Mount{Path: e.Path, Filesystem: m.Filesystem, VG: m.VG, LV: m.LV, Balloon: m.Balloon}, s.Making.Owner); err != nil {
		return err
	}
	e.Layouts.ForgetGroup()
	e.Swept, m.Job = true, e.newJob(job)
	return e.Replace(m)
}

// StartDeclared starts the init that the settings ask for. A mount that was ever seen on this instance is not made again.
func StartDeclared(ctx context.Context, e *Env) error {
	if m := e.Record.Get(); m.Forgotten || m.Job.Active() || !e.Listed() || !e.Settings().Create {
		return nil
	} else if err := ForgetIfLeftBehind(ctx, e); err != nil {
		return err
	}
	if m := e.Record.Get(); m.Origin != state.Listed || m.UUID != "" || e.Layouts.Mounted() {
		return nil
	}
	return StartInit(ctx, e, api.Command{}, state.Declared)
}

// ForgetIfLeftBehind forgets a mount that an image was made with, but without its volumes.
func ForgetIfLeftBehind(ctx context.Context, e *Env) error {
	m := e.Record.Get()
	if !m.Cloned || m.Forgotten || m.Origin != state.Made || m.InstanceStore == api.StoreScratch || e.Layouts.Mounted() {
		return nil
	} else if _, err := e.Layouts.Group(ctx, m.VG, true); !errors.Is(err, lvm.ErrNoGroup) {
		return err
	} else if err := e.Layouts.Builder.CheckNotHidden(ctx, m.VG, func(lvm.Disk) bool { return true }); err != nil {
		return err
	}
	e.Publish(api.Event{Kind: api.EventForget, Message: "forgot " + m.VG + ", since the image came without its volumes"})
	if err := e.Layouts.Builder.Unmount(ctx, e.Layouts.Intended()); err != nil {
		return err
	}
	return e.Replace(state.Mount{Origin: state.Listed, Forgotten: !e.Listed()})
}

// CheckShrinkFlag refuses a command that asks for shrinking where there can be none. A default in the file is passed over.
func CheckShrinkFlag(e *Env, cmd api.Command, m state.Mount) error {
	if asked, _ := new(settings.Settings).For(e.Path, settings.Layer{"shrink": cmp.Or(cmd.Settings["shrink"], "no")}); !asked.Shrink {
		return nil
	} else if m.InstanceStore == api.StoreCache {
		return errors.New("LVM cannot shrink a cached volume: leave --shrink out")
	}
	return e.Layouts.Shrinker.CheckFilesystem(m.Filesystem, m.Balloon)
}

// findDevice finds the disk that the operator named: by the kernel's name, or else by that of its attachment.
func findDevice(ctx context.Context, e *Env, name string) (lvm.Disk, error) {
	d, found, err := e.Layouts.Builder.FindDisk(name)
	if err == nil && !found {
		var attached []ebs.Volume
		err = health.Persist(ctx, health.Timeout, func(ctx context.Context) (err error) {
			attached, err = e.Instance.Describe(ctx)
			return err
		})
		named := func(v ebs.Volume) bool {
			return strings.TrimPrefix(v.Device, "/dev/") == strings.TrimPrefix(name, "/dev/")
		}
		if i := slices.IndexFunc(attached, named); i >= 0 {
			d, found, err = e.Instance.FindDisk(attached[i])
		}
	}
	if err == nil && !found {
		err = fmt.Errorf("%s %s: lsblk lists them", name, api.NoSuchDisk)
	}
	return d, err
}

// groupName is unique, so that the volumes can be attached to any other node without a clash.
func groupName(path string) string {
	slug := strings.Trim(regexp.MustCompile(`[^a-zA-Z0-9]+`).ReplaceAllString(path, "_"), "_")
	return fmt.Sprintf("%s%.24s_%.6s", groupPrefix, slug, scope.NewID())
}
