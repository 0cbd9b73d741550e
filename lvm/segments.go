package lvm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Remapping is a change to a logical volume's map, in bytes of whole extents. Map takes free extents of the group.
type Remapping struct{ Unmap, Map Ranges }

// mapping is one segment, in extents. Without a physical volume it is a hole.
type mapping struct {
	Range
	pv string
	// shift is what leads from an extent of the logical volume to that of the physical one.
	shift int64
}

// remap edits the metadata of one group. usable says whether a device may take extents.
func remap(group *entry, m Mount, change Remapping, usable func(device string) bool) error {
	lv, extent := group.sub("logical_volumes").sub(m.LV), group.number("extent_size")*512
	if strings.ReplaceAll(group.text("id")+lv.text("id"), "-", "") != m.UUID || !lv.has("tags", balloonTag) || extent <= 0 {
		return errors.New("its metadata is not that of the mounted volume")
	}
	old, err := readMappings(lv)
	if err != nil {
		return err
	}
	free, err := freeExtents(group, usable)
	if err != nil {
		return err
	}
	all := change.Unmap.Plus(change.Map)
	if !slices.Equal(all.Whole(extent), all) || all.End() > old[len(old)-1].End*extent || len(change.Unmap.And(change.Map)) > 0 {
		return errors.New("the change is not of whole extents of the volume")
	}
	inExtents := func(r Range) Range { return Range{r.Start / extent, r.End / extent} }
	mappings, err := changeMappings(old, change.Unmap.each(inExtents), change.Map.each(inExtents), free)
	if err == nil {
		writeMappings(lv, mappings)
	}
	return err
}

// readMappings refuses whatever writeMappings would not write back as it is, but for tags on segments.
func readMappings(lv *entry) (list []mapping, err error) {
	var end int64
	for _, seg := range lv.sections() {
		m, area := mapping{Range: Range{seg.number("start_extent"), end + seg.number("extent_count")}}, seg.setting("stripes").values
		linear := seg.text("type") == "striped" && seg.number("stripe_count") == 1 && len(area) == 2 && countOf(area[1]) >= 0
		if m.Start != end || m.Size() <= 0 || !linear && seg.text("type") != "error" {
			return nil, fmt.Errorf("its %s is neither linear nor a hole", seg.name)
		} else if linear {
			m.pv, m.shift = area[0], countOf(area[1])-m.Start
		}
		list, end = append(list, m), m.End
	}
	if len(list) == 0 || int64(len(list)) != lv.number("segment_count") {
		return nil, errors.New("it lacks segments")
	}
	return list, nil
}

// freeExtents lists the runs that no logical volume has, each as a mapping from the extent zero.
func freeExtents(group *entry, usable func(device string) bool) (free []mapping, err error) {
	used := map[string][]Range{}
	for _, lv := range group.sub("logical_volumes").sections() {
		if lv.has("status", "LOCKED") || lv.has("status", "PVMOVE") {
			return nil, errors.New("pvmove is at work")
		}
		for _, seg := range lv.sections() {
			for area := range slices.Chunk(seg.setting("stripes").values, 2) {
				start := countOf(area[len(area)-1])
				used[area[0]] = append(used[area[0]], Range{start, start + seg.number("extent_count")/max(1, seg.number("stripe_count"))})
			}
		}
	}
	for _, pv := range group.sub("physical_volumes").sections() {
		if pv.has("flags", "MISSING") || pv.has("status", "MISSING") {
			return nil, errors.New("a physical volume is missing")
		} else if !pv.has("status", "ALLOCATABLE") || !usable(pv.text("device")) {
			continue
		}
		name := `"` + pv.name + `"`
		for _, r := range RangesOf(Range{0, pv.number("pe_count")}).Minus(RangesOf(used[name]...)) {
			free = append(free, mapping{Range{0, r.Size()}, name, r.Start})
		}
	}
	return free, nil
}

// changeMappings never moves an extent that is mapped. It maps in rising order onto the runs in theirs,
// so that holes which were just made get their own extents back.
func changeMappings(old []mapping, unmap, fill Ranges, free []mapping) (merged []mapping, err error) {
	var pieces []mapping
	for _, m := range old {
		changed := unmap.Within(m.Range)
		if m.pv == "" {
			changed = fill.Within(m.Range)
		}
		for _, r := range (Ranges{m.Range}).Minus(changed) {
			pieces = append(pieces, mapping{r, m.pv, m.shift})
		}
		for _, r := range changed {
			for m.pv == "" && r.Size() > 0 {
				if len(free) == 0 {
					return nil, errors.New("its volume group has too few free extents")
				}
				run, size := &free[0], min(free[0].Size(), r.Size())
				pieces = append(pieces, mapping{Range{r.Start, r.Start + size}, run.pv, run.shift + run.Start - r.Start})
				if run.Start, r.Start = run.Start+size, r.Start+size; run.Size() == 0 {
					free = free[1:]
				}
			}
			if m.pv != "" {
				pieces = append(pieces, mapping{Range: r})
			}
		}
	}
	slices.SortFunc(pieces, func(a, b mapping) int { return cmp.Compare(a.Start, b.Start) })
	for _, m := range pieces {
		if last := len(merged) - 1; last >= 0 && merged[last].pv == m.pv && merged[last].shift == m.shift {
			merged[last].End = m.End
		} else {
			merged = append(merged, m)
		}
	}
	return merged, nil
}

func writeMappings(lv *entry, list []mapping) {
	lv.children = slices.DeleteFunc(lv.children, func(e *entry) bool { return e.section || e.name == "segment_count" })
	lv.children = append(lv.children, numberEntry("segment_count", int64(len(list))))
	for i, m := range list {
		seg := &entry{name: fmt.Sprint("segment", i+1), section: true}
		seg.children = []*entry{numberEntry("start_extent", m.Start), numberEntry("extent_count", m.Size())}
		if m.pv == "" {
			seg.children = append(seg.children, &entry{name: "type", values: []string{`"error"`}})
		} else {
			seg.children = append(seg.children, &entry{name: "type", values: []string{`"striped"`}}, numberEntry("stripe_count", 1),
				&entry{name: "stripes", list: true, values: []string{m.pv, strconv.FormatInt(m.Start+m.shift, 10)}})
		}
		lv.children = append(lv.children, seg)
	}
}
