package lab

import (
	"context"
	"errors"
	"strings"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
)

// hypervisor turns one instance's attachments into the guest's disks,
// until Relaunch gives the guest to another instance.
type hypervisor struct {
	node     *Node
	instance *fakeaws.Instance
}

func (n *Node) launch() {
	h := &hypervisor{node: n}
	spec := fakeaws.InstanceSpec{Type: n.opts.Type, Slots: n.opts.Slots, Host: h}
	if n.opts.EBSRoot && n.Instance != nil {
		spec.RootGiB = n.Instance.Root().SizeGiB
	} else if n.opts.EBSRoot {
		spec.RootGiB = guest.RootVolumeGiB
	}
	h.instance = n.Cloud.Launch(spec)
	if n.Instance = h.instance; n.opts.EBSRoot {
		n.RootSerial = serial(h.instance.Root().ID)
	}
	n.current.Store(h)
}

// serial is a volume's ID as Nitro shows it.
func serial(volumeID string) string { return strings.Replace(volumeID, "-", "", 1) }

func (h *hypervisor) Plug(d fakeaws.Disk) error {
	if h.node.current.Load() != h {
		return nil
	}
	disk := guest.Disk{Serial: serial(d.VolumeID), Bytes: int64(d.SizeGiB) << 30, NVMe: h.node.opts.NVMe}
	switch {
	case h.node.Has(d.Snapshot) && !h.node.Has(disk.Serial):
		if err := h.node.Copy(context.Background(), d.Snapshot, disk.Serial); err != nil {
			return err
		}
	case d.Encrypted && h.node.opts.Atari:
		disk.Content = guest.AtariNoise
	case d.Encrypted:
		disk.Content = guest.Noise
	}
	return h.node.plugVolume(disk)
}

func (h *hypervisor) Unplug(d fakeaws.Disk) error {
	return h.node.Unplug(context.Background(), serial(d.VolumeID))
}

func (h *hypervisor) Resize(d fakeaws.Disk) error {
	return h.node.Resize(serial(d.VolumeID), int64(d.SizeGiB)<<30)
}

func (h *hypervisor) Snapshot(volumesBySnapshot map[string]string) error {
	return h.node.Paused(func() (err error) {
		for snapshot, volumeID := range volumesBySnapshot {
			err = errors.Join(err, h.node.Copy(context.Background(), serial(volumeID), snapshot))
		}
		return err
	})
}

func (h *hypervisor) Erase(volumeID string) error { return h.node.Erase(serial(volumeID)) }
