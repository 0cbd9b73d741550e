package lvm

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const testExtent = 4 << 20

// groupText has a volume of 24 extents with a hole, beside a striped one. pv2 is barred, and pv3 is not to be used.
const groupText = `id = "aa-aa" extent_size = 8192
physical_volumes {
	pv0 { device = "/dev/a" status = ["ALLOCATABLE"] flags = [] pe_count = 14 }
	pv1 { device = "/dev/b" status = ["ALLOCATABLE"] pe_count = 10 }
	pv2 { device = "/dev/c" status = [] pe_count = 40 }
	pv3 { device = "/dev/d" status = ["ALLOCATABLE"] pe_count = 40 }
}
logical_volumes {
	ours { id = "bb-bb" status = ["READ"] tags = ["` + balloonTag + `"] segment_count = 3
		segment1 { start_extent = 0 extent_count = 8 type = "striped" stripe_count = 1 stripes = ["pv0", 0] }
		segment2 { start_extent = 8 extent_count = 10 type = "error" }
		segment3 { start_extent = 18 extent_count = 6 type = "striped" stripe_count = 1 stripes = ["pv2", 5] }
	}
	other { status = ["WRITE"] segment_count = 1
		segment1 { start_extent = 0 extent_count = 4 type = "striped" stripe_count = 2 stripes = ["pv0", 10, "pv1", 3] }
	}
}`

func remapOurs(group *entry, change Remapping) error {
	return remap(group, Mount{LV: "ours", UUID: "aaaabbbb"}, change, func(device string) bool { return device != "/dev/d" })
}

func inBytes(extents uint64) Ranges {
	return rangesOf(extents).each(func(r Range) Range { return Range{r.Start * testExtent, r.End * testExtent} })
}

// placesOf says where each mapped extent of our volume lies, as "pv0:7".
func placesOf(group *entry) map[int64]string {
	places := map[int64]string{}
	for _, seg := range group.sub("logical_volumes").sub("ours").sections() {
		for i := range seg.number("extent_count") {
			if area := seg.setting("stripes").values; len(area) > 0 {
				places[seg.number("start_extent")+i] = fmt.Sprint(strings.Trim(area[0], `"`), ":", countOf(area[1])+i)
			}
		}
	}
	return places
}

func TestRemapMovesNothingAndGivesNoExtentTwice(t *testing.T) {
	usable := map[string]bool{}
	for i := range 14 {
		usable[fmt.Sprint("pv0:", i)], usable[fmt.Sprint("pv1:", i)] = i != 10 && i != 11, i < 10 && i != 3 && i != 4
	}
	maps.DeleteFunc(usable, func(_ string, is bool) bool { return !is })
	rapid.Check(t, func(t *rapid.T) {
		group, _ := parseMetadata(groupText)
		rest := func() string {
			return textOf(group.sub("physical_volumes")) + textOf(group.sub("logical_volumes").sub("other"))
		}
		others := rest()
		for range 6 {
			unmap := rapid.Uint64Range(0, 1<<24-1).Draw(t, "unmap")
			fill := rapid.SampledFrom([]uint64{1<<24 - 1, rapid.Uint64Range(0, 1<<24-1).Draw(t, "some")}).Draw(t, "map") &^ unmap
			before, text, free, needed := placesOf(group), textOf(group), maps.Clone(usable), 0
			for i := range int64(24) {
				if delete(free, before[i]); before[i] == "" && fill>>i&1 == 1 {
					needed++
				}
			}
			err := remapOurs(group, Remapping{Unmap: inBytes(unmap), Map: inBytes(fill)})
			if (err != nil) != (needed > len(free)) || err != nil && textOf(group) != text {
				t.Fatalf("with %d extents free and %d needed: %v", len(free), needed, err)
			} else if err != nil {
				continue
			}
			if group, err = parseMetadata(textOf(group)); err != nil {
				t.Fatal(err)
			}
			after := placesOf(group)
			for i := range int64(24) {
				ok := after[i] == before[i]
				if unmap>>i&1 == 1 {
					ok = after[i] == ""
				} else if before[i] == "" && fill>>i&1 == 1 {
					ok = free[after[i]]
					delete(free, after[i])
				}
				if !ok {
					t.Fatalf("the extent %d went from %q to %q", i, before[i], after[i])
				}
			}
			if list, err := readMappings(group.sub("logical_volumes").sub("ours")); err != nil || list[len(list)-1].End != 24 || rest() != others {
				t.Fatalf("%v:\n%s", err, textOf(group))
			}
		}
	})
}

func TestRemapRefusals(t *testing.T) {
	one := Remapping{Unmap: inBytes(1)}
	for _, c := range []struct {
		from, to string
		change   Remapping
		reason   string
	}{
		{"bb-bb", "cc-cc", one, "not that of the mounted volume"},
		{"aa-aa", "cc-cc", one, "not that of the mounted volume"},
		{balloonTag, "x", one, "not that of the mounted volume"},
		{"8192", "0", one, "not that of the mounted volume"},
		{`"error"`, `"zero"`, one, "neither linear nor a hole"},
		{`1 stripes = ["pv0", 0]`, `2 stripes = ["pv0", 0, "pv1", 6]`, one, "neither linear nor a hole"},
		{"start_extent = 18", "start_extent = 19", one, "neither linear nor a hole"},
		{"segment_count = 3", "segment_count = 4", one, "lacks segments"},
		{`["READ"]`, `["LOCKED"]`, one, "pvmove"},
		{`["WRITE"]`, `["PVMOVE"]`, one, "pvmove"},
		{"flags = []", `flags = ["MISSING"]`, one, "missing"},
		{"", "", Remapping{Unmap: Ranges{{0, testExtent + 1}}}, "whole extents"},
		{"", "", Remapping{Map: inBytes(1 << 24)}, "whole extents"},
		{"", "", Remapping{Map: inBytes(1), Unmap: inBytes(1)}, "whole extents"},
		{"pe_count = 10", "pe_count = 5", Remapping{Map: inBytes(1<<24 - 1)}, "too few free extents"},
	} {
		group, _ := parseMetadata(strings.Replace(groupText, c.from, c.to, 1))
		before := textOf(group)
		if err := remapOurs(group, c.change); err == nil || !strings.Contains(err.Error(), c.reason) || textOf(group) != before {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// SegmentMap lets the external tests, which may import the agent, edit a volume's map as Remap does.
type SegmentMap struct{ list []mapping }

func NewSegmentMap(size int64) *SegmentMap {
	return &SegmentMap{[]mapping{{Range: Range{0, size / testExtent}}}}
}

// Remap takes extents from the first size bytes of one device.
func (s *SegmentMap) Remap(change Remapping, device string, size int64) (err error) {
	var used []Range
	for _, m := range s.list {
		if m.pv == device {
			used = append(used, Range{m.Start + m.shift, m.End + m.shift})
		}
	}
	var free []mapping
	for _, r := range (Ranges{{0, size / testExtent}}).Minus(RangesOf(used...)) {
		free = append(free, mapping{Range{0, r.Size()}, device, r.Start})
	}
	inExtents := func(r Range) Range { return Range{r.Start / testExtent, r.End / testExtent} }
	s.list, err = changeMappings(s.list, change.Unmap.each(inExtents), change.Map.each(inExtents), free)
	return err
}

func (s *SegmentMap) LV() (lv LV) {
	for _, m := range s.list {
		if m.pv == "" {
			lv.Holes = append(lv.Holes, Range{m.Start * testExtent, m.End * testExtent})
		} else {
			lv.Segments = append(lv.Segments, Segment{Start: m.Start * testExtent, Size: m.Size() * testExtent, Devices: []string{m.pv}})
			lv.Size += m.Size() * testExtent
		}
	}
	return lv
}

func (s *SegmentMap) Segments() int { return len(s.list) }

func (s *SegmentMap) MetadataSize() int {
	lv := &entry{}
	writeMappings(lv, s.list)
	return len(textOf(lv))
}
