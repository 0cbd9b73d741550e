package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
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
	// Volume is the kind that the new volumes are.
	Volume ebs.Spec `json:"volume"`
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
	under   oldVolumes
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
	p.Mounts = slices.Compact(slices.Sorted(slices.Values(use.mounts)))
	if p.under, err = m.volumesUnder(ctx, p.old); err != nil {
		return nil, err
	} else if err := p.chooseMount(); err != nil {
		return nil, err
	}
	p.weighVolumes()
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
	if err := p.checkSource(); err != nil {
		return err
	}
	p.chooseOptions()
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

// checkSource refuses data that a move would leave less safe, or hidden, or without which nobody could log in to resume it.
func (p *planner) checkSource() error {
	parent := placeIn(p.place.table, filepath.Dir(p.Path)).mount.Mountpoint
	holds := func(needed string) bool { return within(settings.Resolve(needed), p.Path) }
	needed := slices.ContainsFunc([]string{"/home", "/root", "/tmp", "/var/log", "/var/tmp"}, holds) || exists(p.Path+"/.ssh")
	if needed && !p.place.isMount() {
		return fmt.Errorf("logins or services need %s, which a power cut during the switch would leave barred: move a folder in it", p.Path)
	} else if p.Host.Encrypted(p.Plan.From) {
		return fmt.Errorf("%s is encrypted with dm-crypt, which the new mount would not be: use agentctl init, and copy it", p.Plan.From)
	}
	mounted, err := p.Host.AtBoot(parent)
	if err == nil && !mounted {
		err = fmt.Errorf("a boot does not mount %s, so it would later hide the new mount: give it a line in /etc/fstab", parent)
	}
	return err
}

// chooseOptions keeps those of the mount. Those of the filesystem cannot be added while it is mounted for the copy.
func (p *planner) chooseOptions() {
	var lost []string
	for option := range strings.SplitSeq(p.place.mount.Options+","+p.place.mount.VFSOptions, ",") {
		switch name, _, _ := strings.Cut(option, "="); name {
		case "nosuid", "nodev", "noexec", "noatime", "nodiratime", "nosymfollow":
			p.Options = append(p.Options, name)
		case "ro", "sync", "dirsync", "wsync", "grpid", "context", "fscontext", "defcontext", "rootcontext":
			lost = append(lost, name)
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		const format = "The new mount is without the options %s. If you need them, add them to its line in /etc/fstab, and mount it anew."
		p.note(format, strings.Join(slices.Compact(lost), ", "))
	}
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
func (p *planner) chooseMount() error {
	same := p.old.Filesystem
	if strings.HasPrefix(same, "ext") {
		same = "ext4"
	}
	init := &p.Init
	init.Verb, init.Path, init.Settings = api.Init, p.Staging, map[string]string{}
	init.Filesystem = cmp.Or(init.Filesystem, p.Asked.Settings["filesystem"], same)
	for _, s := range p.watched.Settings {
		handedOn := slices.Contains(settings.PolicyKeys(), s.Key) || strings.HasPrefix(s.Key, "volume.") || s.Key == "shrinkable"
		if _, retyped := p.Asked.Settings["volume.type"]; retyped && (s.Key == "volume.iops" || s.Key == "volume.throughput") {
			continue
		} else if s.Source == api.FromFlag && handedOn && (!strings.HasPrefix(s.Key, "shrink") || init.Filesystem == same) {
			init.Settings[s.Key] = s.Value
		}
	}
	maps.Copy(init.Settings, p.Asked.Settings)
	s, _, err := p.Settings.With(p.Path, init.Settings, settings.Facts{Unmade: true})
	if err == nil {
		maps.Copy(init.Settings, p.under.inherited(s.Volume))
		s, _, err = p.Settings.With(p.Path, init.Settings, settings.Facts{Unmade: true})
	}
	if err != nil {
		return err
	} else if !slices.Contains([]string{"xfs", "ext4", "btrfs"}, init.Filesystem) {
		return fmt.Errorf("--fs: %q is not one of xfs, ext4 and btrfs", init.Filesystem)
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
		return fmt.Errorf(format, max(api.Size(needed), init.Size), api.Size(s.MaxSize))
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
	p.Plan.Volume = spec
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
