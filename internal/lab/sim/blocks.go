package sim

import (
	"hash/crc64"
	"math/rand/v2"
	"slices"

	"highwater/lvm"
)

const (
	block = 4 << 10
	// A filesystem keeps tables of tableSize at the start of each tableEvery of its device.
	tableSize, tableEvery = 16 << 20, 16 * gib
)

// blocks says where everything lies in a filesystem with a balloon. Its sets are replaced, never changed, so a copy is a snapshot.
type blocks struct {
	free, data lvm.Ranges
	// scattered is the data that is never deleted.
	scattered lvm.Ranges
	// file is the balloon, and durable the part of it that would outlast a power cut.
	file    lvm.Extents
	durable lvm.Ranges
	sealed  bool
	// shown is the quota, and leastRoom the least that writers have had since that was set.
	shown, leastRoom int64
	// loaded is the holes of the kernel's table, and excused those that an operator, not the agent, has exposed.
	loaded, excused lvm.Ranges

	dice rand.PCG
	// The allocator goes on from cursor, and starts at a random place once in jumps times. With none it takes the first free blocks.
	cursor int64
	jumps  int
}

func newBlocks(seed string, span int64) *blocks {
	b := &blocks{sealed: true, dice: *rand.NewPCG(crc64.Checksum([]byte(seed), crc64.MakeTable(crc64.ISO)), 0)}
	b.jumps = []int{0, 1, 8, 1000}[b.roll(4)]
	b.grow(0, span)
	return b
}

func (b *blocks) roll(n int64) int64 { return rand.New(&b.dice).Int64N(n) }

func (b *blocks) grow(from, to int64) {
	added := lvm.RangesOf(lvm.Range{Start: from, End: to})
	for at := from / tableEvery * tableEvery; at < to; at += tableEvery {
		added = added.Minus(lvm.Ranges{{Start: at, End: at + tableSize}})
	}
	b.free = b.free.Plus(added)
}

// room is what writers have, used or not.
func (b *blocks) room() int64 { return b.data.Size() + b.scattered.Size() + b.free.Size() }

// from lists a set from one place to its end, and then from its start.
func from(set lvm.Ranges, at int64) []lvm.Range {
	return slices.Concat(set.Within(lvm.Range{Start: at, End: set.End()}), set.Within(lvm.Range{End: at}))
}

func (b *blocks) anywhereIn(set lvm.Ranges) int64 { return b.roll(set.End()/block+1) * block }

// take gives size bytes of the free space, or all of it.
func (b *blocks) take(size int64) lvm.Ranges {
	if b.jumps == 0 {
		b.cursor = 0
	} else if b.roll(int64(b.jumps)) == 0 {
		b.cursor = b.anywhereIn(b.free)
	}
	taken := lvm.First(size, from(b.free, b.cursor))
	if wrapped := taken.Within(lvm.Range{End: b.cursor}); len(wrapped) > 0 {
		b.cursor = wrapped.End()
	} else {
		b.cursor = taken.End()
	}
	b.free = b.free.Minus(taken)
	return taken
}

// write adds data or deletes some, from a few random places, and says whether all of it reached a disk.
func (b *blocks) write(bytes int64) bool {
	if bytes >= 0 {
		taken := b.take(bytes)
		b.data = b.data.Plus(taken)
		return taken.Size() == bytes && len(taken.And(b.loaded)) == 0
	}
	for pieces := int64(4); pieces > 0; pieces-- {
		deleted := lvm.First(-bytes/pieces, from(b.data, b.anywhereIn(b.data)))
		b.data, b.free, bytes = b.data.Minus(deleted), b.free.Plus(deleted), bytes+deleted.Size()
	}
	return true
}

// inflate adds to the balloon's end, in any order, and says whether there was room.
func (b *blocks) inflate(size int64) bool {
	taken, file := b.take(size), slices.Clone(b.file)
	if b.roll(2) == 0 {
		slices.Reverse(taken)
	}
	end := file.Offsets(file.Blocks()).End()
	for _, r := range taken {
		file, end = append(file, lvm.Extent{Offset: end, Range: r}), end+r.Size()
	}
	b.file, b.sealed, b.leastRoom = file, false, min(b.leastRoom, b.room())
	return taken.Size() == size
}

// deflate takes blocks out of the balloon. That may reach the disk at any moment.
func (b *blocks) deflate(lost lvm.Ranges) {
	var file lvm.Extents
	for _, e := range b.file {
		for _, r := range (lvm.Ranges{e.Range}).Minus(lost) {
			file = append(file, lvm.Extent{Offset: e.Offset + r.Start - e.Start, Range: r})
		}
	}
	b.free, b.durable = b.free.Plus(lost.And(b.file.Blocks())), b.durable.Minus(lost)
	b.file, b.sealed = file, false
}

// at is where some offsets of the balloon lie.
func (b *blocks) at(offsets lvm.Ranges) lvm.Ranges {
	var list []lvm.Range
	for _, e := range b.file {
		for _, r := range offsets.Within(lvm.Range{Start: e.Offset, End: e.Offset + e.Size()}) {
			list = append(list, lvm.Range{Start: e.Start + r.Start - e.Offset, End: e.Start + r.End - e.Offset})
		}
	}
	return lvm.RangesOf(list...)
}

// df is what statfs gives of the users' folder.
func (b *blocks) df() (used, size int64) {
	used, held := b.data.Size()+b.scattered.Size(), b.held()
	if b.shown == 0 {
		return used + held, b.room() + held
	}
	return used, b.shown
}

func (b *blocks) held() (size int64) {
	for _, e := range b.file {
		size += e.Size()
	}
	return size
}
