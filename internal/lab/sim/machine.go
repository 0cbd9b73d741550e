// Package sim runs the real agent and the real ebs package against the stand-in for AWS and a model of a
// node's block layer, in memory, so that testing/synctest can play hours in milliseconds.
package sim

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
	"highwater/lvm"
)

const (
	gib    = 1 << 30
	extent = 4 << 20
)

// medium is a volume's content, which outlasts its attachment.
type medium struct {
	id, path       string
	size           int64
	foreign, noise bool
	anonymous      bool
	// labelled means that it is a PV: of group, or an orphan.
	labelled bool
	group    *group
	// store is instance store, and marked and leaving are its tags.
	store, marked, leaving bool
	// measured and used are its extents as LVM knows them, in bytes.
	measured, used int64
}

type group struct {
	name    string
	pvs     []*medium
	lvs     []*volume
	changes uint64
	// relocating is set while a long command runs, and moving while a pvmove does.
	relocating bool
	moving     *medium
}

type volume struct {
	// group is nil for a filesystem without LVM, which lies on plain.
	group       *group
	plain       *plain
	name        string
	size        int64
	stripes     int
	unformatted bool
	suspended   bool
	span, used  int64
	filesystem  string
	// committed is the span on disk while a shrink is at work, and else zero.
	committed int64
	segments  []segment
	cached    bool
	// growing is set while the filesystem's tool runs.
	growing bool
	// blocks is nil unless the filesystem has a balloon.
	blocks *blocks
}

// segment is a stretch of an LV that has so many bytes on each of its PVs. A hole has no PV.
type segment struct {
	pvs  []*medium
	each int64
}

func (s segment) hole() bool { return len(s.pvs) == 0 }

func (s segment) size() int64 { return s.each * int64(max(1, len(s.pvs))) }

// Machine is a node's disks, LVM and filesystems. It records as harm whatever would have cost data,
// also where the real block layer refuses.
type Machine struct {
	mu       sync.Mutex
	xen      bool
	media    map[string]*medium
	plugged  []*medium
	groups   map[string]*group
	mounts   map[string]*volume
	failing  map[string]int
	harm     []error
	commands int
	// frozen and holds, which has each mount's last, are by path.
	frozen                   map[string]*freeze
	holds                    map[string]lvm.Hold
	unwritten, freedByFreeze int64
	// kubelet is the mount that has the kubelet's data.
	kubelet string
}

func newMachine(xen bool) *Machine {
	return &Machine{
		xen: xen, media: map[string]*medium{}, groups: map[string]*group{}, mounts: map[string]*volume{}, failing: map[string]int{},
		frozen: map[string]*freeze{}, holds: map[string]lvm.Hold{},
	}
}

func (m *Machine) locked() func() {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *Machine) harmed(format string, args ...any) {
	m.harm = append(m.harm, fmt.Errorf(format, args...))
}

// Harm lists everything that would have cost somebody data.
func (m *Machine) Harm() error {
	defer m.locked()()
	return errors.Join(m.harm...)
}

// Plug implements fakeaws.Host. Like the kernel, it reuses the first free name.
func (m *Machine) Plug(d fakeaws.Disk) error {
	defer m.locked()()
	disk := m.media[d.VolumeID]
	if disk == nil {
		disk = &medium{id: d.VolumeID, foreign: !ebs.OwnName(d.Device), noise: d.Encrypted && len(m.media)%2 == 0}
		m.media[d.VolumeID] = disk
	}
	disk.size, disk.path = int64(d.SizeGiB)*gib, ebs.KernelName(d.Device)
	for i := 1; !m.xen; i++ {
		if disk.path = fmt.Sprintf("/dev/nvme%dn1", i); m.at(disk.path) == nil {
			break
		}
	}
	m.plugged = append(m.plugged, disk)
	return nil
}

// Unplug implements fakeaws.Host.
func (m *Machine) Unplug(d fakeaws.Disk) error {
	defer m.locked()()
	m.checkDispensable(d.VolumeID, "detached")
	m.plugged = slices.DeleteFunc(m.plugged, func(disk *medium) bool { return disk.id == d.VolumeID })
	if disk := m.media[d.VolumeID]; disk != nil && disk.group != nil {
		disk.group.changes++
	}
	return nil
}

// Resize implements fakeaws.Host.
func (m *Machine) Resize(d fakeaws.Disk) error {
	defer m.locked()()
	disk := m.media[d.VolumeID]
	disk.size = int64(d.SizeGiB) * gib
	if disk.group != nil {
		disk.group.changes++
	}
	return nil
}

// Erase implements fakeaws.Host.
func (m *Machine) Erase(volumeID string) error {
	defer m.locked()()
	m.checkDispensable(volumeID, "deleted")
	return nil
}

func (m *Machine) checkDispensable(id, what string) {
	if disk := m.media[id]; disk != nil && (disk.foreign || disk.group != nil) {
		m.harmed("%s was %s, and is foreign or in a volume group", id, what)
	}
}

func (m *Machine) at(path string) *medium {
	if i := slices.IndexFunc(m.plugged, func(disk *medium) bool { return disk.path == path }); i >= 0 {
		return m.plugged[i]
	}
	return nil
}

func (m *Machine) describe(disk *medium) lvm.Disk {
	if disk.store {
		return lvm.Disk{Path: disk.path, Size: disk.size, Serial: disk.id, InstanceStore: true}
	}
	if m.xen || disk.anonymous {
		return lvm.Disk{Path: disk.path, Size: disk.size}
	}
	return lvm.Disk{Path: disk.path, Size: disk.size, Serial: ebs.Serial(disk.id)}
}

func (disk *medium) capacity() int64 { return (disk.size - 1<<20) / extent * extent }

func (g *group) add(disk *medium) {
	disk.labelled, disk.group, disk.measured, disk.used, disk.marked, disk.leaving = true, g, disk.capacity(), 0, false, false
	g.pvs = append(g.pvs, disk)
	g.changes++
}

func (g *group) lv(name string) *volume {
	if i := slices.IndexFunc(g.lvs, func(lv *volume) bool { return lv.name == name }); i >= 0 {
		return g.lvs[i]
	}
	return nil
}

// allocate takes whole stripes from the emptiest of the PVs, or of all if none is named.
func (lv *volume) allocate(bytes int64, stripes int, devices []string) error {
	pvs := slices.DeleteFunc(slices.Clone(lv.group.pvs), func(pv *medium) bool {
		return pv.leaving || len(devices) > 0 && !slices.Contains(devices, pv.path)
	})
	taken := map[*medium]int64{}
	free := func(pv *medium) int64 { return pv.measured - pv.used - taken[pv] }
	var added []segment
	for left := bytes / int64(stripes); left > 0; {
		slices.SortStableFunc(pvs, func(a, b *medium) int { return int((free(b) - free(a)) / extent) })
		if len(pvs) < stripes || free(pvs[stripes-1]) == 0 {
			return errors.New("insufficient free extents")
		}
		each := min(left, free(pvs[stripes-1]))
		for _, pv := range pvs[:stripes] {
			taken[pv] += each
		}
		added, left = append(added, segment{slices.Clone(pvs[:stripes]), each}), left-each
	}
	for pv, n := range taken {
		pv.used += n
	}
	lv.size, lv.stripes, lv.segments = lv.size+bytes, stripes, append(lv.segments, added...)
	lv.group.changes++
	return nil
}

// usable is the filesystem's size without its overhead.
func (lv *volume) usable() int64 {
	if fs := lv.blocks; fs != nil {
		_, size := fs.df()
		return min(size, fs.room())
	}
	return lv.span - lv.span/200
}

// Fail makes the next n runs of a command fail, or all of them if n is negative.
func (m *Machine) Fail(command string, n int) {
	defer m.locked()()
	m.failing[command] = n
}

// Mend ends every failure of a command.
func (m *Machine) Mend() {
	defer m.locked()()
	clear(m.failing)
}

// Failing says whether the next run of any of these commands would fail.
func (m *Machine) Failing(commands ...string) bool {
	defer m.locked()()
	return slices.ContainsFunc(commands, func(command string) bool { return m.failing[command] != 0 })
}

// Commands counts the child processes that the agent would have run.
func (m *Machine) Commands() int {
	defer m.locked()()
	return m.commands
}

// Write adds to a filesystem's use, or takes from it, and says whether all of it fitted. It waits while that is frozen.
func (m *Machine) Write(path string, bytes int64) bool {
	defer m.lockThawed(path, func(*freeze) {})()
	lv := m.mounts[path]
	if lv == nil {
		return false
	} else if fs := lv.blocks; fs != nil {
		fitted := fs.write(bytes)
		lv.used = fs.room() - fs.free.Size()
		return fitted
	}
	want := max(0, lv.used+bytes)
	lv.used = min(want, lv.usable())
	return lv.used == want
}

// Sizes gives a mount's use, its size as df shows it, and its LV's size without holes. All are zero if it is not mounted.
func (m *Machine) Sizes(path string) (used, size, lvSize int64) {
	defer m.locked()()
	if lv := m.mounts[path]; lv != nil {
		return lv.used, lv.usable(), lv.deviceSize() - lv.holes().Size()
	}
	return 0, 0, 0
}

// InGroup says whether a volume is part of a volume group.
func (m *Machine) InGroup(volumeID string) bool {
	defer m.locked()()
	return m.media[volumeID] != nil && m.media[volumeID].group != nil
}

// InGroupOf says whether a volume is part of a mount's volume group.
func (m *Machine) InGroupOf(path, volumeID string) bool {
	defer m.locked()()
	return m.mounts[path] != nil && m.media[volumeID] != nil && m.media[volumeID].group == m.mounts[path].group
}

// Unused is at least how much a mount's filesystem could grow by with no help from EC2: the rest of its LV, and
// whole stripes of free extents, those that a shrink has barred included.
func (m *Machine) Unused(path string) int64 {
	defer m.locked()()
	lv := m.mounts[path]
	if lv == nil {
		return 0
	} else if lv.plain != nil {
		return lv.plain.room() - lv.span
	}
	var free []int64
	for _, pv := range lv.group.pvs {
		free = append(free, pv.measured-pv.used)
	}
	slices.Sort(free)
	unused := lv.size - lv.span
	if lv.blocks != nil {
		unused += max(0, lv.blocks.held()-lv.holes().Size())
	}
	return unused + int64(lv.stripes)*free[len(free)-lv.stripes]
}

// Suspend leaves a mount's LV as a killed command would.
func (m *Machine) Suspend(path string) {
	defer m.locked()()
	m.mounts[path].suspended = true
}

// Suspended says whether a mount's LV is.
func (m *Machine) Suspended(path string) bool {
	defer m.locked()()
	return m.mounts[path].suspended
}

// handMake mounts an LV over a share of the given volumes.
func (m *Machine) handMake(path string, ids []string, share float64) {
	defer m.locked()()
	g := &group{name: fmt.Sprintf("vg%d", len(m.groups))}
	for _, id := range ids {
		g.add(m.media[id])
	}
	lv := &volume{group: g, name: "lv", stripes: len(ids), filesystem: "xfs"}
	if err := lv.allocate(int64(float64(g.pvs[0].measured)*share)/extent*extent*int64(len(ids)), len(ids), nil); err != nil {
		panic(err)
	}
	lv.span, g.lvs = lv.size, []*volume{lv}
	m.groups[g.name], m.mounts[path] = g, lv
}
