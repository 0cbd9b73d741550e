//go:build bench

package bench

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

// These measure in simulated time, which testing/synctest offers to tests only. They log their figures, and fail
// only if the result is wrong.

const data = "/data"

func fleet(t *testing.T, size int, yaml string) (*fakeaws.Cloud, []*sim.Node) {
	s, err := settings.Parse([]byte("mounts: [/data]\n" + yaml))
	if err != nil {
		t.Fatal(err)
	}
	cloud := fakeaws.New(fakeaws.Options{Throttle: true})
	var nodes []*sim.Node
	t.Cleanup(func() {
		for _, n := range nodes {
			n.Close()
		}
		cloud.Close()
	})
	for range size {
		n := sim.Launch(cloud, fakeaws.InstanceSpec{}, s)
		if err := n.HandMake(data, 1, fakeaws.VolumeSpec{SizeGiB: 100, DeleteOnTermination: true}, 1); err != nil {
			t.Fatal(err)
		}
		n.Start()
		nodes = append(nodes, n)
		time.Sleep(500 * time.Millisecond)
	}
	time.Sleep(2 * time.Minute) // the buckets fill again
	return cloud, nodes
}

func fill(n *sim.Node, percent int64) {
	used, size, _ := n.Sizes(data)
	n.Write(data, size*percent/100-used)
}

func TestFleetGrowsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1000
		// AttachVolume's bucket is the narrowest: 50 at once, then 5 a second.
		const allowed = (size - 50) / 5 * time.Second
		cloud, nodes := fleet(t, size, "defaults: {strategy: attach}")
		calls, start := total(cloud.Calls()), time.Now()
		for _, n := range nodes {
			fill(n, 91)
		}
		await := func(pending func() bool) time.Duration {
			for pending() {
				if time.Sleep(time.Second); time.Since(start) > time.Hour {
					t.Fatal("it does not end")
				}
			}
			return time.Since(start)
		}
		grown := await(func() bool {
			return slices.ContainsFunc(nodes, func(n *sim.Node) bool { used, size, _ := n.Sizes(data); return used*10 > size*9 })
		})
		flagged := await(func() bool {
			return slices.ContainsFunc(cloud.Volumes(), func(v fakeaws.Volume) bool { return !v.DeleteOnTermination })
		})
		if cloud.Created() != size {
			t.Errorf("%d volumes for %d growths", cloud.Created(), size)
		}
		t.Logf("the buckets allow %s; all grown in %s (%.2f ×), all flagged in %s (%.2f ×); "+
			"%d volumes; %.1f calls a node, throttled ones included",
			allowed, grown, grown.Seconds()/allowed.Seconds(), flagged,
			flagged.Seconds()/allowed.Seconds(), cloud.Created(), float64(total(cloud.Calls())-calls)/size)
	})
}

func TestCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, nodes := fleet(t, 1, "defaults: {max_size: 130GiB}")
		during := func(what string, d time.Duration) {
			calls, commands, metadata := total(cloud.Calls()), nodes[0].Commands(), nodes[0].Instance.MetadataCalls()
			time.Sleep(d)
			t.Logf("%s: %d EC2 calls, %d metadata calls, %d commands",
				what, total(cloud.Calls())-calls, nodes[0].Instance.MetadataCalls()-metadata, nodes[0].Commands()-commands)
		}
		during("an idle day", 24*time.Hour)
		fill(nodes[0], 91)
		during("a growth by attaching", 10*time.Minute)
		fill(nodes[0], 91)
		during("a growth in place", 10*time.Minute)
		for range 5 {
			fill(nodes[0], 100)
			time.Sleep(10 * time.Minute)
		}
		if c := nodes[0].Agent().Status().Mounts[0].Conditions; len(c) != 1 || c[0].Name != "at-maximum" {
			t.Fatalf("%+v", c)
		}
		during("a day at the maximum", 24*time.Hour)
	})
}

func TestIdleMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud, nodes := fleet(t, 1, "")
		calls := total(cloud.Calls())
		for day := 1; day <= 30; day++ {
			for hour := range 24 {
				nodes[0].Write(data, int64(1-2*(hour%2))*api.GiB)
				time.Sleep(time.Hour)
			}
			if day == 1 || day == 30 {
				var m runtime.MemStats
				runtime.GC()
				runtime.GC()
				runtime.ReadMemStats(&m)
				t.Logf("day %d: %d KiB of live heap, %d goroutines, %d calls", day, m.HeapAlloc>>10, runtime.NumGoroutine(), total(cloud.Calls())-calls)
			}
		}
		if u := nodes[0].Agent().Status().Mounts[0].Usage; u == nil {
			t.Error("sampling has stopped")
		}
	})
}
