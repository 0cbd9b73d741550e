package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize/english"

	"highwater/agent/plan"
	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/move/tree"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// filesPerSecond is a guess at how many small files are copied and verified in a second.
	filesPerSecond = 1000
	// bytesPerInode is how much of a new ext4 it takes to get an inode, and inodeSize what one takes of an XFS.
	bytesPerInode, inodeSize = 16 << 10, 512
)

// Plan is what a move is going to do.
type Plan struct {
	Path string `json:"path"`
	// From is the device that has the data. Aside is the name that a folder gets, and is empty for a whole mount.
	From  string `json:"from"`
	Aside string `json:"aside,omitempty"`
	// Data is what is allocated. It and Files count hard links once.
	Data       api.Size `json:"data_bytes"`
	Files      int64    `json:"files"`
	Filesystem string   `json:"filesystem"`
	Size       api.Size `json:"size_bytes"`
	Keep       bool     `json:"keep"`
	// Seconds is about how long the copy and its verification take, while the data stays in use.
	Seconds float64 `json:"seconds"`
	// OldVolumes are under the old data. OldMonthlyCost is zero for a folder, whose filesystem stays.
	OldVolumes     []string `json:"old_volumes"`
	OldMonthlyCost float64  `json:"old_monthly_cost_usd"`
	MonthlyCost    float64  `json:"monthly_cost_usd"`
	// Users must stop before the switch.
	Users []string `json:"users"`
	Notes []string `json:"notes"`
	// Backups says what the move means for them, and Cleanup how to delete the old data afterwards.
	Backups string `json:"backups"`
	Cleanup string `json:"cleanup"`
}

// checkPath refuses what the system, or the move itself, cannot do without for a moment.
func checkPath(path string) error {
	holds := func(needed string) bool { return within(settings.Resolve(needed), path) }
	inside := func(needed string) bool { return within(path, settings.Resolve(needed)) || holds(needed) }
	if path == "/" {
		return errors.New("the root filesystem cannot be moved: agentctl adopt / makes it grow, and a large folder on it can be moved")
	} else if slices.ContainsFunc([]string{
		"/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib", "/usr/lib64",
		"/usr/libexec", "/usr/sbin", "/var/lib/highwater", api.MovesDir,
	}, inside) {
		return fmt.Errorf("the system needs %s while it runs or boots: move a folder of data, such as /var/lib/containerd", path)
	} else if _, err := settings.CleanPath(api.Staging(path)); err != nil {
		return fmt.Errorf("%s cannot be staged at %s: %w", path, api.Staging(path), err)
	}
	return nil
}

// planner works out a new move, and changes nothing.
type planner struct {
	*Mover
	record
	place place
	// old is the filesystem that has the data, and watched what the agent says of the path, if it watches it.
	old     lvm.Mount
	watched api.Mount
}

func (m *Mover) plan(ctx context.Context, asked api.Command) (*record, error) {
	p := planner{Mover: m, record: record{Asked: asked, Init: asked, Plan: Plan{Path: m.Path, Notes: []string{}}}}
	if err := p.findSource(); err != nil {
		return nil, err
	} else if err := p.checkAgent(ctx); err != nil {
		return nil, err
	}
	m.Report.Step("Measuring " + m.Path)
	survey, err := tree.Walk(ctx, m.Path)
	if err != nil {
		return nil, err
	}
	use, err := findUsers(survey, m.Path)
	if err != nil {
		return nil, err
	}
	p.Plan.Users, p.Plan.Data, p.Plan.Files = append([]string{}, use.users...), api.Size(survey.Bytes), survey.Files
	spec, err := p.chooseMount()
	if err != nil {
		return nil, err
	} else if err := p.weighVolumes(ctx, spec); err != nil {
		return nil, err
	}
	p.noteLosses(survey)
	return &p.record, nil
}

func (p *planner) note(format string, args ...any) {
	p.Plan.Notes = append(p.Plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) findSource() (err error) {
	info, err := os.Lstat(p.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist: agentctl init makes a new, empty mount", p.Path)
	} else if err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is neither a folder nor a mount: name the folder that it is in", p.Path)
	} else if p.place, err = locate(p.Path); err != nil {
		return err
	} else if kind := p.place.mount.FSType; !slices.Contains([]string{"xfs", "ext2", "ext3", "ext4", "btrfs"}, kind) {
		return fmt.Errorf("%s is on %s, and only data on XFS, ext4 or btrfs can be moved: use agentctl init, and copy it", p.Path, kind)
	} else if p.old, err = p.Host.Locate(p.place.mount.Mountpoint); err != nil {
		return err
	}
	p.OldUUID, p.Inode, p.Plan.From = p.old.UUID, info.Sys().(*syscall.Stat_t).Ino, cmp.Or(p.old.Device(), p.place.mount.Source)
	p.Options = slices.DeleteFunc(strings.Split(p.place.mount.Options, ","), func(option string) bool {
		return !slices.Contains([]string{"nosuid", "nodev", "noexec", "noatime", "nodiratime"}, option)
	})
	if !p.place.isMount() {
		p.Plan.Aside = p.Path + api.OldSuffix
		for i := 2; exists(p.Plan.Aside); i++ {
			p.Plan.Aside = fmt.Sprintf("%s%s-%d", p.Path, api.OldSuffix, i)
		}
		_, err := p.Host.Check(lvm.Mount{})
		return err
	} else if p.old.OnRoot || p.place.root != "/" && !p.old.Balloon {
		return fmt.Errorf("%s shows only %s of %s: move that folder by its own path, or unmount this", p.Path, p.place.root, p.Plan.From)
	}
	listed, err := p.Host.Check(p.old)
	if !listed {
		p.note("/etc/fstab has no line for %s. If a script mounts it at boot, take that out, or it will cover the new mount.", p.Path)
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (p *planner) checkAgent(ctx context.Context) error {
	status, err := p.Agent.Status(ctx)
	if err != nil {
		return err
	}
	for _, m := range status.Mounts {
		if home := api.Home(m.Path); home != m.Path && (within(home, p.Path) || within(p.Path, home)) {
			return fmt.Errorf("%s has a move under way, staged at %s: finish or undo that first", home, m.Path)
		} else if m.Path == p.Path && p.place.isMount() {
			p.watched = m
		}
	}
	if p.watched.InstanceStore != nil {
		return fmt.Errorf("%s uses instance store, which a new mount could not have meanwhile: use agentctl forget first", p.Path)
	} else if p.made() && slices.ContainsFunc(status.Conditions, func(c api.Condition) bool {
		return c.Name == api.ConditionOldVolumes && strings.HasSuffix(c.Cure, " "+p.Path+api.OldSuffix)
	}) {
		return fmt.Errorf("the volumes from before its last move are still there: destroy or forget %s first", p.Path+api.OldSuffix)
	}
	return nil
}

// made says whether init made the old mount.
func (p *planner) made() bool { return p.watched.Path != "" && !p.watched.Adopted }

// chooseMount settles what init is asked for. A watched mount hands on the settings that were given to it.
func (p *planner) chooseMount() (ebs.Spec, error) {
	same := p.old.Filesystem
	if strings.HasPrefix(same, "ext") {
		same = "ext4"
	}
	init := &p.Init
	init.Verb, init.Path, init.Settings = api.Init, p.Staging, map[string]string{}
	init.Filesystem = cmp.Or(init.Filesystem, p.Asked.Settings["filesystem"], same)
	for _, s := range p.watched.Settings {
		handedOn := slices.Contains(settings.PolicyKeys(), s.Key) || strings.HasPrefix(s.Key, "volume.") || s.Key == "shrinkable"
		if s.Source == api.FromFlag && handedOn && (!strings.HasPrefix(s.Key, "shrink") || init.Filesystem == same) {
			init.Settings[s.Key] = s.Value
		}
	}
	maps.Copy(init.Settings, p.Asked.Settings)
	s, _, err := p.Settings.With(p.Path, init.Settings, settings.Facts{Unmade: true})
	if err != nil {
		return ebs.Spec{}, err
	} else if !slices.Contains([]string{"xfs", "ext4", "btrfs"}, init.Filesystem) {
		return ebs.Spec{}, fmt.Errorf("--fs: %q is not one of xfs, ext4 and btrfs", init.Filesystem)
	}
	spec, needed := s.Volume.Over(ebs.DefaultSpec()), int64(p.Plan.Data)+p.Plan.Files*inodeSize
	if init.Filesystem == "ext4" {
		needed = max(needed, p.Plan.Files*bytesPerInode)
	}
	const overhead = 1.05 // of the filesystem itself
	least := plan.ForShrinking(s).Least(trend.Situation{Used: int64(overhead * float64(needed)), Burst: spec.Speed(0), Lead: trend.Lead(nil)})
	smallest, _ := spec.Sizes()
	init.Size = cmp.Or(init.Size, api.Size(min(s.MaxSize, max(least/api.GiB+1, int64(smallest))*api.GiB)))
	if needed > s.MaxSize || int64(init.Size) > s.MaxSize {
		const format = "%s is past the maximum of %s: raise it with --max-size"
		return spec, fmt.Errorf(format, max(api.Size(needed), init.Size), api.Size(s.MaxSize))
	}
	gib := int(max(int64(init.Size), min(least, s.MaxSize), 1)-1)/api.GiB + 1
	if needed > int64(init.Size) {
		p.note("The data does not fit in %s, so the mount will grow during the copy.", init.Size)
	} else {
		gib = int(init.Size-1)/api.GiB + 1
	}
	init.Keep = init.Keep || s.Making.Keep
	p.Plan.Filesystem, p.Plan.Size, p.Plan.MonthlyCost = init.Filesystem, init.Size, spec.MonthlyCost(gib)
	p.Plan.Seconds = 2*float64(p.Plan.Data)/spec.Speed(gib) + float64(p.Plan.Files)/filesPerSecond
	return spec, nil
}

// weighVolumes keeps the new volumes unless every old disk is known to end with the instance.
func (p *planner) weighVolumes(ctx context.Context, spec ebs.Spec) error {
	attached, err := p.Agent.Volumes(ctx)
	if err != nil {
		return fmt.Errorf("ask EC2 whether the old volumes outlive the instance: %w", err)
	}
	disks, monthly := p.Host.DisksUnder(p.old), 0.0
	p.Plan.OldVolumes, p.Init.Keep = []string{}, p.Init.Keep || len(disks) == 0
	for _, d := range disks {
		i := slices.IndexFunc(attached, func(v api.Attached) bool { return v.Disk == d.Path })
		if i < 0 {
			p.Init.Keep = p.Init.Keep || !d.InstanceStore
			continue
		}
		v := attached[i]
		p.Plan.OldVolumes, p.Init.Keep = append(p.Plan.OldVolumes, v.ID), p.Init.Keep || !v.DeleteOnTermination
		monthly += v.MonthlyCost * min(1, float64(p.old.Size)/float64(d.Size))
		if old := (ebs.Spec{Type: v.Type, IOPS: v.IOPS, Throughput: v.Throughput}); old.Speed(v.GiB) > spec.Speed(int(p.Init.Size/api.GiB)) ||
			v.IOPS > max(spec.IOPS, 3000) {
			const format = "%s is a %s volume that is faster than the new %s: to match it, --set volume.type, volume.iops or volume.throughput."
			p.note(format, v.ID, v.Type, spec.Type)
		}
	}
	volumes := cmp.Or(strings.Join(p.Plan.OldVolumes, ", "), p.Plan.From)
	p.Plan.Keep = p.Init.Keep
	p.Plan.Backups = fmt.Sprintf("Snapshots of %s will no longer hold this data. The new mount can span several volumes, "+
		"so snapshot the instance's volumes as one set: see docs/backups.md.", volumes)
	switch {
	case !p.place.isMount():
		p.Plan.Cleanup = "rm -rf --one-file-system " + quote(p.Plan.Aside)
		return nil
	case p.made():
		p.Plan.Cleanup = "agentctl destroy " + quote(p.Path+api.OldSuffix)
	case p.old.VG != "":
		p.Plan.Cleanup = fmt.Sprintf("lvremove %s, and if nothing else is on %s, detach and delete that", p.old.Place(), volumes)
	default:
		p.Plan.Cleanup = fmt.Sprintf("if nothing else is on %s, aws ec2 detach-volume and then aws ec2 delete-volume", volumes)
	}
	p.Plan.OldMonthlyCost = monthly
	return nil
}

func (p *planner) noteLosses(s *tree.Survey) {
	if s.LinkedOutside > 0 {
		p.note("Hard links from outside %s will keep the old data of %s.", p.Path, english.Plural(s.LinkedOutside, "file", ""))
	}
	if s.Flagged > 0 {
		p.note("The immutable or append-only flag of %s is not copied: set it again with chattr.", english.Plural(s.Flagged, "file", ""))
	}
	if options := p.old.KernelOptions; !p.old.Balloon && strings.Contains(strings.ReplaceAll(options, "noquota", ""), "quota") {
		p.note("Quotas and project IDs are not copied.")
	}
}

// quote spells a path for a shell.
func quote(path string) string {
	if strings.Trim(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
