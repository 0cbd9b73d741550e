package input

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"highwater/internal/api"
	"highwater/internal/table"
)

// sample has a time in seconds, on its source's clock.
type sample struct{ at, value float64 }

// series is one quantity of one disk.
type series struct {
	labels   Labels
	quantity quantity
	// name is that of its column or metric, for a message.
	name string
	// unit is the bytes in the unit that a metric's name gives, or 0.
	unit float64
	// source counts from 1. rival is the name of another series from it, of the same disk and quantity.
	source  int
	rival   string
	samples []sample
	// places has each sample's position in its file, counted in what place names.
	places []int32
	place  string
}

// Set gathers series from any number of sources, and joins them into disks. The zero value is ready for use.
type Set struct {
	// Account is of the last source, with the notes of all.
	Account
	// unsorted are the series of the source that is being read.
	unsorted []*series
	sources  int
	disks    map[string]*diskSeries
	order    []*diskSeries
}

// ReadFile takes CSV, or JSON from Prometheus or CloudWatch. name stands for a disk that has no labels.
func (s *Set) ReadFile(name string, r io.Reader, h Hints) error {
	unit, err := unitFlag("--unit", h.Unit, "B, KiB, MiB, GiB or TiB", table.SizeUnit)
	if err != nil {
		return err
	}
	text, isJSON, err := readText(r)
	if err != nil {
		return err
	} else if isJSON {
		if err := s.readJSON(text, h, unit); err != nil {
			return err
		}
		return s.join(name)
	}
	known := func(name string) bool {
		return namesTime(name) || quantityOf(name) != unknown && quantityOf(name) != unrelated
	}
	return withTable(text, "rows like 2026-01-31T15:04:05Z,1073741824", known, func(t *table.Table) error {
		if err := s.readCSV(t, h, unit); err != nil {
			return err
		}
		return s.join(name)
	})
}

// checkSize says what is wrong with a number of bytes, if anything is.
func checkSize(n float64) string {
	switch {
	case n < 0:
		return "is negative: give the space in use, not its change"
	case n > 1024*api.TiB:
		return "is over the limit of 1 PiB: check the column and its unit"
	}
	return ""
}

func (s *Set) noteUnit(name string, values []float64) {
	peak := 0.0
	for _, v := range values {
		if v > peak {
			peak = v
		}
	}
	if name == "" && peak > 0 && peak < api.GiB {
		s.note("Sizes were read as bytes, and peak at only %s; if they are KiB, MiB or GiB, say so with --unit.", api.Size(peak))
	} else if name = strings.ToUpper(name); table.SizeUnit(name) > 1 && (len(name) == 2 && name[1] == 'B' || len(name) > 7 && name[2] != 'B') {
		s.note("Sizes in %s were read as powers of 1,024, as in GiB.", name)
	}
}

// join adds a source's series to their disks. Where sources overlap in time, the earlier one counts.
func (s *Set) join(file string) error {
	defer func() { s.unsorted = nil }()
	if s.sources++; s.disks == nil {
		s.disks = map[string]*diskSeries{}
	}
	for _, r := range s.unsorted {
		if err := r.sort(); err != nil {
			return err
		} else if r.labels.String() == "" {
			r.labels = Labels{labelFile: file}
		}
		key, kind := r.labels.String(), r.quantity
		d := s.disks[key]
		if d == nil {
			d = &diskSeries{labels: r.labels}
			s.disks[key], s.order = d, append(s.order, d)
		}
		isAvail := func(r *series) bool { return strings.Contains(r.name, "avail") }
		switch have := d.series[kind]; {
		case have == nil, kind == free && isAvail(r) && !isAvail(have): // free space includes what only root may use
			d.series[kind], r.source = r, s.sources
		case kind == free && isAvail(have) && !isAvail(r):
		case have.source == s.sources || kind == unknown && have.name != r.name:
			have.rival = r.name
		default:
			have.samples, have.source = append(have.samples, r.samples...), s.sources
			slices.SortStableFunc(have.samples, func(a, b sample) int { return cmp.Compare(a.at, b.at) })
			have.samples = slices.CompactFunc(have.samples, func(a, b sample) bool { return a.at == b.at })
		}
	}
	return nil
}

// sort puts the oldest sample first. It goes by most steps, so that one stray row is the one that gets reported.
func (r *series) sort() error {
	falls := 0
	for i := 1; i < len(r.samples); i++ {
		falls += cmp.Compare(r.samples[i-1].at, r.samples[i].at)
	}
	if falls > 0 {
		slices.Reverse(r.samples)
		slices.Reverse(r.places)
	}
	for i := 1; i < len(r.samples); i++ {
		switch p, last, here, before := r.samples[i], r.samples[i-1], r.places[i], r.places[i-1]; {
		case p.at == last.at && p.value != last.value:
			return fmt.Errorf("%s %d has the time of %[1]s %[3]d, but another value: "+
				"keep one row for each time, or tell disks apart with --name-column", r.place, here, before)
		case p.at < last.at && last.at-p.at <= MaxDays*day:
			return fmt.Errorf("%s %d is out of order, %s before %[1]s %[4]d: sort by time, with dates, and in UTC if the clocks changed",
				r.place, here, duration(last.at-p.at), before)
		case !(p.at >= last.at && p.at-r.samples[0].at <= MaxDays*day):
			return fmt.Errorf("%s %d is %.6g days from %[1]s %[4]d, and a trace may span at most %d: export a shorter range, or check --time-unit",
				r.place, here, (p.at-r.samples[0].at)/day, r.places[0], MaxDays)
		}
	}
	r.samples, r.places = slices.Clip(slices.Compact(r.samples)), nil
	return nil
}
