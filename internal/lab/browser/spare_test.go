//go:build services

package browser_test

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func TestSpareSpaceShrinksAndLayoutsShow(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	r := start(t)
	volume := func(id string) []api.Volume {
		return []api.Volume{
			{ID: id + "a", Type: "gp3", GiB: 100, Ours: true, DeleteOnTermination: true},
			{ID: id + "b", Type: "gp3", GiB: 100, Ours: true, DeleteOnTermination: true},
		}
	}
	ordinary := &api.Spare{Bytes: 75 * api.GiB, Blocked: "it was not made to shrink", NeedsMove: true}
	report := api.Report{
		State: &api.NodeState{Status: api.Status{Mounts: []api.Mount{
			{Path: "/data", Filesystem: "btrfs", MaxBytes: api.TiB, Volumes: volume("vol-1"), Stripes: 2, Spare: &api.Spare{Bytes: 50 * api.GiB}},
			{
				Path: "/spill", Filesystem: "xfs", MaxBytes: api.TiB, Volumes: volume("vol-2"),
				Spare:         &api.Spare{Bytes: 100 * api.GiB, Blocked: "it has " + markup},
				InstanceStore: &api.InstanceStore{Use: api.StoreScratch, Disks: 2, Bytes: 300 * api.GiB},
			},
			{Path: "/logs", Filesystem: "ext4", MaxBytes: api.TiB, Volumes: volume("vol-3"), Spare: ordinary},
			{Path: "/a; b", Filesystem: "xfs", MaxBytes: api.TiB, Volumes: volume("vol-4"), Spare: ordinary},
		}}},
		Samples: []api.Sample{
			{Path: "/data", Age: 20, Size: 600 * api.GiB, Used: 100 * api.GiB}, {Path: "/data", Size: 200 * api.GiB, Used: 100 * api.GiB},
			{Path: "/spill", Size: 500 * api.GiB, Used: 10 * api.GiB},
			{Path: "/logs", Size: 200 * api.GiB, Used: 100 * api.GiB}, {Path: "/a; b", Size: 200 * api.GiB, Used: 100 * api.GiB},
		},
		Events: []api.Event{{
			ID: "e", Time: time.Now().Add(-10 * time.Second), Path: "/data", Kind: api.EventShrink, From: 600 * api.GiB, To: 200 * api.GiB,
			Cause: &api.Cause{Trigger: "low-use"}, Message: "shrank a lot",
		}},
	}
	node := r.reportOnce("roomy", report)
	r.LogIn(r.token("oncall", api.RoleAdmin))
	r.WaitText("300 GiB", "$24.00 a month", "$4.00", "$12.00", "with agentctl move", "400 GiB", "by 1 shrink", "0 growths added 0 B")
	r.fits("spare")
	r.Go("/nodes/" + node.ID)
	r.WaitText("$4.00 a month · can shrink", "agentctl shrink", "2 stripes", "Growths and shrinks", "600 GiB → 200 GiB", "low-use",
		"$8.00 a month · cannot shrink", "it has "+markup, "Instance store, 2 disks", "A stop and start",
		"$6.00 a month · needs a move", "agentctl move /logs --shrink", "agentctl move PATH --shrink", "agentctl init PATH --shrink")
	r.holds(`document.querySelector(".chart .legend .nabla").parentElement.textContent === "Shrink" && document.querySelector("td .falling")`)
	r.holds(`![...document.querySelectorAll("button")].some((b) => /shrink/i.test(b.textContent))`)
	r.fits("layouts")
}
