package lvm

import (
	"context"
	"fmt"
	"slices"
)

const (
	// instanceStoreTag marks instance store in the group's metadata, which the EBS volumes keep when those disks are wiped.
	instanceStoreTag = "highwater_store"
	// CacheLV is the name of a cache until it is put before its logical volume.
	CacheLV = "highwater_cache"
	// WriteThrough is the mode of a cache that never holds the only copy of anything.
	WriteThrough = "writethrough"

	// LVM allows a cache a million chunks, of a multiple of 32 KiB.
	maxChunks = 1_000_000
	chunkStep = 32 << 10
)

// MarkInstanceStore marks physical volumes as instance store.
func (n *Node) MarkInstanceStore(ctx context.Context, vg string, devices []string) error {
	return n.change(ctx, vg, "pvchange", append([]string{"--addtag", instanceStoreTag}, devices...)...)
}

// RemoveMissing takes the missing physical volumes out of a group. LVM refuses while a logical volume has a part on one.
func (n *Node) RemoveMissing(ctx context.Context, vg string) error {
	return n.change(ctx, vg, "vgreduce", "--removemissing", vg)
}

// ClearLabel makes a disk blank that holds only the label of a group that is gone, or that it never joined.
func (n *Node) ClearLabel(ctx context.Context, vg string, d Disk) error {
	content, err := n.Inspect(ctx, vg, d)
	if err == nil && (content.Orphan || content.Torn) {
		_, err = n.run(ctx, vg, "wipefs", "--all", "--types", "LVM2_member", d.Path)
	}
	return err
}

// AddCache puts the group's instance store before a logical volume, as a write-through cache.
//
// No boot activates the volume until AllowActivation. After a power cut the kernel takes every cached block for
// dirty, and writes to such a block go to the cache alone, whatever its mode: the next stop would lose them.
func (n *Node) AddCache(ctx context.Context, g Group, lv string) error {
	if err := n.skipAtBoot(ctx, g.Name, lv, "y"); err != nil {
		return err
	}
	store := g.Where(func(pv PV) bool { return pv.InstanceStore })
	if _, made := g.LV(CacheLV); !made {
		args := []string{"--yes", "--name", CacheLV, "--extents", "100%FREE"}
		if err := n.change(ctx, g.Name, "lvcreate", slices.Concat(args, Placement{len(store), Devices(store)}.args(g.Name))...); err != nil {
			return err
		}
	}
	var size int64
	for _, pv := range store {
		size += pv.Size
	}
	chunk := max(8, size/maxChunks/chunkStep+1) * chunkStep
	return n.change(ctx, g.Name, "lvconvert", "--yes", "--type", "cache", "--cachevol", CacheLV,
		"--cachemode", WriteThrough, "--chunksize", fmt.Sprint(chunk>>10, "k"), g.Name+"/"+lv)
}

// DropCache takes a logical volume's cache away, also when its disk is missing.
func (n *Node) DropCache(ctx context.Context, vg string, lv LV) error {
	if lv.Cache != WriteThrough {
		return &Refusal{
			fmt.Sprintf("the cache of %s/%s is in %s mode, and may have held the only copy of some data", vg, lv.Name, lv.Cache), "see lvmcache(7)",
		}
	}
	return n.change(ctx, vg, "lvconvert", "--yes", "--uncache", vg+"/"+lv.Name)
}

// AllowActivation is for a logical volume that has lost its cache. LVM refuses while the group lacks a disk.
func (n *Node) AllowActivation(ctx context.Context, vg, lv string) error {
	return n.skipAtBoot(ctx, vg, lv, "n")
}

func (n *Node) skipAtBoot(ctx context.Context, vg, lv, skip string) error {
	return n.change(ctx, vg, "lvchange", "--setactivationskip", skip, vg+"/"+lv)
}
