//go:build guest

package scenarios

import (
	"slices"
	"strings"
	"testing"
)

func TestLayouts(t *testing.T) {
	n := start(t)
	var devices []string
	for range 4 {
		_, device := n.AddDisk(20)
		devices = append(devices, device)
	}
	n.Sh(`vgcreate stripes "$1" "$2"; vgcreate shared "$3" "$4"`, devices...)
	build := func(n node, lv, create string) string {
		path := "/" + strings.ReplaceAll(lv, "/", "-")
		n.Sh(create+`; mkfs.ext4 -q -E nodiscard "/dev/$1"; mkdir "$2"; mount "/dev/$1" "$2"`, lv, path)
		return path
	}
	n.part("a striped LV gets a full set", func(n node) {
		path := build(n, "stripes/lv", `lvcreate -y -n lv -i 2 -l 100%FREE stripes`)
		n.ctl("adopt", path)
		n.fillTo(path, 85)
		if e := n.awaitGrowth(path, 1); len(e.Volumes) != 2 ||
			!slices.Equal(strings.Fields(n.Run("lvs", "--noheadings", "--segments", "-o", "stripes", "stripes")), []string{"2", "2"}) {
			n.t.Errorf("%+v", e)
		}
	})
	n.part("thin, RAID and snapshots are refused before buying", func(n node) {
		n.refused("thin", "adopt", build(n, "shared/thin", `lvcreate -y -T shared/pool -L 64M -V 1G -n thin`))
		n.refused("raid1", "adopt", build(n, "shared/mirror", `lvcreate -y --type raid1 --nosync -L 64M -n mirror shared`))
		path := build(n, "shared/plain", `lvcreate -y -L 10G -n plain shared`)
		n.ctl("adopt", path)
		n.Run("lvcreate", "-s", "-L", "64M", "-n", "snap", "shared/plain")
		n.refused("snapshot", "expand", path, "--by", "50GiB")
		n.refused("snapshot", "doctor")
		n.Run("lvremove", "-y", "shared/snap")
		n.noLeak(2)
	})
	n.part("other LVs keep their size, and spare extents are left", func(n node) {
		others := func() string { return n.Run("lvs", "-o", "lv_name,lv_size", "-S", "lv_name!=plain", "shared") }
		before := others()
		n.fillTo("/shared-plain", 60)
		if e := n.awaitGrowth("/shared-plain", 1); len(e.Volumes) != 0 || e.To > 30*gib {
			n.t.Errorf("%+v", e)
		}
		n.ctl("expand", "/shared-plain", "--to", "50GiB")
		if n.noLeak(3); others() != before {
			n.t.Errorf("from %s to %s", before, others())
		}
	})
}
