//go:build guest

package scenarios

import (
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestMovingOverFromEBSAutoscale(t *testing.T) {
	n := start(t)
	n.part("an installer's line", func(n node) {
		out, exit := n.Try("agentctl", "init", "-s", "3", "-f", "lvm.ext4", "-t", "gp2",
			"--volume-iops", "3000", "--max-total-created-size", "50", "-i", "-d", "/dev/xvdba")
		if exit != 0 || !strings.Contains(out, "--imdsv2: no equal") || !strings.Contains(out, "/dev/xvdba is not there") {
			n.t.Fatalf("exit %d: %s", exit, out)
		}
		n.Sh(`runuser -u nobody touch /scratch/job`)
		if m, v := n.mount("/scratch"), n.Cloud.Volumes(); m.Filesystem != "ext4" ||
			m.MaxBytes != 50*gib || len(v) != 1 || v[0].SizeGiB != 3 || v[0].Type != "gp2" {
			n.t.Errorf("%+v on %+v", m, v)
		}
	})
	n.part("its live lvm.ext4 mount", adoptFromAutoscale)
	n.part("its btrfs", func(n node) {
		_, first := n.AddDisk(1)
		_, second := n.AddDisk(1)
		n.Sh(`mkfs.btrfs -q -K -d single "$1"; mkdir /pool; mount "$1" /pool; btrfs device add -K "$2" /pool`, first, second)
		n.refused("btrfs on 2 devices", "adopt", "/pool")
	})
}

func adoptFromAutoscale(n node) {
	_, device := n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 2, DeleteOnTermination: true})
	n.WriteFile("/etc/ebs-autoscale.json", `{"mountpoint": "/work", "filesystem": "lvm.ext4", "limits": {"max_logical_volume_size": "40"}}`)
	n.WriteFile("/usr/local/bin/ebs-autoscale", "#!/bin/sh\nwhile sleep 2; do :; done\n")
	n.WriteFile("/etc/systemd/system/amazon-ebs-autoscale.service",
		"[Service]\nExecStart=/usr/local/bin/ebs-autoscale\n[Install]\nWantedBy=multi-user.target\n")
	n.Sh(
		`vgcreate autoscale_vg "$1"; lvcreate -y autoscale_vg -n autoscale_lv -l 100%VG
		mkfs.ext4 -q -E nodiscard /dev/mapper/autoscale_vg-autoscale_lv
		mkdir /work; mount /dev/mapper/autoscale_vg-autoscale_lv /work; echo results >/work/file; systemctl enable --now amazon-ebs-autoscale`,
		device)
	n.refused("still running", "adopt", "/work")
	n.Run("systemctl", "stop", "amazon-ebs-autoscale")
	n.refused("next boot", "adopt", "/work")

	n.Sh(`systemctl disable amazon-ebs-autoscale; agentctl adopt /work
		mkdir -p /etc/highwater; agentctl config import /etc/ebs-autoscale.json >"$1"; systemctl reload highwater-agent`, settingsFile)
	n.Eventually("the imported maximum holds", func() bool { return n.mount("/work").MaxBytes == 40*api.GiB })
	n.fillTo("/work", 92)
	if e := n.awaitGrowth("/work", 1); e.To <= e.From || n.Sh(`cat /work/file`) != "results\n" {
		n.t.Errorf("%+v", e)
	}
	n.noLeak(2)
}
