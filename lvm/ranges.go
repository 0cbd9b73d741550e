package lvm

import (
	"cmp"
	"slices"
)

// Range is a stretch of a device or a file. End is not part of it.
type Range struct{ Start, End int64 }

// Size is its length.
func (r Range) Size() int64 { return r.End - r.Start }

// Ranges is a set, as ranges in rising order that do not touch. No method changes its receiver.
type Ranges []Range

// RangesOf makes a set of any ranges.
func RangesOf(list ...Range) (set Ranges) {
	for _, r := range slices.SortedFunc(slices.Values(list), func(a, b Range) int { return cmp.Compare(a.Start, b.Start) }) {
		switch last := len(set) - 1; {
		case r.Size() <= 0:
		case last >= 0 && r.Start <= set[last].End:
			set[last].End = max(set[last].End, r.End)
		default:
			set = append(set, r)
		}
	}
	return set
}

// Size is the length of all.
func (s Ranges) Size() (sum int64) {
	for _, r := range s {
		sum += r.Size()
	}
	return sum
}

// End is where the last ends, or zero.
func (s Ranges) End() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].End
}

// Plus is what lies in either.
func (s Ranges) Plus(other Ranges) Ranges { return RangesOf(slices.Concat(s, other)...) }

// Within is the part that lies in one range.
func (s Ranges) Within(r Range) (part Ranges) {
	i, _ := slices.BinarySearchFunc(s, r.Start+1, func(have Range, end int64) int { return cmp.Compare(have.End, end) })
	for ; i < len(s) && s[i].Start < r.End && r.Size() > 0; i++ {
		part = append(part, Range{max(s[i].Start, r.Start), min(s[i].End, r.End)})
	}
	return part
}

// Minus is what does not lie in other.
func (s Ranges) Minus(other Ranges) (rest Ranges) {
	for _, r := range s {
		for _, cut := range append(other.Within(r), Range{r.End, r.End}) {
			if cut.Start > r.Start {
				rest = append(rest, Range{r.Start, cut.Start})
			}
			r.Start = cut.End
		}
	}
	return rest
}

// And is what lies in both.
func (s Ranges) And(other Ranges) Ranges { return s.Minus(s.Minus(other)) }

// Whole is the units that lie wholly in the set.
func (s Ranges) Whole(unit int64) Ranges {
	return s.each(func(r Range) Range { return Range{(r.Start + unit - 1) / unit * unit, r.End / unit * unit} })
}

// Touched is the units that lie in the set at all.
func (s Ranges) Touched(unit int64) Ranges {
	return s.each(func(r Range) Range { return Range{r.Start / unit * unit, (r.End + unit - 1) / unit * unit} })
}

func (s Ranges) each(change func(Range) Range) Ranges {
	changed := make([]Range, len(s))
	for i, r := range s {
		changed[i] = change(r)
	}
	return RangesOf(changed...)
}

// First is the first size bytes of ranges that do not overlap, in the order given, or all if they have fewer.
func First(size int64, list []Range) Ranges {
	var part []Range
	for _, r := range list {
		if size <= 0 {
			break
		}
		part, size = append(part, Range{r.Start, min(r.End, r.Start+size)}), size-r.Size()
	}
	return RangesOf(part...)
}

// Extent is a piece of a file: where it begins in the file, and where it lies on the device.
type Extent struct {
	Offset int64
	Range
}

// Extents are those of one file, in the file's order.
type Extents []Extent

// Blocks is where the file lies on its device.
func (e Extents) Blocks() Ranges {
	list := make([]Range, len(e))
	for i, extent := range e {
		list[i] = extent.Range
	}
	return RangesOf(list...)
}

// In lists what the file has of some blocks, in the file's order.
func (e Extents) In(blocks Ranges) (list []Range) {
	for _, extent := range e {
		list = append(list, blocks.Within(extent.Range)...)
	}
	return list
}

// Offsets is where some blocks lie in the file.
func (e Extents) Offsets(blocks Ranges) Ranges {
	var list []Range
	for _, extent := range e {
		for _, r := range blocks.Within(extent.Range) {
			list = append(list, Range{extent.Offset + r.Start - extent.Start, extent.Offset + r.End - extent.Start})
		}
	}
	return RangesOf(list...)
}
