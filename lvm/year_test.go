package lvm_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"highwater/agent/balloon"
	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// Each day the mount grows from one volume of daySize to fullSize, on a second one, and gives that back.
	daySize, fullSize = 48 * api.GiB, 128 * api.GiB
	leaves            = `"pv1"`
)

// yearNode is a filesystem whose allocator goes round its device. A block's offset in the balloon is its place on the device.
type yearNode struct {
	*lvm.SegmentMap
	free, held, holes lvm.Ranges
	cursor            int64
	segments, bytes   int
}

func (n *yearNode) take(size int64) lvm.Ranges {
	ahead := n.free.Within(lvm.Range{Start: n.cursor, End: fullSize})
	taken := lvm.First(size, slices.Concat(ahead, n.free.Within(lvm.Range{End: n.cursor})))
	if n.free = n.free.Minus(taken); size > ahead.Size() {
		n.cursor = taken.Minus(ahead).End()
	} else {
		n.cursor = taken.End()
	}
	return taken
}

func (n *yearNode) Extents(lvm.Mount) (lvm.Extents, bool, error) {
	extents := make(lvm.Extents, len(n.held))
	for i, r := range n.held {
		extents[i] = lvm.Extent{Offset: r.Start, Range: r}
	}
	return extents, true, nil
}

func (n *yearNode) Allocate(_ lvm.Mount, size int64) error {
	n.held = n.held.Plus(n.take(size))
	return nil
}

func (n *yearNode) Free(_ lvm.Mount, offsets lvm.Ranges) error {
	n.held, n.free = n.held.Minus(offsets), n.free.Plus(offsets)
	return nil
}

func (n *yearNode) FreeSpace(_ lvm.Mount, in lvm.Range) (lvm.Ranges, error) {
	return n.free.Within(in), nil
}
func (n *yearNode) Room(lvm.Mount) (lvm.Room, error)       { return lvm.Room{Free: n.free.Size()}, nil }
func (n *yearNode) Unmapped(lvm.Mount) (lvm.Ranges, error) { return n.holes, nil }
func (n *yearNode) Seal(lvm.Mount) error                   { return nil }
func (n *yearNode) Show(lvm.Mount, int64) error            { return nil }

func (n *yearNode) Remap(_ context.Context, _ lvm.Mount, _ lvm.Group, change lvm.Remapping) error {
	return n.remap(change, leaves, fullSize)
}

func (n *yearNode) remap(change lvm.Remapping, device string, size int64) error {
	err := n.SegmentMap.Remap(change, device, size)
	if n.holes = n.LV().Holes; n.Segments() > n.segments {
		n.segments, n.bytes = n.Segments(), n.MetadataSize()
	}
	return err
}

// A year's files are written in HIGHWATER_CYCLES cycles. One for each day takes half a minute.
func TestAYearOfCyclesBoundsTheSegments(t *testing.T) {
	days, err := strconv.Atoi(cmp.Or(os.Getenv("HIGHWATER_CYCLES"), "36"))
	if err != nil {
		t.Fatal(err)
	}
	all := lvm.Ranges{{End: fullSize}}
	n, dice := &yearNode{SegmentMap: lvm.NewSegmentMap(fullSize), free: all}, rand.New(rand.NewPCG(1, 0))
	day, replaced, stays, size, largest := 0, 0, `"pv0"`, int64(daySize), int64(daySize)
	var sum int64
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatalf("cycle %d, with %d segments: %v", day, n.Segments(), err)
		}
	}
	current := func() *balloon.Balloon {
		return &balloon.Balloon{Node: n, Group: lvm.Group{Extent: 4 * api.MiB}, LV: n.LV()}
	}
	must(n.remap(lvm.Remapping{Map: lvm.Ranges{{End: daySize}}}, stays, daySize))
	must(n.remap(lvm.Remapping{Map: all}, leaves, fullSize))
	n.take(10 * api.GiB)
	for ; day < days; day++ {
		// Four files a day, of up to 16 MiB, stay for good.
		written := n.take((60 + dice.Int64N(40)) * api.GiB)
		for range 4 * 365 / days {
			at := lvm.First(dice.Int64N(written.Size())/4096*4096, written).End()
			written = written.Minus(lvm.Ranges{{Start: at, End: at + 4096<<dice.IntN(13)}})
		}
		n.free = n.free.Plus(written)

		// Like the agent, it keeps the volume that it has unless the forecast asks for a larger one, or allows a smaller.
		forecast, err := current().Forecast(t.Context())
		must(err)
		leaving := []lvm.PV{{Device: leaves}}
		if least := max(daySize, (forecast.Least()/api.GiB+2)*api.GiB); least > size || least < size*9/10 {
			leaving, stays, size = append(leaving, lvm.PV{Device: stays}), fmt.Sprintf(`"pv%d"`, 2+replaced), least
			replaced, largest = replaced+1, max(largest, size)
		}
		must(current().Shrink(t.Context(), size, n.LV().On(leaving)))
		for pv := range slices.Chunk(leaving, 1) { // as pvmove does
			moved := n.LV().On(pv)
			must(n.SegmentMap.Remap(lvm.Remapping{Unmap: moved}, stays, size))
			must(n.remap(lvm.Remapping{Map: moved}, stays, size))
		}
		if exposed := n.holes.Minus(n.held); len(exposed) > 0 || n.LV().Size != size {
			t.Fatalf("cycle %d left %s, with %v exposed", day, api.Size(n.LV().Size), exposed)
		}
		sum += size
		for _, size := range []int64{30 * api.GiB, fullSize} {
			b := current()
			must(b.Fill(t.Context(), size))
			must(b.Settle())
		}
	}
	mean := sum / int64(days)
	t.Logf("at most %d segments in %d bytes; it shrank to %s on average and %s at worst, with %d replacements",
		n.segments, n.bytes, api.Size(mean), api.Size(largest), replaced)
	if n.segments > 2*balloon.MaxSegments || mean > fullSize/2 || largest > fullSize*2/3 {
		t.Error("the segments are too many, or shrinking has stopped paying")
	}
}
