package lvm

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// rangesOf is the one set that a bitmap stands for.
func rangesOf(bitmap uint64) (set Ranges) {
	for i := range int64(64) {
		if last := len(set) - 1; bitmap>>i&1 == 0 {
			continue
		} else if last >= 0 && set[last].End == i {
			set[last].End++
		} else {
			set = append(set, Range{i, i + 1})
		}
	}
	return set
}

func bitmapOf(list ...Range) (bitmap uint64) {
	for _, r := range list {
		for i := r.Start; i < r.End; i++ {
			bitmap |= 1 << i
		}
	}
	return bitmap
}

func TestRangesAgreeWithABitmap(t *testing.T) {
	anyRange := rapid.Custom(func(t *rapid.T) Range { // also an empty one, or one that ends before it starts
		start := rapid.Int64Range(0, 48).Draw(t, "start")
		return Range{start, start + rapid.Int64Range(-2, 16).Draw(t, "size")}
	})
	rapid.Check(t, func(t *rapid.T) {
		list, b := rapid.SliceOfN(anyRange, 0, 8).Draw(t, "list"), rapid.Uint64().Draw(t, "other")
		window, unit := anyRange.Draw(t, "window"), int64(1)<<rapid.IntRange(0, 3).Draw(t, "unit")
		a, set, other := bitmapOf(list...), RangesOf(list...), rangesOf(b)
		var whole, touched, first uint64
		for at := int64(0); at < 64; at += unit {
			if mask := bitmapOf(Range{at, at + unit}); a&mask == mask {
				whole, touched = whole|mask, touched|mask
			} else if a&mask != 0 {
				touched |= mask
			}
		}
		for left := a; left != 0 && int64(bits.OnesCount64(first)) < window.Size(); left &= left - 1 {
			first |= left & -left
		}
		for _, c := range []struct {
			name string
			got  Ranges
			want uint64
		}{
			{"Plus", set.Plus(other), a | b},
			{"Minus", set.Minus(other), a &^ b},
			{"And", set.And(other), a & b},
			{"Within", set.Within(window), a & bitmapOf(window)},
			{"Whole", set.Whole(unit), whole},
			{"Touched", set.Touched(unit), touched},
			{"First", First(window.Size(), set), first},
			{"the receiver", set, a},
			{"the argument", other, b},
		} {
			if !slices.Equal(c.got, rangesOf(c.want)) {
				t.Errorf("%s is %v, want %v", c.name, c.got, rangesOf(c.want))
			}
		}
		if set.Size() != int64(bits.OnesCount64(a)) || set.End() != int64(bits.Len64(a)) {
			t.Errorf("%v has the size %d and the end %d", set, set.Size(), set.End())
		}
	})
}

func TestExtentsLeadFromBlocksToOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held, asked := rapid.Uint64().Draw(t, "held"), rapid.Uint64().Draw(t, "asked")
		var file Extents
		var offsets []Range
		var end int64
		for _, r := range rapid.Permutation(rangesOf(held)).Draw(t, "order") {
			end += rapid.Int64Range(0, 2).Draw(t, "gap")
			file = append(file, Extent{end, r})
			for block := r.Start; block < r.End; block, end = block+1, end+1 {
				if asked>>block&1 == 1 {
					offsets = append(offsets, Range{end, end + 1})
				}
			}
		}
		if got := file.Offsets(rangesOf(asked)); !slices.Equal(got, RangesOf(offsets...)) {
			t.Errorf("the offsets are %v, want %v", got, RangesOf(offsets...))
		}
		if !slices.Equal(file.Blocks(), rangesOf(held)) || bitmapOf(file.In(rangesOf(asked))...) != held&asked {
			t.Errorf("it lies at %v, and has %v", file.Blocks(), file.In(rangesOf(asked)))
		}
	})
}
