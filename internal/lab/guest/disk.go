package guest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// PCI slots 0 to 2 hold the chipset and the fixed devices.
const firstSlot, lastSlot = 3, 31

// MaxDisks is how many disks a guest holds besides its root.
const MaxDisks = lastSlot - firstSlot + 1

// Disk is a block device backed by a sparse file, which outlasts Unplug.
type Disk struct {
	Serial  string // names the disk; at most 20 letters and digits
	Bytes   int64
	NVMe    bool    // else virtio, which alone can be resized while plugged
	Content Content // of a disk that is plugged for the first time
	Rate    int64   // most bytes a second, reads and writes together; 0 = no limit
}

type plugged struct {
	Disk
	slot int
}

func (g *Guest) file(serial string) string { return g.path(serial + ".img") }

func (g *Guest) find(serial string) int {
	return slices.IndexFunc(g.disks, func(d plugged) bool { return d.Serial == serial })
}

// Plug adds a disk. The guest sees it a moment later, or at its next boot if it is off.
func (g *Guest) Plug(d Disk) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.find(d.Serial) >= 0 {
		return fmt.Errorf("disk %s is plugged already", d.Serial)
	}
	p := plugged{d, firstSlot}
	for slices.ContainsFunc(g.disks, func(other plugged) bool { return other.slot == p.slot }) {
		p.slot++
	}
	if p.slot > lastSlot {
		return fmt.Errorf("no room for disk %s: the guest holds %d", d.Serial, len(g.disks))
	}
	err := os.Truncate(g.file(d.Serial), d.Bytes)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(g.file(d.Serial), d)
	}
	if err == nil && g.vm != nil {
		err = g.insert(p)
	}
	if err != nil {
		return fmt.Errorf("plug %s: %w", d.Serial, err)
	}
	g.disks = append(g.disks, p)
	return nil
}

func (g *Guest) backend(d plugged) object {
	// A write that the guest saw finish is in the host's page cache, which outlives QEMU.
	// So a flush holds across PowerOff without the host syncing anything.
	cache := object{"no-flush": true}
	return object{
		"node-name": d.Serial, "driver": "raw", "cache": cache, "discard": "unmap", "detect-zeroes": "unmap",
		"file": object{"driver": "file", "filename": g.file(d.Serial), "cache": cache, "discard": "unmap"},
	}
}

func (d plugged) device() object {
	driver := "virtio-blk-pci"
	if d.NVMe {
		driver = "nvme"
	}
	return object{
		"driver": driver, "id": "disk-" + d.Serial, "drive": d.Serial, "serial": d.Serial, "addr": fmt.Sprintf("%x", d.slot),
	}
}

func (g *Guest) insert(d plugged) error {
	if err := g.vm.do("blockdev-add", g.backend(d)); err != nil {
		return err
	}
	if err := g.vm.do("device_add", d.device()); err != nil {
		return errors.Join(err, g.vm.do("blockdev-del", object{"node-name": d.Serial}))
	}
	if d.Rate == 0 {
		return nil
	}
	return g.vm.throttle(d.Disk)
}

// Unplug removes a disk, in use or not, and returns once the guest has let go of it.
func (g *Guest) Unplug(ctx context.Context, serial string) error {
	g.mu.Lock()
	v, present := g.vm, g.find(serial) >= 0
	if v == nil {
		g.forget(serial)
	}
	g.mu.Unlock()
	if v == nil || !present {
		return nil
	}
	var asked time.Time
	err := v.until(ctx, bootLimit, func() error {
		// A guest that is still booting misses the request.
		if time.Since(asked) > 5*time.Second {
			asked = time.Now()
			_ = v.do("device_del", object{"id": "disk-" + serial})
		}
		return v.do("blockdev-del", object{"node-name": serial})
	})
	if errors.Is(err, errExited) {
		g.mu.Lock()
		if g.vm == v { // it turned itself off, so there is nothing to remove the disk from
			g.forget(serial)
		}
		g.mu.Unlock()
		return g.Unplug(ctx, serial)
	}
	if err != nil {
		return fmt.Errorf("unplug %s: %w", serial, err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forget(serial)
	return nil
}

func (g *Guest) forget(serial string) {
	g.disks = slices.DeleteFunc(g.disks, func(d plugged) bool { return d.Serial == serial })
}

// Resize grows a disk. A running guest sees the new size at once.
func (g *Guest) Resize(serial string, bytes int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := g.find(serial)
	switch {
	case serial == g.RootSerial && g.vm == nil:
		return host(context.Background(), "qemu-img", "resize", "-q", g.path("root.qcow2"), fmt.Sprint(bytes))
	case serial == g.RootSerial:
		return g.vm.do("block_resize", object{"device": "root", "size": bytes})
	case g.vm == nil || i < 0:
		return os.Truncate(g.file(serial), bytes)
	case g.disks[i].NVMe:
		return fmt.Errorf("resize %s: QEMU cannot resize a plugged NVMe disk; use virtio", serial)
	}
	return g.vm.do("block_resize", object{"node-name": serial, "size": bytes})
}

// Erase deletes a disk's content. Plugged again, it is a new disk.
func (g *Guest) Erase(serial string) error { return os.RemoveAll(g.file(serial)) }

// Paused runs do while the guest, if it is on, stands still with all its writes done.
func (g *Guest) Paused(do func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.vm == nil {
		return do()
	} else if err := g.vm.do("stop", nil); err != nil {
		return err
	}
	return errors.Join(do(), g.vm.do("cont", nil))
}

// Has says whether a disk has content, plugged or not.
func (g *Guest) Has(serial string) bool {
	_, err := os.Stat(g.file(serial))
	return err == nil
}

// Copy gives one disk the content of another. Neither may be plugged into a guest that is running, unless it is Paused.
func (g *Guest) Copy(ctx context.Context, from, to string) error {
	return host(ctx, "cp", "--sparse=always", g.file(from), g.file(to))
}
