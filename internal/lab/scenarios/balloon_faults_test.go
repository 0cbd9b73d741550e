//go:build guest

package scenarios

import (
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/labtest"
)

// balloonRounds runs a round for each moment, on an XFS and then on an ext4 of 1 GiB.
func (n node) balloonRounds(moments []string, round func(n node, path, moment string)) {
	n.installShims()
	for fs := range checkers() {
		n.ctl("init", "/"+fs, "--size", "1GiB", "--fs", fs, "--shrink")
		w := n.Write(labtest.Load{Dir: "/" + fs, Total: 4 * mib, FileSize: mib})
		w.Finish()
		for _, moment := range moments {
			n.part(fs+" "+moment, func(n node) {
				round(n, "/"+fs, moment)
				n.awaitCalm()
			})
		}
		n.Eventually("the volumes are deleted", func() bool { return n.provisionedGiB() == 1 })
		w.Verify()
		n.noLeak(1)
		n.brim("/" + fs)
		n.checkClean("/" + fs)
		n.ctl("destroy", "/"+fs, "--yes")
	}
}

// spread leaves a mount of 1 GiB with 3, and with new data on the volume that it has gained.
func (n node) spread(path string, expand func(args ...string)) *labtest.Writer {
	n.t.Helper()
	grown := len(n.events(path, api.EventGrow))
	expand("expand", path, "--to", "3GiB")
	n.awaitGrowth(path, grown+1)
	n.awaitCalm()
	n.Run("rm", "-rf", path+"/round")
	return n.scatter(path+"/round", 1500, 2*mib)
}

// disturbed grows a mount and shrinks it again. disturb runs the growth if the moment begins with "grow:", and else the shrink.
func (n node) disturbed(path, moment string, disturb func(moment string, args ...string)) {
	n.t.Helper()
	grow, shrink := func(args ...string) { n.ctl(args...) }, func(args ...string) { disturb(moment, args...) }
	if moment, growing := strings.CutPrefix(moment, "grow:"); growing {
		grow, shrink = func(args ...string) { disturb(moment, args...) }, grow
	}
	w, shrunk := n.spread(path, grow), len(n.events(path, api.EventShrink))
	shrink("shrink", path, "--to", "1GiB")
	n.awaitEvent(path, api.EventShrink, shrunk+1)
	w.Verify()
}

// The balloon is whole and sealed before vgcfgbackup, and unmapped in LVM but not in the kernel after vgcfgrestore.
func TestKillWithABalloon(t *testing.T) {
	start(t, byHand()).balloonRounds(moments(
		"vgcfgrestore-during", "pvchange-after", "vgcfgbackup-before", "grow:vgcfgrestore-after", "vgcfgrestore-after", "lvchange-after",
		"pvmove-during", "vgreduce-after", "grow:lvchange-after",
	), func(n node, path, moment string) {
		n.disturbed(path, moment, func(moment string, args ...string) {
			killed := n.killAt(moment)
			n.background(args...)
			killed()
		})
	})
}

func TestPowerCutWithABalloon(t *testing.T) {
	start(t, byHand()).balloonRounds(moments(
		"vgcfgrestore-after", "pvchange-after", "vgcfgbackup-before", "grow:vgcfgrestore-after", "vgcfgrestore-during", "mid-move",
		"vgreduce-during", "grow:lvchange-after",
	), func(n node, path, moment string) {
		n.disturbed(path, moment, func(moment string, args ...string) {
			if moment != "mid-move" {
				n.cutPowerAt(moment, args...)
				return
			}
			n.Throttle(2 * mib)
			n.background(args...)
			n.Sh(`until dmsetup table | grep -q mirror; do sleep 0.2; done; sleep 2`)
			n.PowerOff()
			n.Throttle(0)
			n.PowerCut()
		})
	})
}

// A burst of more than the shrunk mount could hold comes as each step begins. The steps wait, so that it meets them.
func TestBurstWithABalloon(t *testing.T) {
	for fs := range checkers() {
		t.Run(fs, func(t *testing.T) {
			n := start(t, smallSteps())
			n.installShims()
			n.ctl("init", "/data", "--size", "20GiB", "--fs", fs, "--shrink")
			for _, moment := range moments("vgcfgrestore-after", "pvchange-after", "vgcfgbackup-before", "pvmove-before", "vgreduce-after") {
				n.part(moment, func(n node) {
					n.ctl("expand", "/data", "--to", "80GiB")
					n.trap(moment, "sleep 3")
					n.background("shrink", "/data", "--to", "20GiB")
					n.awaitTrap()
					w := n.Write(labtest.Load{Dir: "/data", Rate: gib, FileSize: 256 * mib, Total: 24 * gib, Pad: true})
					n.t.Logf("the longest write took %s", w.Finish().Longest.Round(time.Millisecond))
					n.awaitCalm()
					n.Sh(`rm -r /data/*; sync; systemctl restart highwater-agent`) // which forgets the burst
					n.awaitCalm()
				})
			}
			n.noLeak(len(n.Cloud.Volumes()))
			n.checkClean("/data")
		})
	}
}

// With the agent away, the filesystem meets a hole and stops. Its log can then be replayed only once that is mapped.
func TestFilesystemThatHasMetAHoleComesBack(t *testing.T) {
	for fs := range checkers() {
		t.Run(fs, func(t *testing.T) {
			n := start(t, byHand())
			w := n.shrunk("/data", fs)
			n.Run("systemctl", "stop", "highwater-agent")
			n.loseBalloon()
			n.Sh(`fallocate -l 7G /data/big; for i in $(seq 20); do dd if=/dev/zero of=/data/new$i bs=1M count=1 conv=fsync || :; done
				xfs_io -x -c shutdown /data; systemctl start highwater-agent`)
			n.Eventually("all is mapped", func() bool { _, exit := n.Try("agentctl", "unshrink", "/data"); return exit == 0 })
			if _, holes := n.segments("/data"); holes > 0 {
				t.Errorf("%d holes are left", holes)
			}
			n.Sh(`agentctl pause; umount /data || umount /data; mount /data`)
			n.unmounted("/data", checkers()[fs]+` "$device"`)
			w.Verify()
			n.Eventually("df shows all of it", func() bool { return n.Size("/data") > 11*gib })
			n.noLeak(2)
		})
	}
}
