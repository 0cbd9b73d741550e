//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestCommands(t *testing.T) {
	n := start(t)
	n.part("init refuses before buying", func(n node) {
		n.Sh(`mkdir /full; touch /full/file`)
		n.refused("not empty", "init", "/full")
		n.refused("mounted", "init", "/run")
		n.refused("not supported", "init", "/data", "--fs", "zfs")
		n.refused("past the maximum", "init", "/data", "--size", "9TiB")
		n.refused("need iops", "init", "/data", "--set", "volume.type=io2")
		n.refused("does not lie on an EBS volume", "adopt", "/")
		n.refused("not a mount point", "adopt", "/full")
		if n.Cloud.Created() != 0 {
			n.t.Error("a refused command bought a volume")
		}
	})
	n.part("init twice", func(n node) {
		if out := n.ctl("init", "--size", "20G", "/data/"); !strings.Contains(out, "deleted with the instance") {
			n.t.Errorf("init does not say what becomes of the volumes:\n%s", out)
		}
		n.Sh(
			`echo hello >/data/file; agentctl init /data --size 20G; umount /data || umount /data; agentctl init /data; grep -q hello /data/file`)
		n.noLeak(1)
	})
	n.part("only root changes anything", func(n node) {
		n.Run("runuser", "-u", "nobody", "--", "agentctl", "history")
		if out, exit := n.Try("runuser", "-u", "nobody", "--", "agentctl", "pause"); exit == 0 || !strings.Contains(out, "only root") {
			n.t.Errorf("exit %d: %s", exit, out)
		}
	})
	n.part("expand", func(n node) {
		if out := n.ctl("expand", "/data", "--by", "10GiB", "--dry-run"); !strings.Contains(out, "10 GiB") || n.provisionedGiB() != 20 {
			n.t.Errorf("dry run: %s", out)
		}
		if out := n.ctl("expand", "/data", "--to", "30GiB"); !strings.Contains(out, "Growing the xfs filesystem") {
			n.t.Errorf("no steps: %s", out)
		}
		if out := n.ctl("expand", "/data", "--to", "30GiB"); !strings.Contains(out, "already") ||
			n.provisionedGiB() != 30 || n.Size("/data") < 29*gib {
			n.t.Errorf("%d GiB after: %s", n.provisionedGiB(), out)
		}
	})
	n.part("pause outlasts a restart", func(n node) {
		n.ctl("pause", "/data")
		n.fillTo("/data", 95)
		n.Sh(`systemctl restart highwater-agent; sleep 3`)
		if m := n.mount("/data"); !m.Paused || m.Activity != "" || n.provisionedGiB() != 30 {
			n.t.Fatalf("%+v", m)
		}
		n.ctl("resume")
		n.awaitGrowth("/data", 2)
	})
	n.part("a bad reload keeps the old settings", func(n node) {
		n.WriteFile(settingsFile, "defaults:\n  max_size: 1TiB\n")
		n.Run("systemctl", "reload", "highwater-agent")
		n.Eventually("the reload", func() bool { return n.mount("/data").MaxBytes == api.TiB })
		n.WriteFile(settingsFile, "defaults:\n  max_sise: 2TiB\n")
		if _, exit := n.Try("systemctl", "reload", "highwater-agent"); exit == 0 {
			n.t.Error("systemctl reload hides the error")
		}
		n.Run("systemctl", "kill", "--kill-whom=main", "-s", "HUP", "highwater-agent")
		n.Eventually("the condition", func() bool {
			out, exit := n.Try("agentctl", "status")
			return exit == 1 && strings.Contains(out, "line 2") && strings.Contains(out, `"max_size"`)
		})
		if got := n.mount("/data").MaxBytes; got != api.TiB {
			n.t.Errorf("the maximum is %s", got)
		}
		n.Sh(`rm "$1"; systemctl reload highwater-agent`, settingsFile)
	})
	n.part("destroy", testDestroy)
}

func testDestroy(n node) {
	n.awaitCalm()
	vg := n.mount("/data").VG
	n.refused("nothing was deleted", "destroy", "/data")

	n.Run("systemd-run", "--unit=user", "--service-type=exec", "--working-directory=/data", "sleep", "600")
	n.refused("busy", "destroy", "/data", "--yes")
	n.Run("systemctl", "stop", "user")

	// A container's copy of the mount is in no mount table of the host's.
	n.Sh(`systemd-run --unit=container --service-type=exec unshare -m --propagation private sleep 600; sleep 1`)
	n.refused("busy", "destroy", "/data", "--yes")
	n.Sh(`systemctl stop container; grep -q hello /data/file; grep -q /data /etc/fstab`)

	foreign, device := n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 1, DeleteOnTermination: true})
	n.Run("vgextend", vg, device)
	n.refused("foreign volume", "destroy", "/data", "--yes")
	n.Sh(`lvcreate -y -n other -l 1 "$1"`, vg)
	n.refused("logical volume other", "destroy", "/data", "--yes")
	n.Sh(`lvremove -y "$1/other"; vgreduce "$1" "$2"`, vg, device)

	n.Sh(`echo yes | agentctl destroy /data; test -z "$(vgs)"; ! grep /data /etc/fstab /proc/mounts`)
	if left := n.Cloud.Volumes(); len(left) != 1 || left[0].ID != foreign || left[0].Attachment != "attached" {
		n.t.Errorf("left: %+v", left)
	}
	n.Sh(`agentctl init /data --size 2GiB; sleep 1; mountpoint /data`)
}
