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

func namesTime(name string) bool {
	w := table.Words(name)
	return quantityOf(name) == unknown && (table.Has(w, "time", "timestamp", "date", "datetime", "ts", "t", "epoch", "unix", "elapsed") ||
		len(w) > 0 && len(w[len(w)-1]) > 1 && table.TimeUnit(w[len(w)-1]) != 0)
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
	usable := func(i int) bool { return table.IsValue(t.Sample[i]) && t.Names[i] != ignored }
	isDate := func(i int) bool {
		return usable(i) && (table.IsDate(t.Sample[i]) || strings.Contains(t.Sample[i], ":"))
	}
	isNamed := func(i int) bool { return usable(i) && namesTime(t.Names[i]) }
	first := slices.IndexFunc(t.Sample, table.IsValue)
	var found []int
	for _, test := range []func(int) bool{
		func(i int) bool { return isDate(i) && isNamed(i) }, isDate, isNamed,
		func(i int) bool { return i == first && usable(i) && quantityOf(t.Names[i]) == unknown },
	} {
		if found = where(t, test); len(found) > 0 {
			break
		}
	}
	if c.time, err = t.Pick("the time", "--time-column", given, found); c.time < 0 {
		return fmt.Errorf("no column holds times, or %w", t.Unclear("the time", "--time-column"))
	}
	return err
}

// pickValues takes columns of no known kind for the space in use only if there is nothing better.
func (c *diskColumns) pickValues(h Hints) error {
	t, kinds := c.table, map[int]quantity{}
	for i, name := range t.Names {
		if kind := quantityOf(name); i != c.time && !namesTime(name) && !table.IsDate(t.Sample[i]) && labelOf(name) == "" &&
			(kind != unknown || table.IsValue(t.Sample[i])) {
			if kinds[i] = kind; strings.HasSuffix(t.Sample[i], "%") && (kind == unknown || kind == used) {
				kinds[i] = usedPercent
			}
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
			for _, other := range having(kind) {
				delete(kinds, other)
			}
			kinds[i] = kind
		}
	}
	if len(having(used)) == 1 && (len(having(size)) > 1 || len(having(free)) > 1) { // those of other disks
		c.values = having(used)
	} else if c.values = having(used, free, size); len(having(used)) == 0 {
		if c.values = having(free, size, usedPercent, freePercent); len(having(free, usedPercent, freePercent)) == 0 {
			c.values = having(unknown, size)
		}
	}
	switch n := len(having(unknown)); {
	case len(c.values) == 0 && len(having(inodes)) > 0:
		return errors.New("these are inodes, not the space in use: record df without -i")
	case len(c.values) == 0, n > 1 && slices.Contains(c.values, having(unknown)[0]) && t.Names[c.values[0]] == "":
		return t.Unclear(used.String(), "--column")
	}
	for _, i := range c.values {
		c.quantities = append(c.quantities, kinds[i])
	}
	return nil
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

// unit is the name of a column's unit, and its bytes. df names its unit in the column of sizes alone.
func (c *diskColumns) unit(column int) (string, float64) {
	words := table.Words(c.table.Names[column])
	for i, w := range slices.Backward(words) {
		if table.SizeUnit(w) != 0 && (len(w) > 1 || i == len(words)-1) {
			if unit := strings.Replace(strings.ToUpper(w), "IB", "iB", 1); len(w) <= 3 {
				return unit, table.SizeUnit(w)
			}
			return w, table.SizeUnit(w)
		}
	}
	for _, name := range c.table.Names {
		if block, ok := strings.CutSuffix(strings.ToLower(name), "-blocks"); ok {
			n, _ := strconv.ParseFloat(strings.TrimSuffix(block, table.UnitOf(block)), 64)
			n *= cmp.Or(table.SizeUnit(table.UnitOf(block)), 1)
			return "blocks of " + api.Size(n).String(), n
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
	}
	if wide {
		r.labels[labelColumn] = withoutQuantity(c.table.Names[c.values[n]])
	}
	return r
}
