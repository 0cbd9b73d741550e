package lab

import (
	"context"
	"fmt"
	"strings"
)

// imitateAmazonLinux gives every volume a link that LVM prefers to the kernel's name, has LVM keep a devices file
// from its first volume group on, and takes btrfs-progs away.
func (n *Node) imitateAmazonLinux(ctx context.Context) error {
	// Amazon's rule asks the disk for its attachment name. QEMU's disks have none, so these go by the kernel's order.
	var rules strings.Builder
	for i := range 25 {
		fmt.Fprintf(&rules, "KERNEL==\"vd%c|nvme%dn1\", SYMLINK+=\"xvdb%c\"\n", 'b'+i, i, 'a'+i)
	}
	_, err := n.Output(ctx, "sh", "-ec", `printf %s "$1" >/etc/udev/rules.d/70-ec2-nvme-devices.rules; udevadm control --reload
		echo 'devices { use_devicesfile = 1 }' >/etc/lvm/lvmlocal.conf
		mkdir /root/btrfs-progs; mv /usr/bin/btrfs* /usr/sbin/*btrfs* /root/btrfs-progs/; sync -f /`, "sh", rules.String())
	return err
}
