package lvm

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

// metadataArea is what LVM keeps at the start of a physical volume by default.
const metadataArea = 1 << 20

// Group is a volume group. Sizes are in bytes.
type Group struct {
	Name   string
	Extent int64
	PVs    []PV
	LVs    []LV
	// Locked is why nothing in it can grow, and NoNewDisks why it can grow only on the disks that it has. Mostly both are nil.
	Locked, NoNewDisks *Refusal
	// Moving is the device that pvmove is emptying, or empty, and Moved how far it is, in percent.
	Moving string
	Moved  float64
	// Stamp changes whenever the metadata or the size of a device does. Zero means unknown.
	Stamp uint64
	// sequence is the number of the metadata that LVM reported.
	sequence int
}

// PV is a physical volume.
type PV struct {
	// Device is the kernel's name for it, never a link.
	Device string
	// Disk is the whole disk: the same device, unless the PV is a partition.
	Disk Disk
	// Free is zero where allocation is barred, so it and Used need not add up to Size.
	Size, Used, Free int64
	// Partition is nil for a whole disk.
	Partition *Partition
	// Unclaimed is what the device has gained since LVM last measured it, and what a partition could gain.
	Unclaimed int64
	Missing   bool
	// Local means that it surely ends with the instance, as instance store does.
	Local bool
	// InstanceStore marks instance store that Highwater put in the group. The mark is known even while the disk is missing.
	InstanceStore bool
	// Barred means that it takes no new extents, and Leaving that a shrink has made it so.
	Barred, Leaving bool
	// Layer names what lies between the PV and its disks, such as encryption or RAID, or is empty.
	Layer string
	// firstExtent is where its extents begin.
	firstExtent int64
}

// Fixed is why it could not use a larger disk, or nil.
func (pv PV) Fixed() *Refusal {
	if pv.Partition == nil {
		return nil
	}
	return pv.Partition.Fixed
}

// LV is a logical volume.
type LV struct {
	Name string
	// Size leaves the holes out.
	Size int64
	// Balloon marks one that was made to shrink. Only such a one has Holes, which are mapped to no extents.
	Balloon bool
	Holes   Ranges
	// Stripes is that of the last segment, which an extension continues.
	Stripes int
	// Segments say where its data lies. A cache is no part of them.
	Segments []Segment
	// Cache is the mode of its cache, or empty.
	Cache string
	// Inactive means that it has no device, as after a boot.
	Inactive bool
	// Unformatted marks an LV that CreateLV made and Format has not finished.
	Unformatted bool
	// Unsupported is why added disks would not safely grow it, or empty.
	Unsupported string
	// NotAtBoot is why a boot would not activate it, or nil.
	NotAtBoot *Refusal
}

// DeviceSize counts the holes too.
func (lv LV) DeviceSize() int64 { return lv.Size + lv.Holes.Size() }

// On is where it lies on some physical volumes.
func (lv LV) On(pvs []PV) Ranges {
	var list []Range
	for _, s := range lv.Segments {
		if slices.ContainsFunc(pvs, func(pv PV) bool { return slices.Contains(s.Devices, pv.Device) }) {
			list = append(list, Range{s.Start, s.Start + s.Size})
		}
	}
	return RangesOf(list...)
}

// Segment is a stretch of a logical volume, with a device for each stripe.
type Segment struct {
	Start, Size int64
	Devices     []string
}

// LiesOn says whether a physical volume holds any of the logical volume's data.
func (lv LV) LiesOn(pv PV) bool {
	return slices.ContainsFunc(lv.Segments, func(s Segment) bool { return slices.Contains(s.Devices, pv.Device) })
}

// Whole says whether all of a logical volume's data is on physical volumes that are present.
func (g Group) Whole(lv LV) bool {
	present := Devices(g.Where(func(pv PV) bool { return !pv.Missing }))
	return len(lv.Segments) > 0 && !slices.ContainsFunc(lv.Segments, func(s Segment) bool {
		return slices.ContainsFunc(s.Devices, func(device string) bool { return !slices.Contains(present, device) })
	})
}

// Where lists the physical volumes that match.
func (g Group) Where(match func(PV) bool) []PV {
	return slices.DeleteFunc(slices.Clone(g.PVs), func(pv PV) bool { return !match(pv) })
}

// UnfinishedTables lists the physical volumes whose partition table is in the middle of a change.
func (g Group) UnfinishedTables() []PV {
	return g.Where(func(pv PV) bool { return pv.Partition != nil && pv.Partition.Unfinished })
}

// Devices names physical volumes.
func Devices(pvs []PV) (devices []string) {
	for _, pv := range pvs {
		devices = append(devices, pv.Device)
	}
	return devices
}

// LV finds a logical volume by name.
func (g Group) LV(name string) (LV, bool) {
	i := slices.IndexFunc(g.LVs, func(lv LV) bool { return lv.Name == name })
	if i < 0 {
		return LV{}, false
	}
	return g.LVs[i], true
}

// Complete says whether every physical volume is present.
func (g Group) Complete() bool {
	return !slices.ContainsFunc(g.PVs, func(pv PV) bool { return pv.Missing })
}

// Refusal is why a mount cannot be grown safely.
type Refusal struct {
	Reason, Cure string
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Cure }

// Growable returns the named LV, or a Refusal.
func (g Group) Growable(name string) (LV, error) {
	lv, ok := g.LV(name)
	switch {
	case !ok:
		return lv, &Refusal{fmt.Sprintf("LVM does not list %s/%s", g.Name, name), "check it with lvs"}
	case !g.Complete():
		return lv, &Refusal{"the volume group " + g.Name + " is missing a physical volume", "attach it again; pvs shows which"}
	case g.Locked != nil:
		return lv, g.Locked
	case g.Moving != "" && !slices.ContainsFunc(g.PVs, func(pv PV) bool { return pv.Leaving && pv.Device == g.Moving }):
		return lv, &Refusal{
			"pvmove is at work on " + g.Moving + ", and LVM resizes nothing meanwhile", "wait for it, or end it with pvmove --abort " + g.Moving,
		}
	case lv.Unsupported != "":
		return lv, &Refusal{fmt.Sprintf("%s/%s %s", g.Name, name, lv.Unsupported), "only plain linear and striped volumes can be grown"}
	}
	for _, pv := range g.PVs {
		if pv.Layer != "" {
			return lv, &Refusal{
				fmt.Sprintf("%s lies on %s, which a new volume would not share", pv.Device, pv.Layer),
				"put the volume group on plain EBS volumes",
			}
		}
	}
	return lv, nil
}

// Usable is the free space that an LV with this many stripes is sure to get in one extension.
func (g Group) Usable(stripes int) int64 {
	var free []int64
	var sum int64
	for _, pv := range g.PVs {
		free = append(free, pv.Free)
		sum += pv.Free
	}
	switch {
	case stripes <= 1:
		return sum
	case stripes > len(free):
		return 0
	}
	slices.Sort(free)
	return int64(stripes) * free[len(free)-stripes]
}

// With predicts the group after the disks have joined it, which spares reading LVM in the middle of a growth.
// LVM refuses an extension if the prediction was too high.
func (g Group) With(disks []Disk) Group {
	g.PVs, g.Stamp = slices.Clone(g.PVs), 0
	for _, d := range disks {
		size := (d.Size - metadataArea) / g.Extent * g.Extent
		if !slices.Contains(Devices(g.PVs), d.Path) {
			g.PVs = append(g.PVs, PV{Device: d.Path, Disk: d, Size: size, Free: size})
		}
	}
	return g
}

// Claiming predicts the group after these of its physical volumes have taken up their unclaimed space.
func (g Group) Claiming(pvs []PV) Group {
	g.PVs, g.Stamp = slices.Clone(g.PVs), 0
	for i, pv := range g.PVs {
		if slices.Contains(Devices(pvs), pv.Device) {
			g.PVs[i].Size, g.PVs[i].Free, g.PVs[i].Unclaimed = pv.Size+pv.Unclaimed, pv.Free+pv.Unclaimed, 0
		}
	}
	return g
}

// ValidName says whether LVM allows a volume group of this name, which then cannot pass for a flag or a path.
func ValidName(name string) bool {
	return regexp.MustCompile(`^[a-zA-Z0-9+_][a-zA-Z0-9+_.-]{0,126}$`).MatchString(name)
}

// DevicePath is the device of a logical volume.
func DevicePath(vg, lv string) string {
	return "/dev/mapper/" + strings.ReplaceAll(vg, "-", "--") + "-" + strings.ReplaceAll(lv, "-", "--")
}

// splitMapperName is the inverse of DevicePath.
func splitMapperName(name string) (vg, lv string) {
	vg, lv, _ = strings.Cut(strings.ReplaceAll(name, "--", "/"), "-")
	return strings.ReplaceAll(vg, "/", "-"), strings.ReplaceAll(lv, "/", "-")
}

// Limit is the most that LVM can count of one logical volume, or without LVM, that a table can of its partition.
func (g Group) Limit() Limit {
	if g.IsPlain() {
		if len(g.PVs) == 0 || g.PVs[0].Partition == nil {
			return unlimited()
		}
		const cure = "convert the table to GPT, or copy the data to a mount made with agentctl init"
		return Limit{Size: g.PVs[0].Partition.Limit, Reason: "its MBR partition table can count no further", Cure: cure}
	}
	return Limit{
		Size: min(g.Extent, 1<<30) * math.MaxUint32, Reason: "LVM can count no more extents of this size",
		Cure: "copy the data to a mount made with agentctl init",
	}
}

// DisksOf gives the disks of physical volumes, each once.
func DisksOf(pvs []PV) (disks []Disk) {
	for _, pv := range pvs {
		if !slices.Contains(disks, pv.Disk) {
			disks = append(disks, pv.Disk)
		}
	}
	return disks
}

func (pv PV) isInstanceStore() bool { return pv.InstanceStore || pv.Disk.InstanceStore }

// OnInstanceStore says whether any of a logical volume's data is lost when the instance stops. A cache holds only copies.
func (g Group) OnInstanceStore(lv LV) bool {
	return slices.ContainsFunc(g.Where(PV.isInstanceStore), lv.LiesOn)
}

// WithoutInstanceStore hides instance store from a logical volume that outlasts a stop, so that nothing puts its data there.
func (g Group) WithoutInstanceStore(lv LV) Group {
	if !g.OnInstanceStore(lv) {
		g.PVs = g.Where(func(pv PV) bool { return !pv.isInstanceStore() })
	}
	return g
}
