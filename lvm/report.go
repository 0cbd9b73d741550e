package lvm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ErrNoGroup means that LVM answered, and knows no such volume group.
var ErrNoGroup = errors.New("no such volume group")

// unknown is LVM's name for a device or a group that it cannot find.
const unknown = "[unknown]"

// minMetadataRoom is more than a new physical volume and its segment take in the group's metadata.
const minMetadataRoom = 2 << 10

type reports struct {
	Report []report
	Log    []struct {
		Type    string `json:"log_type"`
		Message string `json:"log_message"`
	}
	messages string
}

type report struct {
	VG []struct {
		Name         string `json:"vg_name"`
		Attr         string `json:"vg_attr"`
		Sequence     int    `json:"vg_seqno,string"`
		Extent       int64  `json:"vg_extent_size,string"`
		MaxPVs       int    `json:"max_pv,string"`
		MetadataFree *int64 `json:"vg_mda_free,string"`
		Auto         string `json:"vg_autoactivation"`
	}
	PV []struct {
		Name    string `json:"pv_name"`
		UUID    string `json:"pv_uuid"`
		Major   int    `json:"pv_major,string"`
		Minor   int    `json:"pv_minor,string"`
		Group   string `json:"vg_name"`
		InUse   string `json:"pv_in_use"`
		Attr    string `json:"pv_attr"`
		Tags    string `json:"pv_tags"`
		Missing string `json:"pv_missing"`
		Size    int64  `json:"pv_size,string"`
		Free    int64  `json:"pv_free,string"`
		Start   int64  `json:"pe_start,string"`
		Device  int64  `json:"dev_size,string"`
	}
	LV  []reportedLV
	Seg []reportedSegment
}

type reportedLV struct {
	Name string `json:"lv_name"`
	UUID string `json:"lv_uuid"`
	Attr string `json:"lv_attr"`
	Tags string `json:"lv_tags"`
	Auto string `json:"lv_autoactivation"`
	Size int64  `json:"lv_size,string"`
	// These are set on the hidden volume of a pvmove.
	Moving string `json:"move_pv"`
	Moved  string `json:"copy_percent"`
}

type reportedSegment struct {
	LV      string `json:"lv_uuid"`
	Type    string `json:"segtype"`
	Start   int64  `json:"seg_start,string"`
	Size    int64  `json:"seg_size,string"`
	Stripes int    `json:"stripes,string"`
	Devices string `json:"devices"`
	Cache   string `json:"cache_mode"`
}

// report runs a reporting command. LVM puts its errors and warnings into the report's log, and early ones on standard error.
func (n *Node) report(ctx context.Context, scope, config, command string, args ...string) (reports, error) {
	lock, err := n.lock(ctx, scope)
	if err != nil {
		return reports{}, err
	}
	defer unlock(lock)
	config = jsonOutput + " " + noBackup + " " + config // some versions refresh an old backup in a report
	argv := []string{"lvm", command, "--config", config, "--reportformat", "json", "--units", "b", "--nosuffix"}
	return parseReports(n.execute(lock, append(argv, args...)...))
}

func parseReports(out output, failure error) (r reports, err error) {
	err = json.Unmarshal([]byte(out.stdout), &r)
	r.messages = out.stderr
	for _, entry := range r.Log {
		if entry.Type != "status" {
			r.messages += entry.Message + "\n"
		}
	}
	if failed, ok := errors.AsType[*CommandError](failure); ok {
		failed.Message = r.messages
	}
	if failure == nil && err != nil {
		return r, fmt.Errorf("LVM's report cannot be read: %w", err)
	}
	return r, failure
}

// group names every device as the kernel does, by its number: LVM would rather call it by one of udev's links.
func (all reports) group(nameOf func(major, minor int) string) (Group, error) {
	if len(all.Report) != 1 || len(all.Report[0].VG) != 1 {
		return Group{}, errors.New("it does not describe exactly one volume group")
	}
	r := all.Report[0]
	vg := r.VG[0]
	if vg.Extent <= 0 || len(vg.Attr) < 6 {
		return Group{}, errors.New("it lacks the extent size or the attributes")
	}
	g := Group{Name: vg.Name, Extent: vg.Extent, sequence: vg.Sequence}
	refuse := func(reason, cure string) *Refusal {
		return &Refusal{"the volume group " + vg.Name + " " + reason, cure}
	}
	switch {
	case vg.Attr[0] != 'w':
		g.Locked = refuse("is read-only", "see global/metadata_read_only and the locking settings in lvm.conf")
	case vg.Attr[1] != 'z':
		g.Locked = refuse("is not resizable", "run vgchange --resizeable y "+vg.Name)
	case vg.Attr[4] == 'c' || vg.Attr[4] == 'l':
		g.Locked = refuse("allocates only from the disks that it already uses", "run vgchange --alloc normal "+vg.Name)
	case vg.Attr[5] != '-':
		g.Locked = refuse("is shared with other hosts", "grow it by hand")
	case vg.MetadataFree != nil && *vg.MetadataFree < minMetadataRoom:
		g.Locked = refuse("has no room left in its metadata area",
			"remove logical volumes that are not needed, or move to disks with a larger area")
	}
	if vg.MaxPVs > 0 && len(r.PV) >= vg.MaxPVs {
		g.NoNewDisks = refuse("has reached its limit of physical volumes", "run vgchange --maxphysicalvolumes 0 "+vg.Name)
	}
	devices := map[string]string{}
	for _, pv := range r.PV {
		missing := pv.Missing == "1" || pv.Name == unknown
		if name := nameOf(pv.Major, pv.Minor); name != "" && pv.Name != unknown {
			devices[pv.Name] = "/dev/" + name
		}
		if strings.Contains(all.messages, "Not using device") && strings.Contains(all.messages, "for PV "+pv.UUID) {
			g.Locked = refuse("cannot be changed while a copy of "+devices[pv.Name]+" is attached", "detach the copy, or run vgimportclone on it")
		}
		used, barred := pv.Size-pv.Free, pv.Attr != "" && pv.Attr[0] != 'a'
		if barred {
			pv.Free, pv.Device = 0, 0
		}
		g.PVs = append(g.PVs, PV{
			Device: cmp.Or(devices[pv.Name], pv.Name), Size: pv.Size, Used: used, Free: pv.Free, Barred: barred,
			Local: hasTag(pv.Tags, instanceStoreTag), InstanceStore: hasTag(pv.Tags, instanceStoreTag), Leaving: hasTag(pv.Tags, leavingTag),
			Missing: missing, firstExtent: pv.Start,
			Unclaimed: max(0, (pv.Device-pv.Start)/vg.Extent*vg.Extent-pv.Size),
		})
	}
	for _, lv := range r.LV {
		if lv.Moving != "" {
			g.Moving = cmp.Or(devices[lv.Moving], lv.Moving)
			g.Moved, _ = strconv.ParseFloat(lv.Moved, 64) // it is empty while the volume is not active
		}
		if !strings.HasPrefix(lv.Name, "[") {
			g.LVs = append(g.LVs, r.describe(lv, devices, slices.ContainsFunc(g.PVs, func(pv PV) bool { return pv.InstanceStore })))
		}
	}
	return g, nil
}

func hasTag(tags, tag string) bool { return slices.Contains(strings.Split(tags, ","), tag) }

func (r report) segmentsOf(name string) []reportedSegment {
	i := slices.IndexFunc(r.LV, func(lv reportedLV) bool { return lv.Name == name })
	segments := slices.DeleteFunc(slices.Clone(r.Seg), func(s reportedSegment) bool { return i < 0 || s.LV != r.LV[i].UUID })
	return slices.SortedFunc(slices.Values(segments), func(a, b reportedSegment) int { return cmp.Compare(a.Start, b.Start) })
}

// describe sees through a cache, if it is one of ours that holds no data of its own.
func (r report) describe(reported reportedLV, devices map[string]string, ourCache bool) LV {
	lv := LV{Name: reported.Name, Size: reported.Size, Stripes: 1, Unformatted: hasTag(reported.Tags, unformattedTag)}
	lv.Balloon = hasTag(reported.Tags, balloonTag)
	lv.Inactive = len(reported.Attr) > 4 && reported.Attr[4] == '-'
	switch {
	case r.VG[0].Auto == "0":
		lv.NotAtBoot = &Refusal{"autoactivation is off for its volume group", "run vgchange --setautoactivation y " + r.VG[0].Name}
	case reported.Auto == "0":
		lv.NotAtBoot = &Refusal{"autoactivation is off for it", "run lvchange --setautoactivation y " + r.VG[0].Name + "/" + lv.Name}
	case len(reported.Attr) > 9 && reported.Attr[9] == 'k' && !ourCache: // the agent activates a cached one
		lv.NotAtBoot = &Refusal{"its activation is skipped", "run lvchange --setactivationskip n " + r.VG[0].Name + "/" + lv.Name}
	}
	segments, attr := r.segmentsOf(lv.Name), strings.ToLower(reported.Attr+"---")
	if len(segments) == 1 && segments[0].Type == "cache" {
		lv.Cache = cmp.Or(segments[0].Cache, "unknown")
		if origin := r.segmentsOf("[" + lv.Name + "_corig]"); ourCache && lv.Cache == WriteThrough && len(origin) > 0 && attr[0] == 'c' {
			segments, attr = origin, "-"+attr[1:]
		}
	}
	for _, seg := range segments {
		if lv.Balloon && seg.Type == "error" {
			lv.Holes, lv.Size = append(lv.Holes, Range{seg.Start, seg.Start + seg.Size}), lv.Size-seg.Size
			continue
		} else if seg.Type != "linear" && (seg.Type != "striped" || lv.Balloon) {
			lv.Unsupported = "is of the type " + seg.Type
		}
		s := Segment{Start: seg.Start, Size: seg.Size}
		for device := range strings.FieldsFuncSeq(seg.Devices, func(r rune) bool { return r == ',' }) {
			name, _, _ := strings.Cut(device, "(")
			s.Devices = append(s.Devices, cmp.Or(devices[name], name))
		}
		lv.Segments, lv.Stripes = append(lv.Segments, s), max(1, seg.Stripes)
	}
	lv.Holes = RangesOf(lv.Holes...)
	switch {
	case lv.Unsupported != "":
	case attr[0] == 'o':
		lv.Unsupported = "has a snapshot"
	case attr[0] == 's':
		lv.Unsupported = "is a snapshot"
	case attr[0] != '-' && (attr[0] != 'v' || !lv.Balloon):
		lv.Unsupported = "has the attributes " + reported.Attr
	case attr[2] == 'c' || attr[2] == 'l':
		lv.Unsupported = "allocates only from the disks that it already uses"
	}
	return lv
}
