package lvm

import (
	"fmt"
	"strings"
)

// ReadPlain describes a mount that is not on LVM as a group with no name: one physical volume, and one logical volume that
// covers it. So what asks which disks a mount lies on, and how far it can grow, need not know its layout. It runs no command.
func (n *Node) ReadPlain(m Mount) (Group, error) {
	g, name := Group{Extent: partitionGrain}, kernelName(m.Plain)
	disk := wholeDisk(name)
	if m.Plain == "" {
		g.Locked = &Refusal{m.Path + " does not lie on one disk of this node", "copy the data to a mount made with agentctl init"}
		g.LVs = []LV{{Stripes: 1}}
		return g, nil
	} else if name == "" {
		return g, fmt.Errorf("%s, the device of %s, is gone", m.Plain, m.Path)
	}
	pv := PV{Device: m.Plain, Disk: diskOf(disk), Size: sizeOf(name), Used: sizeOf(name)}
	var err error
	switch layer := layerOf(disk); {
	case layer != "":
		g.Locked = &Refusal{m.Path + " lies on " + layer, "grow it by hand, or copy the data to a mount made with agentctl init"}
	case pv.Disk.InstanceStore:
		g.Locked = &Refusal{m.Path + " lies on instance store, which has a fixed size", "use agentctl init --instance-store scratch"}
	case strings.HasPrefix(disk, "loop"):
		g.Locked = &Refusal{m.Path + " lies in a file", "grow it by hand"}
	case strings.Contains(m.Path, "/kubernetes.io"):
		g.Locked = &Refusal{m.Path + " is a volume of Kubernetes, whose driver must resize it", "raise the size of its claim"}
	case m.OnRoot:
		g.Locked = &Refusal{m.Path + " is a part of the root filesystem", "mount its own disk there, or use agentctl adopt /"}
	default:
		if pv.Partition, err = describePartition(name); pv.Partition != nil {
			g.Locked, pv.Unclaimed = pv.Partition.Fixed, pv.Partition.Room-pv.Size
		}
	}
	g.PVs = []PV{pv}
	g.LVs = []LV{{Size: pv.Size, Stripes: 1, Segments: []Segment{{Size: pv.Size, Devices: []string{pv.Device}}}}}
	return g, err
}

// IsPlain says whether the group stands for a mount that is not on LVM.
func (g Group) IsPlain() bool { return g.Name == "" && len(g.LVs) > 0 }
