package trend_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"highwater/trend"
)

func drawPolicy(t *rapid.T) trend.Policy {
	return trend.Policy{
		Fixed: rapid.Bool().Draw(t, "fixed"), Trend: rapid.Bool().Draw(t, "trend"),
		MaxUsed:       float64(rapid.IntRange(10, 99).Draw(t, "max used")) / 100,
		MaxInodesUsed: float64(rapid.IntRange(70, 99).Draw(t, "max inodes used")) / 100,
		MinFree:       rapid.Int64Range(0, 200).Draw(t, "min free") * gib,
	}
}

func drawSituation(t *rapid.T) trend.Situation {
	size := rapid.Int64Range(1, 65536).Draw(t, "size") * gib
	inodes := rapid.SampledFrom([]int64{0, size / 16384}).Draw(t, "inodes")
	return trend.Situation{
		Size: size, Used: size - size*rapid.Int64Range(0, 100).Draw(t, "% free")/100,
		Inodes: inodes, InodesUsed: inodes - inodes*rapid.Int64Range(0, 100).Draw(t, "% inodes free")/100,
		Rate:      float64(rapid.IntRange(0, 4000).Draw(t, "rate")) * mib,
		InodeRate: float64(rapid.IntRange(0, 500).Draw(t, "inode rate")),
		Burst:     float64(rapid.IntRange(0, 4000).Draw(t, "burst")) * mib,
		Lead:      time.Duration(rapid.IntRange(1, 40).Draw(t, "lead")) * time.Second,
	}
}

func TestEachTriggerAlone(t *testing.T) {
	for name, c := range map[string]struct {
		trend.Situation
		withFixed, withTrend trend.Trigger
	}{
		"empty":                  {trend.Situation{Size: tib}, "", ""},
		"under 90%":              {trend.Situation{Size: 1000 * gib, Used: 890 * gib}, "", ""},
		"at 90%":                 {trend.Situation{Size: 1000 * gib, Used: 900 * gib}, trend.Fixed, ""},
		"11 GiB free":            {trend.Situation{Size: 50 * gib, Used: 39 * gib}, "", ""},
		"9 GiB free":             {trend.Situation{Size: 50 * gib, Used: 41 * gib}, trend.Fixed, ""},
		"small, under half":      {trend.Situation{Size: 8 * gib, Used: 3 * gib}, "", ""},
		"small, over half":       {trend.Situation{Size: 8 * gib, Used: 5 * gib}, trend.Fixed, ""},
		"a burst from the limit": {trend.Situation{Size: 1000 * gib, Used: 899 * gib, Burst: 125 * mib}, trend.Fixed, ""},
		"small and fast disk":    {trend.Situation{Size: 8 * gib, Used: gib, Burst: 4 * gib}, "", ""},
		"limit in 20 s":          {trend.Situation{Size: 1000 * gib, Used: 880 * gib, Rate: gib}, "", trend.Trend},
		"limit in an hour":       {trend.Situation{Size: 1000 * gib, Used: 880 * gib, Rate: 5 * mib}, "", ""},
		"inodes nearly gone":     {trend.Situation{Size: tib, Inodes: 1000, InodesUsed: 950}, trend.Inodes, ""},
		"metadata nearly gone":   {trend.Situation{Size: tib, MetadataUsed: 5 << 30, MetadataFree: 100 << 20}, trend.Metadata, ""},
		"metadata going fast": {
			trend.Situation{Size: tib, MetadataUsed: 5 << 30, MetadataFree: 1 << 30, MetadataRate: 20 << 20}, "", trend.Metadata,
		},
		"metadata has room":     {trend.Situation{Size: tib, MetadataUsed: 5 << 30, MetadataFree: 1 << 30}, "", ""},
		"inodes going fast":     {trend.Situation{Size: tib, Inodes: 1000, InodesUsed: 500, InodeRate: 20}, "", trend.Inodes},
		"growth adds no inodes": {trend.Situation{Size: tib, InodesUsed: 950, InodeRate: 20}, "", ""},
	} {
		c.Lead = 30 * time.Second
		fixed, trending := trend.Default(), trend.Default()
		fixed.Trend, trending.Fixed = false, false
		if f, r := fixed.Check(c.Situation).Trigger, trending.Check(c.Situation).Trigger; f != c.withFixed || r != c.withTrend {
			t.Errorf("%s: got %q and %q, want %q and %q", name, f, r, c.withFixed, c.withTrend)
		}
	}
}

func TestATriggerThatIsOffNeverFires(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPolicy(t)
		v := p.Check(drawSituation(t))
		if !p.Fixed && v.Trigger == trend.Fixed || !p.Trend && v.Trigger == trend.Trend || !p.Fixed && !p.Trend && v.Trigger != "" {
			t.Fatalf("%s fired", v.Trigger)
		}
		if (v.Trigger != "") != (v.Need > 0) {
			t.Fatalf("trigger and need disagree: %+v", v)
		}
	})
}

func TestAnUnknownSizeNeverGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSituation(t)
		s.Size = rapid.Int64Max(0).Draw(t, "unknown")
		if v := drawPolicy(t).Check(s); v.Trigger != "" || v.Need != 0 {
			t.Fatalf("got %+v", v)
		}
	})
}

func TestMoreUseOrSpeedNeverEndsATrigger(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, s := drawPolicy(t), drawSituation(t)
		before := p.Check(s)
		s.Used, s.Rate = rapid.Int64Range(s.Used, s.Size).Draw(t, "used"), s.Rate*rapid.Float64Range(1, 10).Draw(t, "faster")
		if before.Trigger != "" && p.Check(s).Trigger == "" {
			t.Fatalf("%s stopped firing", before.Trigger)
		}
	})
}

// A trigger that survives its own growth buys a second volume, and so wastes a slot.
func TestAGrowthOfNeedEndsTheTrigger(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, s := drawPolicy(t), drawSituation(t)
		v := p.Check(s)
		s.Inodes = int64(float64(s.Inodes) * float64(s.Size+v.Need) / float64(s.Size))
		s.Size += v.Need
		if after := p.Check(s); after.Trigger != "" {
			t.Fatalf("after %+v comes %+v", v, after)
		}
	})
}

func TestPreallocationBuysNoMoreThanTheInstanceCouldWrite(t *testing.T) {
	s := trend.Situation{Size: 60 * gib, Used: 53 * gib, Rate: 600 * mib, Bandwidth: 600 * mib, Lead: 30 * time.Second}
	writing := trend.Default().Check(s)
	s.Rate = 11 * gib
	if got := trend.Default().Check(s); got != writing || got.Need > 73*gib { // 135 s of writing, less the 7 GiB that are free
		t.Errorf("got %+v, want %+v", got, writing)
	}
}
