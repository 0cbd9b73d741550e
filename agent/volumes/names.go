package volumes

import (
	"cmp"
	"slices"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/lvm"
)

// claimName avoids the names of devices that the kernel has, so that on Xen a device of that name is a new one.
func (s shared) claimName(n *state.Node, disks []lvm.Disk) (string, error) {
	var taken []string
	for _, d := range disks {
		taken = append(taken, d.Path)
	}
	for _, v := range s.instance.Described() {
		taken = append(taken, v.Device)
	}
	for _, m := range n.Mounts {
		for _, p := range m.Purchases {
			taken = append(taken, p.Name)
		}
	}
	name, err := ebs.FreeName(taken, n.LastName)
	if err == nil {
		n.LastName = name
	}
	return name, err
}

// rename moves a volume on from a name that something unseen holds, such as a mapping in the AMI.
func (s shared) rename(id string) (name string, err error) {
	disks, err := s.instance.disks.Disks()
	if err != nil {
		return "", err
	}
	var refusal error
	err = s.Node.Record.Update(func(n *state.Node) {
		name, refusal = s.claimName(n, disks)
		if m := n.Mounts[s.Path]; m != nil && refusal == nil {
			if i := slices.IndexFunc(m.Purchases, func(p state.Purchase) bool { return p.ID == id }); i >= 0 {
				m.Purchases[i].Name = name
			}
		}
	})
	return name, cmp.Or(err, refusal)
}
