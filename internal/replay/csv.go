package replay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
)

// reading is one row's two cells.
type reading struct {
	line       int
	time, used string
}

// table turns readings into points.
type table struct {
	*samples
	times times
	sizes numbers
	// withUnit and smallBare are the first readings of their kind. Together they mean that a unit was left out.
	withUnit, smallBare reading
	// decimalUnit is a unit like GB, if one was seen.
	decimalUnit string
}

func (s *samples) readCSV(text string, h Hints) error {
	if h.Series != "" {
		return errors.New("--series is for Prometheus's JSON, and this is CSV: use --column")
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	lines := strings.Count(text, "\n")
	if lines > MaxRows {
		return ErrTooLarge
	}
	l, err := findColumns(text, h.Column)
	if err != nil {
		return err
	}
	s.points, s.places = make(Trace, 0, lines+1), make([]int32, 0, lines+1)
	t := table{samples: s}
	t.takeUnits(l)
	if err := t.readRows(text, l); err != nil {
		return err
	}
	return t.check()
}

// takeUnits reads the units that the header names.
func (t *table) takeUnits(l layout) {
	for _, w := range words(l.header.cell(l.time)) {
		t.times.unit = cmp.Or(timeUnit(w), t.times.unit)
	}
	name := words(l.header.cell(l.used))
	if n := len(name); n > 1 && name[n-1] == "b" && sizeUnit(name[n-2]+"b") != 0 { // used_gi_b, as made from usedGiB
		name = append(name[:n-2], name[n-2]+"b")
	}
	for i, w := range slices.Backward(name) {
		// A letter alone is a unit only at the end, and not if it is a drive or the end of a path.
		if len(w) == 1 && (i < len(name)-1 || strings.ContainsAny(l.header.cell(l.used), "/:")) {
			continue
		}
		if t.unit == 0 {
			t.unit = t.sizeUnit(w)
		}
	}
	for _, cell := range l.header.cells { // df names its unit in another column
		if block, ok := strings.CutSuffix(strings.ToLower(cell), "-blocks"); ok && t.unit == 0 {
			if size, err := api.ParseSize(block); err == nil {
				t.unit = float64(size)
			} else if n, err := parseFloat(block); err == nil {
				t.unit = n
			}
		}
	}
}

func (t *table) sizeUnit(name string) float64 {
	unit := sizeUnit(name)
	if unit != 0 && t.decimalUnit == "" && couldBeDecimal(name) {
		t.decimalUnit = name
	}
	return unit
}

func isMissing(cell string) bool {
	return !numeric(cell) && slices.Contains([]string{
		"", "-", "--", "–", "—", "nan", "inf", "+inf", "na", "n/a", "#n/a", "null", "none", "nil", "undefined", `\n`,
	}, strings.ToLower(cell))
}

func (t *table) readRows(text string, l layout) error {
	type postponed struct {
		reading
		index int
	}
	var unsure []postponed
	var footer error // a row of words is a mistake only if readings follow it
	footerLine, width := 0, len(l.header.cells)
	for r := range rows(text, l.separator) {
		if slices.ContainsFunc(r.cells, func(c string) bool { return swallowsRows(c, l.separator) }) {
			return fmt.Errorf("line %d: a quote is not closed: close it or remove it", r.line)
		}
		if r.comment || r.line <= l.header.line {
			continue
		}
		next := reading{r.line, r.cell(l.time), r.cell(l.used)}
		if l.clock {
			next.time += " " + r.cell(l.time+1)
		}
		if !numeric(next.time) && (len(next.time) < len(time.DateOnly) || !t.times.reads(next.time)) {
			if repeated := next.time != "" && strings.HasPrefix(l.header.cell(l.time), next.time); !repeated && footer == nil {
				footer, footerLine = next.fault(next.time, errTime), r.line
			}
			continue
		}
		if footer != nil {
			return footer
		}
		width = cmp.Or(width, len(r.cells))
		if after := r.cell(l.used + 1); l.separator != '\t' && len(r.cells) > width && numeric(after) {
			return fmt.Errorf("line %d: %.60q has more cells than the first row: remove any separator within a number, or put the number in quotes",
				r.line, strings.Join(r.cells, string(l.separator)))
		}
		if isMissing(next.used) {
			t.missing++
			continue
		}
		p, err := t.point(next)
		if _, ok := errors.AsType[unsureError](err); ok {
			unsure = append(unsure, postponed{next, len(t.points)})
		} else if err != nil {
			return err
		}
		t.points, t.places = append(t.points, p), append(t.places, int32(r.line))
	}
	if footer != nil {
		t.note("Line %d and those after it have no time, and were left out.", footerLine)
	}
	for _, u := range unsure {
		t.settle(u.reading, l.separator)
		var err error
		if t.points[u.index], err = t.point(u.reading); err != nil {
			return err
		}
	}
	return nil
}

// swallowsRows is true of a cell whose opening quote has taken in the readings below it.
func swallowsRows(cell string, separator rune) bool {
	_, below, _ := strings.Cut(cell, "\n")
	return numeric(strings.TrimLeft(below, `" `)) && strings.ContainsRune(below, separator)
}

// settle picks the decimal marks that their own columns left open.
func (t *table) settle(r reading, separator rune) {
	t.times.decimal, t.sizes.decimal = cmp.Or(t.times.decimal, t.sizes.decimal), cmp.Or(t.sizes.decimal, t.times.decimal)
	_, unit := cutUnit(r.used)
	switch {
	case t.sizes.decimal != 0:
	case separator != ';' && !strings.Contains(r.time+r.used, ","): // semicolons go with decimal commas
		t.times.decimal, t.sizes.decimal = '.', '.'
	case unit == "" && t.unit == 1 && strings.Contains(r.used, ","): // bytes have no decimals
		t.times.decimal, t.sizes.decimal = '.', '.'
	case unit == "" && t.unit == 1 && strings.Contains(r.used, "."):
		t.times.decimal, t.sizes.decimal = ',', ','
	}
}

func (r reading) fault(cell string, err error) error {
	return fmt.Errorf("line %d: %.60q %w", r.line, cell, err)
}

// point reads both cells even if the first is unsure, since the second may teach its column something.
func (t *table) point(r reading) (Point, error) {
	at, errAt := t.times.parse(r.time)
	used, errUsed := t.size(r)
	if errAt != nil {
		return Point{}, r.fault(r.time, errAt)
	}
	if errUsed != nil {
		return Point{}, r.fault(r.used, errUsed)
	}
	return Point{at, used}, nil
}

func (t *table) size(r reading) (int64, error) {
	number, name := cutUnit(r.used)
	n, err := t.sizes.parse(number)
	unit := cmp.Or(t.unit, 1)
	if name != "" {
		unit, t.withUnit = t.sizeUnit(name), cmp.Or(t.withUnit, r)
	} else if t.unit == 0 && n > 0 && n < api.MiB {
		t.smallBare = cmp.Or(t.smallBare, r)
	}
	if unit == 0 || errors.Is(err, errNumber) {
		return 0, errSize
	}
	if err != nil {
		return 0, err
	}
	return toBytes(n * unit)
}

// check looks for what only the whole file shows.
func (t *table) check() error {
	if t.withUnit.line != 0 && t.smallBare.line != 0 {
		return t.smallBare.fault(t.smallBare.used, fmt.Errorf("has no unit, though line %d has one: add it, or give --unit", t.withUnit.line))
	}
	const year2000, year2100 = 36526, 73051 // in a spreadsheet's count of days
	if n := len(t.points); n > 1 && t.times.unit == 0 && t.times.decimal != 0 &&
		!slices.ContainsFunc(t.points, func(p Point) bool { return p.At < year2000 || p.At > year2100 }) &&
		max(t.points[n-1].At-t.points[0].At, t.points[0].At-t.points[n-1].At) < float64(n-1) {
		return fmt.Errorf(`line %d: %g could be seconds or a spreadsheet's date: name the column "seconds" or "days"`,
			t.places[0], t.points[0].At)
	}
	if t.decimalUnit != "" {
		t.note("Sizes in %s were read as powers of 1,024, as in GiB.", strings.ToUpper(t.decimalUnit))
	}
	if t.withUnit.line == 0 {
		t.doubtUnit()
	}
	return nil
}
