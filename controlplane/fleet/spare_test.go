package fleet

import (
	"errors"
	"math"
	"testing"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

func withMount(r api.Report, change func(*api.Mount)) api.Report {
	change(&r.State.Mounts[0])
	return r
}

func TestSpareSpaceIsSummedAtTheServersPrices(t *testing.T) {
	r := newRig(t, "prices: {gp3: {per_gib: 0.1}}")
	spare := func(gib api.Size, blocked string) api.Report {
		return withMount(disk("etl", 100, 10, 0), func(m *api.Mount) {
			m.Spare, m.Volumes[0].Ours = &api.Spare{Bytes: gib * api.GiB, MonthlyCost: 1e9, Blocked: blocked}, true
			m.Spare.NeedsMove = blocked == "it was not made to shrink"
			m.Volumes = append(m.Volumes, api.Volume{ID: "foreign", Type: "io2", GiB: 100, IOPS: 4000})
		})
	}
	r.send("btrfs", spare(30, ""))
	r.send("xfs", spare(50, "it was not made to shrink"))
	r.send("boastful", spare(5000, "it has a cache"))
	r.send("older", disk("etl", 100, 10, 0))
	ended := spare(70, "")
	ended.Ending = true
	r.send("ended", ended)
	const perGiB = (0.1 + 0.125) / 2 // the foreign volume's space counts, and not its IOPS
	o := r.pending().Totals("")
	if o.Spare != 280*api.GiB || math.Abs(o.SpareMonthlyCost-280*perGiB) > 1e-6 || math.Abs(o.ShrinkableMonthlyCost-30*perGiB) > 1e-6 {
		t.Errorf("got %+v", o)
	}
	if math.Abs(o.MovableMonthlyCost-50*perGiB) > 1e-6 {
		t.Errorf("a move would save $%.2f", o.MovableMonthlyCost)
	}
	r.lists(Query{Sort: "spare"}, "boastful", "xfs", "btrfs", "older")
	if s := must(r.Node(t.Context(), r.nodes["xfs"].ID)).Mounts[0].Spare; math.Abs(s.MonthlyCost-50*perGiB) > 1e-6 || s.Blocked == "" {
		t.Errorf("got %+v", s)
	}
}

func TestAShrinkLowersTheCostButNeitherTheGrowthNorAFixedDisk(t *testing.T) {
	r := newRig(t, "")
	r.send("a", disk("etl", 500, 400, 0))
	r.up(20)
	after := disk("etl", 100, 50, 0)
	after.Events = []api.Event{
		{ID: "up", Time: r.now(), Kind: api.EventGrow, From: 200 * api.GiB, To: 500 * api.GiB},
		{ID: "called off", Time: r.now(), Kind: api.EventShrink, From: 500 * api.GiB, To: 500 * api.GiB},
		{ID: "down", Time: r.now(), Kind: api.EventShrink, From: 500 * api.GiB, To: 100 * api.GiB},
	}
	r.send("a", after)
	r.send("a", after)
	r.costs("etl", 8, 35.6) // 445 GiB, of which 400 are 90%
	o := must(r.Overview(t.Context(), "etl", r.now().Add(-time.Hour), r.now().Add(time.Minute)))
	if o.Growths != 1 || o.Grown != 300*api.GiB || o.Shrinks != 1 || o.Shrunk != 400*api.GiB || o.Size != 100*api.GiB {
		t.Errorf("got %+v", o)
	}
	if _, err := r.Order(t.Context(), r.nodes["a"].ID,
		api.CommandRequest{Verb: api.Shrink, Path: "/data", To: "60G"}, "admin"); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("an order to shrink gave %v", err)
	}
}

// local is a report of /data on instance store, and on EBS for the rest of its size.
func local(cluster, use string, localGiB, ebsGiB int) api.Report {
	size := ebsGiB
	if use == api.StoreScratch {
		size += localGiB
	}
	return withMount(disk(cluster, size, 0.9*float64(size)-0.001, 0), func(m *api.Mount) {
		m.InstanceStore = &api.InstanceStore{Use: use, Disks: 1, Bytes: api.Size(localGiB) * api.GiB}
		if m.Volumes[0].GiB = ebsGiB; ebsGiB == 0 {
			m.Volumes = []api.Volume{}
		}
	})
}

func TestInstanceStoreCostsNothingOnEitherSide(t *testing.T) {
	r := newRig(t, "")
	r.send("spilt", local("etl", api.StoreScratch, 300, 100))
	r.send("fits", local("etl", api.StoreScratch, 300, 0))
	r.send("small", local("mixed", api.StoreScratch, 75, 0))
	r.send("large", local("mixed", api.StoreScratch, 900, 0))
	r.send("cached", local("hdfs", api.StoreCache, 300, 100))
	r.costs("etl", 8, 16)
	r.costs("mixed", 0, 0)
	r.costs("hdfs", 8, 8)
}

func TestInstanceStoreIsAPartOfTheFixedDiskSize(t *testing.T) {
	r := newRig(t, "fixed_disk_size: 500GiB")
	r.send("small", local("etl", api.StoreScratch, 300, 0))
	r.send("large", local("etl", api.StoreScratch, 900, 0))
	r.costs("etl", 0, 16)
}

func TestAMountOnInstanceStoreAloneDoesNotHoldItsGroup(t *testing.T) {
	r := newRig(t, "")
	r.send("a", local("trino", api.StoreScratch, 300, 0))
	if node, kept := r.pending().Find("i-a", nil); node == nil || kept != "" {
		t.Errorf("got %+v and %q", node, kept)
	}
}
