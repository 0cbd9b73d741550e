//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

func TestSelfTest(t *testing.T) {
	n := start(t, labtest.Settings("defaults: {keep: true, strategy: attach, stripes: 4, instance_store: cache, volume: {type: st1}}"))
	n.Sh(`agentctl init /data --size 1GiB --stripes 1 --instance-store none --set volume.type=gp3; echo mine >/data/file`)
	onlyDataIsLeft := func(n node) {
		n.t.Helper()
		n.Sh(`grep -q mine /data/file; test -z "$(ls /mnt)"; ! grep selftest /etc/fstab /proc/mounts`)
		if v := n.Cloud.Volumes(); n.provisionedGiB() != 1 {
			n.t.Errorf("left: %+v", v)
		}
	}
	n.part("it passes", func(n node) {
		out := n.ctl("selftest")
		n.t.Log(out)
		if first, _, _ := strings.Cut(out, "\n"); !strings.Contains(first, "$0.0007 an hour") ||
			strings.Count(out, "passed") != 6 || n.Cloud.Created() != 3 {
			n.t.Errorf("%d volumes were made", n.Cloud.Created())
		}
		onlyDataIsLeft(n)
	})
	n.part("Ctrl-C during the purchase", func(n node) {
		if out, exit := n.Try("sh", "-c",
			`agentctl selftest >/tmp/out 2>&1 & until grep -q == /tmp/out; do sleep 0.1; `+
				`done; kill -INT $!; wait $!; s=$?; cat /tmp/out; exit $s`); exit != 1 ||
			!strings.Contains(out, "interrupted") || !strings.Contains(out, "Nothing is left") || n.Cloud.Created() != 4 {
			n.t.Errorf("exit %d: %s", exit, out)
		}
		onlyDataIsLeft(n)
	})
	n.part("a missing permission", func(n node) {
		n.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "AttachVolume"})
		n.refused("AttachVolume", "selftest")
		onlyDataIsLeft(n)
	})
}
