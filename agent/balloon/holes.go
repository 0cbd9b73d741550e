package balloon

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"highwater/internal/api"
	"highwater/lvm"
)

const (
	// MaxSegments is the most that a shrink leaves, unless earlier moves have used them up: it may then still make fewHoles,
	// up to half as many segments again, or the volume that needs replacing would never leave. Moves and growths can
	// double that, which is 300 KiB of LVM's metadata.
	MaxSegments, fewHoles = 1024, 256
	// A forecast counts on fewer, since the balloon will not find just the runs that it has seen.
	forecastPercent = 85
	// smallestHole is worth its two segments.
	smallestHole = 16 * api.MiB
	// ends stay mapped, since blkid and LVM look for signatures at both ends of a device.
	ends = 64 * api.MiB
)

// Fragmented refuses a size under least.
func Fragmented(path string, least int64) *lvm.Refusal {
	return &lvm.Refusal{
		Reason: fmt.Sprintf("the free space of %s lies in too many small pieces to shrink it under %s", path, api.Size(least)),
		Cure:   fmt.Sprintf("use at least --to %dGiB, or copy its data to a new mount with agentctl move", least/api.GiB+1),
	}
}

// runs is the part of some blocks that can become holes.
func (b *Balloon) runs(blocks lvm.Ranges) lvm.Ranges {
	whole := blocks.Within(lvm.Range{Start: ends, End: b.LV.DeviceSize() - ends}).Whole(b.Group.Extent)
	return slices.DeleteFunc(whole, func(r lvm.Range) bool {
		return r.Size() < smallestHole && len(b.LV.Holes.Within(lvm.Range{Start: r.Start - 1, End: r.End + 1})) == 0
	})
}

// choose picks holes of up to want bytes among some blocks, the largest first. It prefers what is leaving, if the segments allow.
// percent is the share of the segments that it may use.
func (b *Balloon) choose(blocks lvm.Ranges, want int64, leaving lvm.Ranges, percent int) lvm.Ranges {
	fits := func(holes lvm.Ranges) bool {
		most := MaxSegments * percent / 100
		if len(b.LV.Holes.Plus(holes)) <= fewHoles*percent/100 {
			most += most / 2
		}
		return b.segmentsWith(holes) <= most
	}
	runs := b.runs(blocks)
	holes := lvm.First(want, slices.Concat(largestFirst(runs.And(leaving)), largestFirst(runs.Minus(leaving))))
	for sorted := largestFirst(runs); len(holes) > 0 && !fits(holes); {
		holes = lvm.First(want, sorted)
		sorted = sorted[:min(len(holes), MaxSegments)*15/16]
	}
	return holes
}

func largestFirst(set lvm.Ranges) []lvm.Range {
	return slices.SortedStableFunc(slices.Values(set), func(a, b lvm.Range) int { return cmp.Compare(b.Size(), a.Size()) })
}

// segmentsWith counts the segments that the logical volume would have with more holes.
func (b *Balloon) segmentsWith(holes lvm.Ranges) int {
	count := len(b.LV.Holes.Plus(holes))
	for _, s := range b.LV.Segments {
		count += len(lvm.Ranges{{Start: s.Start, End: s.Start + s.Size}}.Minus(holes))
	}
	return count
}

// Forecast is what the filesystem's free space allows now.
type Forecast struct {
	balloon *Balloon
	free    lvm.Ranges
}

// Forecast reads the map of free space, which can take seconds. It changes nothing.
func (b *Balloon) Forecast(ctx context.Context) (Forecast, error) {
	s, err := b.readIntact()
	var free []lvm.Range
	for at := int64(0); err == nil && at < b.LV.DeviceSize(); at += largestStep {
		part, failure := b.Node.FreeSpace(b.Mount, lvm.Range{Start: at, End: min(at+largestStep, b.LV.DeviceSize())})
		free, err = append(free, part...), cmp.Or(failure, ctx.Err())
	}
	return Forecast{b, b.runs(s.surplus().Plus(lvm.RangesOf(free...)))}, err
}

// Least is the smallest size that a shrink is likely to reach. The filesystem keeps a little of its free space to itself.
func (f Forecast) Least() int64 {
	size := f.balloon.LV.Size
	return size - f.balloon.choose(f.free, size, nil, forecastPercent).Size()*49/50
}

// Moved is how much stays mapped where leaving lies, at best, after a shrink to size.
func (f Forecast) Moved(size int64, leaving lvm.Ranges) int64 {
	return leaving.Minus(f.balloon.choose(f.free, f.balloon.LV.Size-size, leaving, forecastPercent)).Size()
}
