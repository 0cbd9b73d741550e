package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// words splits a name such as "usedBytes", "used_bytes" or "Used (GiB)", in lower case.
func words(name string) []string {
	name = strings.ToLower(strings.NewReplacer("%", " percent ", "Time", " time").Replace(name))
	name = strings.NewReplacer("unused", " free ", "used", " used ", "usage", " usage ").Replace(name)
	return strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func hasAny(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(wanted, w) })
}

func namesTime(w []string) bool {
	return hasAny(w, "time", "timestamp", "date", "datetime", "ts", "t", "epoch", "unix", "elapsed") ||
		slices.ContainsFunc(w, func(w string) bool { return len(w) > 1 && timeUnit(w) != 0 })
}

func namesUse(w []string) bool { return hasAny(w, "used", "usage", "use") }

// notUse is true of a name for something other than bytes in use. A difference, such as size - avail, may be.
func notUse(w []string) bool {
	if hasAny(w, "percent", "percentage", "pct", "ratio", "inodes", "inode", "i") || hasAny(w, "node") && hasAny(w, "files") {
		return true
	}
	free := hasAny(w, "free", "avail", "available", "remaining")
	whole := hasAny(w, "capacity", "total") || hasAny(w, "size") && (free || hasAny(w, "filesystem"))
	return free != whole && !namesUse(w)
}

func (r row) namesColumns() bool {
	return slices.ContainsFunc(r.cells, func(c string) bool { w := words(c); return namesTime(w) || namesUse(w) })
}

func (r row) isUnits() bool {
	return !slices.ContainsFunc(r.cells, func(c string) bool {
		w := words(c)
		return len(w) > 1 || len(w) == 1 && sizeUnit(w[0]) == 0 && timeUnit(w[0]) == 0 && w[0] != "utc"
	})
}

// layout says where a CSV file keeps its times and sizes.
type layout struct {
	separator rune
	// header has no cells if the file has none. Its line is the last before the readings.
	header     row
	time, used int
	// clock is true if the time of day is in the column after the date.
	clock bool
}

func findColumns(text, column string) (layout, error) {
	separator, head := split(text)
	head = belowTitles(head)
	first := slices.IndexFunc(head, row.isData)
	if first < 0 {
		const fix = "write rows like 2026-01-31T15:04:05Z,1073741824"
		if i := slices.IndexFunc(head, func(r row) bool { return numeric(r.cells[0]) }); i >= 0 {
			return layout{}, fmt.Errorf("line %d: %.60q is not a time and a size: %s",
				head[i].line, strings.Join(head[i].cells, string(separator)), fix)
		}
		return layout{}, fmt.Errorf("no row near the top has a time and a size: %s", fix)
	}
	data := head[first]
	l := layout{separator: separator, header: findHeader(head[:first], data)}
	for _, r := range head[first:] { // a cell that is empty in the first row may be filled further down
		for i, cell := range r.cells {
			if !r.comment && isMissing(data.cell(i)) && numeric(cell) && i < max(len(l.header.cells), len(data.cells)) {
				data.cells = append(data.cells, make([]string, max(0, i+1-len(data.cells)))...)
				data.cells[i] = cell
			}
		}
	}
	l.time = l.timeColumn(data)
	_, isClock := parseClock(data.cell(l.time + 1))
	l.clock = isClock && !strings.Contains(data.cell(l.time), ":") && isDate(data.cell(l.time))
	var err error
	l.used, err = l.usedColumn(data, column)
	return l, err
}

// belowTitles drops the rows above a clear header, since a title may hold dates and numbers too.
func belowTitles(head []row) []row {
	for i, r := range head {
		at := slices.IndexFunc(r.cells, func(c string) bool { return namesTime(words(c)) })
		used := slices.IndexFunc(r.cells, func(c string) bool { return namesUse(words(c)) })
		switch {
		case r.comment:
		case r.isData() && numeric(r.cells[0]) && slices.ContainsFunc(r.cells[1:], isSize):
			return head
		case !r.isData() && at >= 0 && used >= 0 && at != used:
			return head[i:]
		}
	}
	return head
}

// findHeader picks, among the rows above the readings, the one that names the columns. A row of units below it joins it.
func findHeader(above []row, data row) row {
	best, bestScore := row{}, 0
	for _, r := range above {
		broken := numeric(r.cells[0]) || bestScore > 0 && slices.ContainsFunc(r.cells, isSize) && !r.namesColumns()
		if broken && len(r.cells) > 1 && !r.comment { // a reading with a bad cell is not to pass for a header
			break
		}
		score := 0
		if r.namesColumns() && len(r.cells) > 1 && (!r.comment || len(r.cells) == len(data.cells)) {
			score += 2
		}
		if !r.comment && len(r.cells) == len(data.cells) {
			score += 3
		}
		switch {
		case bestScore > 0 && r.isUnits() && len(r.cells) <= len(best.cells):
			for i, unit := range r.cells {
				if len(words(unit)) > 0 {
					best.cells[i] += " " + unit
				}
			}
		case score > 0 && score >= bestScore:
			best, bestScore = r, score
		}
		best.line = r.line
	}
	return best
}

func (l layout) timeColumn(data row) int {
	if i := slices.IndexFunc(data.cells, isDate); i >= 0 {
		return i
	}
	for i, name := range l.header.cells {
		if w := words(name); namesTime(w) && !namesUse(w) && numeric(data.cell(i)) {
			return i
		}
	}
	for i, cell := range data.cells {
		if numeric(cell) && !namesUse(words(l.header.cell(i))) {
			return i
		}
	}
	return slices.IndexFunc(data.cells, numeric)
}

func (l layout) usedColumn(data row, column string) (int, error) {
	if n, err := strconv.Atoi(column); err == nil && n >= 1 && n <= len(data.cells) && n-1 != l.time {
		return n - 1, nil
	}
	var all []string
	var sizes, named, refused []int
	for i, cell := range data.cells {
		name := l.header.cell(i)
		if i == l.time || l.clock && i == l.time+1 {
			continue
		}
		if column != "" && strings.EqualFold(name, column) {
			return i, nil
		}
		all = append(all, fmt.Sprintf("%d is %.60q", i+1, cmp.Or(name, cell)))
		switch w := words(name); {
		case notUse(w) || strings.HasSuffix(cell, "%"):
			refused = append(refused, i)
		case namesUse(w):
			named = append(named, i)
		case isSize(cell) && (name != "" || len(l.header.cells) == 0) && !namesTime(w):
			sizes = append(sizes, i)
		}
	}
	choices := strings.Join(all[:min(len(all), 20)], ", ")
	if len(named) > 0 {
		sizes = named
	}
	switch {
	case column != "":
		return 0, fmt.Errorf("--column: there is no column of sizes %q: %s", column, choices)
	case len(sizes) == 1:
		return sizes[0], nil
	case len(sizes) > 1:
		return 0, fmt.Errorf("line %d: several columns could be the space in use: pick one with --column, where %s", data.line, choices)
	case len(refused) > 0:
		return 0, fmt.Errorf("line %d: %.60q is not the space in use: export used bytes, or name their column with --column",
			data.line, cmp.Or(l.header.cell(refused[0]), data.cell(refused[0])))
	}
	for i, cell := range data.cells {
		if i != l.time && numeric(cell) && (!l.clock || i != l.time+1) {
			return i, nil // reading it will say what is wrong with it
		}
	}
	return 0, fmt.Errorf("line %d: no column has a size: add one with used bytes", data.line)
}
