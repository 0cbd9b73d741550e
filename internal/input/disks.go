package input

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/api"
	"highwater/internal/replay"
)

// Disk is one filesystem's record.
type Disk struct {
	// Name is its own among the disks of a Set. The other names are empty where the source has none.
	Name, Host, Mount, Device, Filesystem string
	Labels                                Labels
	// Start is the time of its first reading, in seconds on its source's clock.
	Start float64
	Trace replay.Trace
	// Size is its last, in bytes, or 0 if that is not known.
	Size int64
	// Fault, if set, is why it has no trace.
	Fault error
}

type diskSeries struct {
	labels Labels
	series [unrelated + 1]*series
}

// Disks works out each disk's use from the series that it has. given is the size of those whose own is not known, or 0.
func (s *Set) Disks(given int64) []Disk {
	disks, names := make([]Disk, len(s.order)), map[string]int{}
	for i, d := range s.order {
		l := d.labels
		disks[i] = Disk{
			Name: l.name(), Host: l.get(labelHost), Mount: l.get(labelMount), Device: l.get(labelDevice),
			Filesystem: l.get(labelFilesystem), Labels: l,
		}
		disks[i].Fault = d.fill(&disks[i], float64(given))
		names[disks[i].Name]++
		s.order[i] = nil // its samples are no longer needed
	}
	s.disks, s.order = nil, nil
	for i, d := range disks {
		if names[d.Name] > 1 {
			disks[i].Name = d.Labels.String()
		}
	}
	return disks
}

// valueAt is the last value at or before a time, or else the first.
func (r *series) valueAt(at float64) float64 {
	i, found := slices.BinarySearchFunc(r.samples, at, func(s sample, at float64) int { return cmp.Compare(s.at, at) })
	if !found {
		i = max(0, i-1)
	}
	return r.samples[i].value
}

// keepsChanging is true if most steps, and more than one, are of over a hundredth.
func (r *series) keepsChanging() bool {
	changes := 0
	for i := 1; i < len(r.samples); i++ {
		if math.Abs(r.samples[i].value-r.samples[i-1].value) > r.samples[i].value/100 {
			changes++
		}
	}
	return changes > max(1, len(r.samples)/2)
}

// pick gives the series that says most directly what is in use, and the disk's size at any time, which is 0 if it is not known.
func (d *diskSeries) pick(given float64) (from *series, sizeAt func(float64) float64) {
	has := func(kind quantity) bool { return d.series[kind] != nil && len(d.series[kind].samples) > 0 }
	direct := cmp.Or(d.series[used], d.series[unknown])
	from = cmp.Or(direct, d.series[free], d.series[usedPercent], d.series[freePercent])
	switch {
	case has(size) && from == nil && mayBeUse(d.series[size].name):
		from, d.series[size].quantity = d.series[size], used
	case has(size) && has(free) && d.series[used] == nil:
		return d.series[free], d.series[size].valueAt
	case has(size):
		return from, d.series[size].valueAt
	case has(free) && direct != nil && len(direct.samples) > 0:
		return from, func(at float64) float64 { return direct.valueAt(at) + d.series[free].valueAt(at) }
	}
	return from, func(float64) float64 { return given }
}

func (d *diskSeries) fill(disk *Disk, given float64) error {
	from, sizeAt := d.pick(given)
	for _, r := range []*series{from, d.series[size]} {
		if r != nil && r.rival != "" {
			return fmt.Errorf("both %s and %s could be %s of one disk: keep one, or give --column", r.name, r.rival, r.quantity)
		}
	}
	switch {
	case from == nil:
		return errors.New("it has no readings of the space in use, only of its size or its inodes: export used or free bytes, or give --column")
	case from.quantity > used && sizeAt(0) == 0 && d.series[size] == nil:
		return fmt.Errorf("%s is %s, not the space in use: export the disk's size too, or give --size", from.name, from.quantity)
	case from.quantity > used && d.series[size] != nil && d.series[size].keepsChanging():
		return fmt.Errorf("%s keeps changing, so it is no disk's size: if it is the space in use, give it as --column", d.series[size].name)
	case len(from.samples) < 2:
		return fmt.Errorf("a trace needs at least two readings at different times, and this has %d", len(from.samples))
	}
	disk.Start, disk.Trace = from.samples[0].at, make(replay.Trace, len(from.samples))
	for i, p := range from.samples {
		whole, use := sizeAt(p.at), p.value
		switch from.quantity {
		case free:
			use = whole - p.value
		case usedPercent:
			use = whole * p.value / 100
		case freePercent:
			use = whole * (1 - p.value/100)
		default:
		}
		if whole > 0 && (use < 0 || use > 1.01*whole) {
			return fmt.Errorf("%s has %g, which does not fit a disk of %s: check --unit, --size and --size-column",
				from.name, p.value, api.Size(whole))
		}
		// A Unix time in a float is no finer.
		disk.Trace[i], disk.Size = replay.Point{At: math.Round((p.at-disk.Start)*1e6) / 1e6, Used: int64(math.Round(max(0, use)))}, int64(whole)
	}
	disk.Trace = slices.CompactFunc(disk.Trace, func(a, b replay.Point) bool { return a.At == b.At })
	if seconds := disk.Trace.Seconds(); seconds == 0 || seconds > MaxDays*day {
		return fmt.Errorf("it spans %.6g days, and a trace must last, but for at most %d", seconds/day, MaxDays)
	}
	return nil
}

// One is the only disk, or the one that want gives, by labels such as "mountpoint=/data" or by number from 1.
func (s *Set) One(want string, given int64) (Disk, error) {
	all := s.Disks(given)
	var matches []int
	for i, d := range all {
		if want == "" || d.Labels.Match(want) {
			matches = append(matches, i)
		}
	}
	if n, err := strconv.Atoi(want); err == nil && n >= 1 && n <= len(all) {
		matches = []int{n - 1}
	}
	if len(all) == 0 {
		return Disk{}, errors.New("a trace needs at least two readings, and this has none")
	} else if len(matches) != 1 {
		return Disk{}, unclearDisk(all, matches, want)
	}
	d, gap := all[matches[0]], 0.0
	for i := 1; i < len(d.Trace); i++ {
		gap = max(gap, d.Trace[i].At-d.Trace[i-1].At)
	}
	if n := len(d.Trace); n > 10 && gap >= 3600 && gap > 10*(d.Trace.Seconds()-gap)/float64(n-2) {
		s.note("The longest gap between readings is %s; use is taken to change evenly across it.", duration(gap))
	}
	return d, d.Fault
}

func unclearDisk(all []Disk, matches []int, want string) error {
	const shown = 20
	problem := fmt.Sprintf("there are %d series", len(matches))
	if len(matches) == 0 {
		problem = fmt.Sprintf("no series has %q", want)
		for i := range all {
			matches = append(matches, i)
		}
	}
	var list strings.Builder
	for _, i := range matches[:min(len(matches), shown)] {
		fmt.Fprintf(&list, "\n  %d: %.300s", i+1, api.Printable(all[i].Labels.String()))
	}
	if len(matches) > shown {
		fmt.Fprintf(&list, "\n  and %d more", len(matches)-shown)
	}
	return fmt.Errorf("%s: pick one with --series NUMBER, --series LABEL=VALUE or --column, or use agentctl estimate%s", problem, &list)
}
