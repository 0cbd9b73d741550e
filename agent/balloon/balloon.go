// Package balloon gives the space of an XFS or ext4 back, and takes it in again. Neither can shrink while mounted, so a file
// that is never written, the balloon, takes their free blocks, and the logical volume's map gets holes where those lie.
//
// The invariant is that no block that the filesystem can use is ever unmapped. Only Shrink makes holes, and only where the
// balloon durably lies. Only release gives blocks back, and only those that both LVM's metadata and the kernel map.
package balloon

import (
	"context"
	"fmt"
	"slices"

	"highwater/internal/api"
	"highwater/lvm"
)

// Node is the block layer under balloons. lvm.Balloons is one.
type Node interface {
	Extents(lvm.Mount) (extents lvm.Extents, sealed bool, err error)
	FreeSpace(m lvm.Mount, in lvm.Range) (lvm.Ranges, error)
	Allocate(m lvm.Mount, size int64) error
	Free(m lvm.Mount, offsets lvm.Ranges) error
	Seal(lvm.Mount) error
	Room(lvm.Mount) (lvm.Room, error)
	Show(m lvm.Mount, size int64) error
	Unmapped(lvm.Mount) (lvm.Ranges, error)
	Remap(ctx context.Context, m lvm.Mount, g lvm.Group, change lvm.Remapping) error
}

// Balloon is that of one mount. Only one goroutine may change it at a time.
type Balloon struct {
	Node  Node
	Mount lvm.Mount
	Group lvm.Group
	// LV is as LVM last reported it. Fill keeps it current.
	LV lvm.LV
	// Blind is for a filesystem that cannot be read. Every hole then counts as exposed.
	Blind bool
}

// State is one reading of a balloon and the map under it.
type State struct {
	extents lvm.Extents
	sealed  bool
	// held is where the balloon lies, and unmapped the holes in LVM's metadata or in the kernel.
	held, unmapped lvm.Ranges
	// Stale means that the kernel has another map than LVM, as between a change and its loading.
	Stale bool
}

// Exposed is what the filesystem can use, and is not mapped. The invariant is that it is empty.
func (s State) Exposed() lvm.Ranges { return s.unmapped.Minus(s.held) }

// Withheld is how much of the logical volume the filesystem does not have.
func (s State) Withheld() int64 { return s.held.Plus(s.unmapped).Size() }

// surplus is what the balloon holds that is mapped.
func (s State) surplus() lvm.Ranges { return s.held.Minus(s.unmapped) }

// Read changes nothing, and works while the filesystem is frozen.
func (b *Balloon) Read() (s State, err error) {
	loaded, err := b.Node.Unmapped(b.Mount)
	if err == nil && !b.Blind {
		s.extents, s.sealed, err = b.Node.Extents(b.Mount)
	}
	if err != nil {
		return s, err
	}
	s.held, s.unmapped, s.Stale = s.extents.Blocks(), loaded.Plus(b.LV.Holes), !slices.Equal(loaded, b.LV.Holes)
	// Whatever has LVM load that map would take live blocks away, and new extents would not have their data.
	if lost := b.LV.Holes.Minus(loaded).Minus(s.held); len(lost) > 0 {
		const format = "LVM's metadata has holes in %s of %s that the kernel still maps, and that may hold data"
		return s, &lvm.Refusal{
			Reason: fmt.Sprintf(format, api.Size(lost.Size()), b.Mount.Place()),
			Cure:   "neither reboot nor change the volume: copy the data off, or restore the metadata that matches dmsetup table",
		}
	}
	return s, nil
}

// Fill maps up to size bytes of the holes onto the group's free extents: what is exposed, and then the balloon from its end.
// The filesystem has them after Settle. Fill does not write to it.
func (b *Balloon) Fill(ctx context.Context, size int64) error {
	s, err := b.Read()
	if err != nil {
		return err
	}
	candidates := s.extents.In(b.LV.Holes)
	slices.Reverse(candidates)
	fill := lvm.First(size, s.Exposed().Touched(b.Group.Extent).And(b.LV.Holes))
	for _, r := range candidates {
		if left := size - fill.Size(); left > 0 {
			rest := lvm.Ranges{r}.Touched(b.Group.Extent).Minus(fill)
			fill = fill.Plus(rest.Minus(lvm.First(rest.Size()-left, rest)))
		} else {
			break
		}
	}
	if len(fill) == 0 {
		return nil
	} else if err := b.Node.Remap(ctx, b.Mount, b.Group, lvm.Remapping{Map: fill}); err != nil {
		return err
	}
	b.LV.Holes, b.LV.Size = b.LV.Holes.Minus(fill), b.LV.Size+fill.Size()
	return nil
}

// Settled says whether Settle has nothing to do.
func (b *Balloon) Settled() (bool, error) {
	s, err := b.Read()
	if err != nil {
		return false, err
	}
	room, err := b.Node.Room(b.Mount)
	drift := s.shown(room) - room.Shown
	return s.sealed && len(s.surplus()) == 0 && max(drift, -drift) <= max(16*api.MiB, room.Shown/1000), err
}

// shown is the size that df should give. It drifts, as the filesystem's own tables take space that no quota counts.
func (s State) shown(room lvm.Room) int64 {
	if len(s.unmapped) == 0 {
		return 0
	}
	return max(api.MiB, room.Used+room.Free-s.Exposed().Size())
}

// Settle gives the filesystem every block that is mapped, and has df show the size that results.
func (b *Balloon) Settle() error {
	s, err := b.Read()
	if err != nil {
		return err
	} else if err := b.release(s, s.surplus()); err != nil {
		return err
	}
	if len(s.held) > 0 || !s.sealed {
		if err := b.Node.Seal(b.Mount); err != nil {
			return err
		}
	}
	room, err := b.Node.Room(b.Mount)
	if err != nil {
		return err
	}
	return b.Node.Show(b.Mount, s.shown(room))
}

// release is the one place where the balloon loses blocks.
func (b *Balloon) release(s State, blocks lvm.Ranges) error {
	if blocks = blocks.Minus(s.unmapped); len(blocks) == 0 {
		return nil
	}
	return b.Node.Free(b.Mount, s.extents.Offsets(blocks))
}
