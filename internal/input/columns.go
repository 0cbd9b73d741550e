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
	"highwater/internal/table"
)

// Hints settle what a record of disks leaves open. Columns are given by name or by number from 1. All are optional.
type Hints struct {
	Time, Used, Free, Size, Percent string
	// Names are the columns that tell disks apart, with commas between them.
	Names string
	// Unit and TimeUnit are those of bare numbers.
	Unit, TimeUnit string
}

func saysTime(name string) bool {
	return quantityOf(name) == unknown &&
		table.Has(table.Words(name), "time", "timestamp", "date", "datetime", "ts", "t", "epoch", "unix", "elapsed", "clock", "zeit")
}

// namesTime is also true of a name that ends in a unit of time.
func namesTime(name string) bool {
	w := table.Words(name)
	return saysTime(name) || quantityOf(name) == unknown && len(w) > 0 && len(w[len(w)-1]) > 1 && table.TimeUnit(w[len(w)-1]) != 0
}

// diskColumns is where a CSV file keeps what.
type diskColumns struct {
	table *table.Table
	time  int
	// values and labels are columns, and quantities and labelNames say what each holds.
	values, labels []int
	quantities     []quantity
	labelNames     []string
}

func (c *diskColumns) pickTime(given string) (err error) {
	t := c.table
	usable := func(i int) bool { return table.IsValue(t.Sample[i]) && t.Names[i] != table.Ignored }
	isDate := func(i int) bool { return usable(i) && table.IsDate(t.Sample[i]) }
	says := func(i int) bool { return usable(i) && saysTime(t.Names[i]) }
	first := append(where(t, usable), -1)[0]
	var found []int
	for _, test := range []func(int) bool{
		func(i int) bool { return isDate(i) && says(i) }, isDate, says, func(i int) bool { return usable(i) && namesTime(t.Names[i]) },
		func(i int) bool { return i == first && quantityOf(t.Names[i]) == unknown },
	} {
		if found = where(t, test); len(found) > 0 {
			break
		}
	}
	if named := where(t, func(i int) bool { return saysTime(t.Names[i]) }); len(named) == 1 && (len(found) != 1 || !isDate(found[0])) {
		found = named // if its cells are no times, reading them says so
	}
	if c.time, err = t.Pick("the time", "--time-column", given, found); c.time < 0 {
		return fmt.Errorf("no column has times like 2026-01-31T15:04:05Z or seconds, or %w", t.Unclear("the time", "--time-column"))
	}
	return err
}

// pickValues takes columns of no known kind for the space in use only if there is nothing better.
func (c *diskColumns) pickValues(h Hints) error {
	t, kinds := c.table, map[int]quantity{}
	others := where(t, func(i int) bool {
		return i != c.time && !namesTime(t.Names[i]) && !table.IsDate(t.Sample[i]) && t.Names[i] != table.Ignored
	})
	for _, i := range others {
		switch kind := quantityOf(t.Names[i]); {
		case len(others) > 1 && (labelOf(t.Names[i]) != "" && t.Names[i] != "disk" || kind != used && !table.IsValue(t.Sample[i])):
		case strings.HasSuffix(t.Sample[i], "%") && (kind == unknown || kind == used || kind == size):
			kinds[i] = usedPercent
		case kind <= used && strings.EqualFold(c.unitCell(), "percent"):
			kinds[i] = usedPercent
		default:
			kinds[i] = kind
		}
	}
	having := func(wanted ...quantity) []int {
		return where(t, func(i int) bool { kind, ok := kinds[i]; return ok && slices.Contains(wanted, kind) })
	}
	for kind, flag := range map[quantity][2]string{
		used: {"--column", h.Used}, free: {"--free-column", h.Free},
		size: {"--size-column", h.Size}, usedPercent: {"--percent-column", h.Percent},
	} {
		if i, err := t.Pick(kind.String(), flag[0], flag[1], nil); err != nil {
			return err
		} else if i >= 0 {
			for _, other := range having(kind, unknown) {
				delete(kinds, other)
			}
			kinds[i] = kind
		}
	}
	for _, enough := range [][]quantity{{used}, {free, size}, {unknown}, {usedPercent}, {freePercent}, {free}, {size}} {
		if !slices.ContainsFunc(enough, func(kind quantity) bool { return len(having(kind)) == 0 }) {
			c.values = having(append(enough, free, size)...)
			break
		}
	}
	if h.Used != "" && len(having(size))+len(having(free)) > 2 { // those of other disks
		c.values = having(used)
	}
	nameless := func(i int) bool { return kinds[i] == unknown && !strings.ContainsAny(t.Names[i], "/{0123456789") }
	switch {
	case len(c.values) == 0 && len(having(inodes)) > 0:
		return errors.New("these are inodes, not the space in use: record df without -i")
	case len(c.values) == 0, len(having(unknown)) > 1 && slices.ContainsFunc(c.values, nameless):
		return t.Unclear(used.String(), "--column")
	}
	for _, i := range c.values {
		if len(c.values) == 1 && kinds[i] == size && h.Size == "" && mayBeUse(t.Names[i]) && !slices.ContainsFunc(t.Names, isHost) {
			kinds[i] = used
		}
		c.quantities = append(c.quantities, kinds[i])
	}
	return nil
}

// isHost marks a file whose sizes may belong to the readings of another.
func isHost(name string) bool { return labelOf(name) == labelHost }

// unitCell is the first cell of a column named unit.
func (c *diskColumns) unitCell() string {
	if i := slices.IndexFunc(c.table.Names, func(name string) bool { return strings.EqualFold(name, "unit") }); i >= 0 {
		return c.table.Sample[i]
	}
	return ""
}

func (c *diskColumns) pickLabels(given string) error {
	t, names := c.table, make([]string, len(c.table.Names))
	for i, name := range t.Names {
		if names[i] = labelOf(name); name == "" && strings.HasPrefix(t.Sample[i], "/") {
			names[i] = labelMount
		}
	}
	for name := range strings.SplitSeq(given, ",") {
		if i, err := t.Pick("a disk's name", "--name-column", strings.TrimSpace(name), nil); err != nil {
			return err
		} else if i >= 0 {
			names[i] = cmp.Or(names[i], t.Names[i], strconv.Itoa(i+1))
		}
	}
	for i, name := range names {
		if name != "" && i != c.time && !slices.Contains(c.values, i) {
			if slices.Contains(c.labelNames, name) {
				name = fmt.Sprint(name, i+1)
			}
			c.labels, c.labelNames = append(c.labels, i), append(c.labelNames, name)
		}
	}
	return nil
}

// unitIn gives the unit that a name has, and its bytes. A letter alone is one only in brackets, or after a word such as used.
func unitIn(name string) (string, float64) {
	words := table.Words(name)
	for i, w := range slices.Backward(words) {
		if table.SizeUnit(w) == 0 || len(w) == 1 && !strings.ContainsAny(name, ")]") && (i == 0 || plainQuantity(words[i-1]) == unknown) {
			continue
		} else if len(w) <= 3 {
			w = strings.Replace(strings.ToUpper(w), "IB", "iB", 1)
		}
		return w, table.SizeUnit(w)
	}
	return "", 0
}

// unit is that of a column. df names it in the column of sizes alone, and people often in just one.
func (c *diskColumns) unit(column int) (string, float64) {
	if name, bytes := unitIn(c.table.Names[column] + " " + c.unitCell()); bytes != 0 {
		return name, bytes
	}
	for _, name := range c.table.Names {
		if block, ok := strings.CutSuffix(strings.ToLower(name), "-blocks"); ok {
			n, _ := strconv.ParseFloat(strings.TrimSuffix(block, table.UnitOf(block)), 64)
			n *= cmp.Or(table.SizeUnit(table.UnitOf(block)), 1)
			return "blocks of " + api.Size(n).String(), n
		}
	}
	for _, other := range c.values {
		const tooFewForBytes = 7 // digits
		if name, bytes := unitIn(c.table.Names[other]); bytes > 1 && len(c.table.Sample[column]) < tooFewForBytes {
			return name, bytes
		}
	}
	return "", 0
}

// readCSV takes a row for each time and disk, or a column for each disk.
func (s *Set) readCSV(t *table.Table, h Hints, unit float64) error {
	c := &diskColumns{table: t}
	timeUnit, err := unitFlag("--time-unit", h.TimeUnit, "ms, seconds, minutes, hours or days", table.TimeUnit)
	if err = cmp.Or(err, c.pickTime(h.Time)); err != nil {
		return err
	} else if err = cmp.Or(c.pickValues(h), c.pickLabels(h.Names)); err != nil {
		return err
	}
	columns, err := t.Columns(slices.Concat([]int{c.time}, c.values, c.labels)...)
	if err != nil {
		return err
	}
	times, how, err := columns[0].Times(timeUnit)
	if err != nil {
		return err
	}
	taken, labels := []string{fmt.Sprintf("%s as the time (%s)", t.Title(c.time), how)}, columns[1+len(c.values):]
	wide := len(slices.Compact(slices.Sorted(slices.Values(c.quantities)))) < len(c.quantities)
	for n, label := range labels { // a spreadsheet has a merged cell's text only in its first row
		for i := 1; i < len(label.Cells) && (c.labelNames[n] == labelHost || c.labelNames[n] == labelMount); i++ {
			label.Cells[i] = cmp.Or(label.Cells[i], label.Cells[i-1])
		}
	}
	empty := make([]bool, len(times))
	for n, kind := range c.quantities {
		column, name, bytes := columns[1+n], h.Unit, unit
		if kind.isPercent() {
			name, bytes = "%", 1
		} else if unit == 0 {
			name, bytes = c.unit(c.values[n])
		}
		values, err := column.Sizes(bytes)
		if err != nil {
			return err
		}
		name = cmp.Or(table.UnitOf(t.Sample[c.values[n]]), name)
		s.noteUnit(name, values)
		byLabels := map[string]*series{}
		var key []byte
		for i, v := range values {
			if math.IsNaN(v + times[i]) {
				empty[i] = !wide && n == 0 || empty[i]
				continue
			} else if problem := checkSize(v); problem != "" {
				return column.Fault(i, problem)
			}
			key = key[:0]
			for _, label := range labels {
				key = append(append(key, label.Cells[i]...), 0)
			}
			into := byLabels[string(key)]
			if into == nil {
				into = c.newSeries(n, wide, strings.Split(string(key), "\x00"))
				byLabels[string(key)], s.unsorted = into, append(s.unsorted, into)
			}
			if name == "" {
				v *= cmp.Or(into.unit, 1)
			}
			into.samples, into.places = append(into.samples, sample{times[i], v}), append(into.places, column.Lines[i])
		}
		if what := kind.String(); n < 3 {
			if slices.Contains(c.labelNames, labelMetric) {
				what = "what " + t.Title(c.labels[slices.Index(c.labelNames, labelMetric)]) + " names"
			}
			taken = append(taken, fmt.Sprintf("%s as %s (%s)", t.Title(c.values[n]), what, cmp.Or(name, "bytes")))
		} else if n == 3 {
			taken = append(taken, fmt.Sprint(len(c.values)-n, " more such columns"))
		}
	}
	t.LeftOut["without a value"] = len(slices.DeleteFunc(empty, func(e bool) bool { return !e }))
	s.sumUp(taken, len(times)-t.LeftOut["without a value"], t.LeftOut)
	return nil
}

func (c *diskColumns) newSeries(n int, wide bool, cells []string) *series {
	r := &series{labels: Labels{}, quantity: c.quantities[n], place: "line", name: c.table.Title(c.values[n])}
	for i, name := range c.labelNames {
		r.labels[name] = cells[i]
	}
	if metric := r.labels[labelMetric]; quantityOf(metric) != unknown {
		r.quantity, r.name = quantityOf(metric), strconv.Quote(metric)
		r.labels[labelMetric] = withoutQuantity(metric)
		_, r.unit = unitIn(metric)
	}
	if wide {
		r.labels[labelColumn] = withoutQuantity(c.table.Names[c.values[n]])
	}
	return r
}
