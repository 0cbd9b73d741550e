package balloon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// The balloon looks through the free space that writers keep in so many steps, and gives up after maxSteps.
	steps, maxSteps = 32, 96
	// largestStep keeps a cancel quick.
	smallestStep, largestStep = 64 * api.MiB, 16 * api.GiB
)

// ErrNoRoom means that the filesystem no longer has the free space that a shrink was to take.
var ErrNoRoom = errors.New("the space is in use")

// Borrowed is how much of the free space that writers keep a shrink takes for a moment.
func Borrowed(free int64) int64 { return max(smallestStep, free/steps) }

// Shrink unmaps free space until size bytes are mapped, as far as it can where leaving lies, which then need not be copied.
// Writers keep all that they will have at that size, less what is Borrowed. After an error or a crash, Settle undoes what is not unmapped.
func (b *Balloon) Shrink(ctx context.Context, size int64, leaving lvm.Ranges) error {
	holes, err := b.inflate(ctx, b.LV.Size-size, leaving)
	if err != nil {
		return err
	} else if err := b.Node.Seal(b.Mount); err != nil {
		return err
	}
	s, err := b.readIntact()
	if err != nil {
		return err
	} else if lost := holes.Minus(s.held); len(lost) > 0 {
		return fmt.Errorf("the balloon of %s has lost %s that it had just taken", b.Mount.Path, api.Size(lost.Size()))
	} else if ctx.Err() != nil {
		return ctx.Err()
	} else if err := b.Node.Remap(ctx, b.Mount, b.Group, lvm.Remapping{Unmap: holes}); err != nil {
		return err
	}
	b.LV.Holes, b.LV.Size = b.LV.Holes.Plus(holes), size
	return b.Settle()
}

// Exposure is the error of a broken invariant.
func Exposure(path string, size int64) *lvm.Refusal {
	return &lvm.Refusal{
		Reason: fmt.Sprintf("%s can use %s that is not mapped, as after a repair or the loss of its balloon, and writes there fail",
			path, api.Size(size)),
		Cure: "stop its writers until the agent has mapped that space, for which it may have to buy a volume",
	}
}

func (b *Balloon) readIntact() (State, error) {
	s, err := b.Read()
	if exposed := s.Exposed().Size(); err == nil && exposed > 0 {
		err = Exposure(b.Mount.Path, exposed)
	}
	return s, err
}

// inflate takes free space until want bytes of it can become holes, and returns those. No call lets it choose blocks,
// so it takes a step more than it needs, gives the least useful back, and repeats that.
func (b *Balloon) inflate(ctx context.Context, want int64, leaving lvm.Ranges) (holes lvm.Ranges, err error) {
	var step int64
	var before lvm.Ranges
	for taken := 0; ctx.Err() == nil; {
		s, err := b.readIntact()
		if err != nil {
			return nil, err
		}
		room, err := b.Node.Room(b.Mount)
		if err != nil {
			return nil, err
		}
		held := s.surplus()
		kept := room.Free + held.Size() - want
		if step == 0 {
			step = Borrowed(kept)
			if err := b.Node.Show(b.Mount, max(api.MiB, room.Used+kept-step)); err != nil {
				return nil, err
			}
		}
		if kept < 2*step {
			return nil, ErrNoRoom
		} else if missing := want + step - held.Size(); missing >= api.MiB {
			if err := b.Node.Allocate(b.Mount, min(missing, largestStep)/api.MiB*api.MiB); err != nil {
				return nil, err
			}
			before = held
			continue
		}
		holes = b.choose(held, want, leaving, 100)
		switch taken++; {
		case holes.Size() == want && (taken > steps || len(holes.Minus(leaving)) == 0):
			return holes, nil
		case taken > maxSteps:
			return nil, Fragmented(b.Mount.Path, b.LV.Size-holes.Size())
		}
		// What it has just taken stays, or the filesystem would offer it again.
		runs, newest := b.runs(held), held.Minus(before)
		elsewhere := runs.Minus(leaving).Minus(newest)
		if taken > steps { // it has seen everything, and now needs the large runs wherever they lie
			elsewhere = elsewhere.Minus(holes)
		}
		useless := slices.Concat(
			s.extents.In(held.Minus(runs).Minus(newest)), s.extents.In(elsewhere),
			s.extents.In(runs.And(leaving).Minus(holes).Minus(newest)), s.extents.In(newest.Minus(holes)))
		if err := b.release(s, lvm.First(held.Size()-want, useless)); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}
