package trend_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"highwater/trend"
)

func gp3(gib int) float64 { return 0.08 * float64(gib) }

// volumesOf lays volumes of ours end to end, each less what LVM keeps of it.
func volumesOf(used, overhead int64, gibs ...int) trend.Volumes {
	s := trend.Volumes{Used: used, Monthly: gp3, Room: trend.Room{Max: 8 * tib, Slots: 27 - len(gibs), MinGiB: 1, MaxGiB: 16384}}
	for _, n := range gibs {
		size := int64(n)*gib - overhead
		s.Sets = append(s.Sets,
			trend.VolumeSet{GiB: n, Size: size, Monthly: gp3(n), Ours: true, Spans: []trend.Span{{Start: s.Size, Size: size}}})
		s.Size, s.Room.Size = s.Size+size, s.Room.Size+int64(n)*gib
	}
	return s
}

func drawVolumes(t *rapid.T) trend.Volumes {
	width := rapid.IntRange(1, 4).Draw(t, "stripes")
	gibs := rapid.SliceOfN(rapid.Map(rapid.IntRange(1, 200), func(n int) int { return n * width }), 1, 7).Draw(t, "volumes")
	s := volumesOf(0, int64(width)*4*mib, gibs...)
	s.Used = s.Size / 100 * rapid.Int64Range(0, 60).Draw(t, "% used")
	s.Balloon = rapid.Bool().Draw(t, "balloon")
	for i := range s.Sets {
		s.Sets[i].Ours = rapid.IntRange(0, 4).Draw(t, "foreign") < 4
	}
	s.Room.Stripes, s.Room.Slots = width, rapid.IntRange(0, 8).Draw(t, "slots")
	s.Room.MinGiB = rapid.SampledFrom([]int{1, 4, 125}).Draw(t, "smallest")
	s.Room.Max = s.Room.Size + rapid.SampledFrom([]int64{8 * tib, 50 * gib, 0}).Draw(t, "room")
	return s
}

// checkRelease holds a release to what the daemon relies on.
func checkRelease(t *rapid.T, s trend.Volumes, r trend.Release) {
	width := s.Room.Stripes
	staying, saves := s.Size, 0.0
	for n, i := range r.Leaving {
		if !s.Sets[i].Ours || n > 0 && i <= r.Leaving[n-1] {
			t.Fatalf("%+v takes a volume twice, or one that is not ours", r)
		}
		staying, saves = staying-s.Sets[i].Size, saves+s.Sets[i].Monthly
	}
	if r.NewGiB > 0 {
		bytes := int64(width*r.NewGiB) * gib
		if s.Room.Slots < width || r.NewGiB < s.Room.MinGiB || s.Room.Size+bytes > s.Room.Max {
			t.Fatalf("the replacement of %+v cannot be bought", r)
		}
		staying, saves = staying+bytes-int64(width)*4*mib, saves-float64(width)*gp3(r.NewGiB)
	}
	if r.Size != staying || r.Size >= s.Size || saves < 0.07 || r.Saves < saves-1e-6 || r.Saves > saves+1e-6 || r.Moved < 0 {
		t.Fatalf("%+v: %d bytes stay, and it saves $%.2f", r, staying, saves)
	}
	if filled := int64(width) * (int64(r.NewGiB)*gib - 4*mib); s.Balloon && r.Moved < filled {
		t.Fatalf("%+v does not fill its replacement", r)
	}
}

func TestToKeepsEveryLimitAndMissesNoRelease(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawVolumes(t)
		size := max(gib, s.Size/100*rapid.Int64Range(1, 110).Draw(t, "% of the size"))
		best := s.Size // by releases alone, found by trying them all
		for set := range 1 << len(s.Sets) {
			left := s.Size
			for i, h := range s.Sets {
				if set>>i&1 == 1 && h.Ours {
					left -= h.Size
				}
			}
			if left >= size {
				best = min(best, left)
			}
		}
		r, ok := s.To(size)
		if !ok {
			if best < s.Size {
				t.Fatalf("no plan, though releases reach %d GiB", best/gib)
			}
			return
		}
		if checkRelease(t, s, r); r.Size < size-gib/2 || r.Size > best+gib/2 {
			t.Fatalf("%+v for %d bytes, where releases reach %d", r, size, best)
		}
	})
}

func TestToPicks(t *testing.T) {
	for name, c := range map[string]struct {
		gibs, leaving []int
		to, newGiB    int
	}{
		"the last of equals, which pvmove need not copy": {[]int{100, 50, 50}, []int{2}, 150, 0},
		"the first size, despite LVM's share":            {[]int{100, 20, 30, 7}, []int{1, 2, 3}, 100, 0},
		"a near miss over a replacement":                 {[]int{105, 200}, []int{1}, 100, 0},
		"a replacement over a wide miss":                 {[]int{60, 300}, []int{0, 1}, 44, 44},
		"a replacement for the only volume":              {[]int{500}, []int{0}, 100, 100},
		"a replacement for the cheaper to move":          {[]int{100, 400}, []int{1}, 130, 30},
	} {
		r, ok := volumesOf(50*gib, 4*mib, c.gibs...).To(int64(c.to) * gib)
		if !ok || !slices.Equal(r.Leaving, c.leaving) || r.NewGiB != c.newGiB {
			t.Errorf("%s: got %+v, %v", name, r, ok)
		}
	}
}

func TestMovedCountsBothCopies(t *testing.T) {
	// btrfs copies the quarter of the data that lies past the new end, and pvmove all of the first volume.
	if r, _ := volumesOf(80*gib, 0, 100, 300).To(300 * gib); r.Moved != 120*gib {
		t.Errorf("got %+v", r)
	}
}

func TestABalloonMovesOnlyWhatStaysMapped(t *testing.T) {
	for name, c := range map[string]struct {
		gibs      []int
		to, moved int64
	}{
		"the share of the first volume":     {[]int{100, 300}, 300, 20},
		"the share of the last":             {[]int{300, 100}, 300, 20},
		"all of a replacement":              {[]int{400}, 120, 120},
		"more than a replacement has space": {[]int{100, 300}, 130, 60},
	} {
		s := volumesOf(80*gib, 0, c.gibs...)
		s.Balloon = true
		if r, _ := s.To(c.to * gib); r.Size != c.to*gib || r.Moved != c.moved*gib {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestInstanceStoreStays(t *testing.T) {
	s := volumesOf(gib, 4*mib, 280, 50)
	s.Sets[0].GiB, s.Sets[0].Monthly = 0, 0
	if r, ok := s.To(10 * gib); !ok || !slices.Equal(r.Leaving, []int{1}) || r.NewGiB != 0 {
		t.Errorf("got %+v, %v", r, ok)
	}
}

func TestNoTriggerFiresAtTheLeastSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, s := drawPolicy(t), drawSituation(t)
		least := p.Least(s)
		if s.Inodes > 0 {
			s.Inodes = least/16384 + 1
		}
		s.Size, s.Lead = least, s.Lead+trend.AbortDelay
		if v := p.Check(s); v.Trigger != "" || least < s.Used {
			t.Fatalf("%+v at %d bytes", v, least)
		}
	})
}

func TestASetGrowsInPlaceAsOne(t *testing.T) {
	r := trend.Room{
		Size: 400 * gib, Max: tib, Stripes: 4, Slots: 20, MinGiB: 1, MaxGiB: 1024,
		Strategy: trend.Auto, Ready: []trend.Volume{{GiB: 100, MaxGiB: 1024}},
	}
	if p, err := r.Exactly(41 * gib); err != nil || p != (trend.Purchase{Count: 4, GiB: 11, InPlace: true}) {
		t.Errorf("got %+v, %v", p, err)
	}
	if p, err := r.Plan(2 * tib); err != nil || r.Size+p.Bytes() != r.Max {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestAShrinkingMountKeepsNewSpaceOffABulkyVolume(t *testing.T) {
	r := trend.Room{
		Size: 100 * gib, Max: tib, MinGiB: 1, MaxGiB: 1024, Strategy: trend.Auto, Shrinks: true, Ready: []trend.Volume{{GiB: 100, MaxGiB: 1024}},
	}
	for slots, inPlace := range map[int]bool{26: false, 2: true} {
		r.Slots = slots
		if p, err := r.Plan(gib); err != nil || p.InPlace != inPlace {
			t.Errorf("with %d slots: got %+v, %v", slots, p, err)
		}
	}
}
