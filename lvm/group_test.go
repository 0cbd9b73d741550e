package lvm

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestUsableIsTheMostThatEqualStripesCanTake(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var g Group
		var sum int64
		for _, free := range rapid.SliceOfN(rapid.Int64Range(0, 20), 0, 6).Draw(t, "free") {
			g.PVs, sum = append(g.PVs, PV{Free: free}), sum+free
		}
		stripes := rapid.IntRange(2, 4).Draw(t, "stripes")
		fits := func(each int64) bool {
			n := 0
			for _, pv := range g.PVs {
				if pv.Free >= each {
					n++
				}
			}
			return n >= stripes
		}
		if each := g.Usable(stripes) / int64(stripes); each > 0 && !fits(each) || fits(each+1) || g.Usable(1) != sum {
			t.Fatalf("got %d striped and %d linear", g.Usable(stripes), g.Usable(1))
		}
	})
}

func TestWithPredictsWhatLVMReports(t *testing.T) {
	g, err := parseReport(plainReport)
	if err != nil {
		t.Fatal(err)
	}
	g.Stamp = 1
	disks := []Disk{{Path: "/dev/vdc", Size: 2 << 30}, {Path: "/dev/vdd", Size: 1 << 30}}
	g.PVs[1].Disk, g.PVs[1].Unclaimed, g.PVs[1].firstExtent = disks[0], 1<<30, 0
	want := []PV{
		g.PVs[0],
		{Device: "/dev/vdc", Disk: disks[0], Size: 2044 << 20, Used: 1012 << 20, Free: 1032 << 20},
		{Device: "/dev/vdd", Disk: disks[1], Size: 1020 << 20, Free: 1020 << 20},
	}
	for _, got := range []Group{g.Claiming(g.PVs[1:]).With(disks), g.With(disks).Claiming(g.PVs[1:]).With(disks).Claiming(g.PVs[1:])} {
		if !reflect.DeepEqual(got.PVs, want) || got.Stamp != 0 {
			t.Errorf("got %+v", got)
		}
	}
	if g.Usable(1) != 8<<20 {
		t.Errorf("the original changed to %+v", g)
	}
}

func TestMapperNames(t *testing.T) {
	if got := DevicePath("my-vg", "my-lv"); got != "/dev/mapper/my--vg-my--lv" {
		t.Errorf("got %s", got)
	}
	names := rapid.StringMatching(`[a_.+0][-a]{0,6}`)
	rapid.Check(t, func(t *rapid.T) {
		vg, lv := names.Draw(t, "vg"), names.Draw(t, "lv")
		if gotVG, gotLV := splitMapperName(strings.TrimPrefix(DevicePath(vg, lv), "/dev/mapper/")); gotVG != vg || gotLV != lv {
			t.Fatalf("got %s and %s", gotVG, gotLV)
		}
	})
}
