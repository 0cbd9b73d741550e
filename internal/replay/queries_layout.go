package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// logLayout says where a query log keeps its times.
type logLayout struct {
	separator rune
	// header has no cells if the file has none. The queries are on the lines after line top.
	header row
	top    int
	// arrival and run are columns. If ends is set, run holds the time at which a query ended, and start that at which it began.
	arrival, run, start int
	ends                bool
	// clock is true if the arrival's time of day is in the column after its date.
	clock bool
}

// logWords splits a name such as "queuedTimeMs" or "Run time (s)".
func logWords(name string) []string {
	return words(regexp.MustCompile(`(\p{Ll})(\p{Lu})`).ReplaceAllString(name, "$1 $2"))
}

// role is what a column's name says it holds, and how surely: of two that claim a role, the surer has it.
func role(name string) (kind string, sureness int) {
	switch w := logWords(name); {
	case hasAny(w, "arrival", "arrivals", "arrive", "arrived", "arrivaltime",
		"submit", "submitted", "submission", "create", "created", "creation"):
		if hasAny(w, "by", "user", "inter", "gap") {
			return "", 0
		}
		return "arrival", 3
	case hasAny(w, "queue", "queued", "queueing", "wait", "waiting", "cpu",
		"planning", "compilation", "analysis", "id", "bytes", "rows", "status", "state"):
		return "", 0
	case hasAny(w, "start", "started", "starttime", "begin"):
		return "arrival", 2
	case hasAny(w, "end", "ended", "endtime", "finish", "finished", "completed"):
		return "end", 1
	case hasAny(w, "run", "runtime", "running", "exec", "execution"):
		if hasAny(w, "at", "date", "timestamp") {
			return "arrival", 1
		}
		return "run", 2
	case hasAny(w, "duration", "elapsed", "took", "latency"):
		return "run", 1
	case hasAny(w, "time", "timestamp", "date", "datetime", "ts", "t", "epoch"):
		return "arrival", 1
	}
	return "", 0
}

// claims are the surest columns for a role.
func (r row) claims(wanted string) (columns []int) {
	best := 1
	for i, cell := range r.cells {
		if kind, sureness := role(cell); kind == wanted && sureness >= best && !numeric(cell) {
			if sureness > best {
				best, columns = sureness, nil
			}
			columns = append(columns, i)
		}
	}
	return columns
}

func (r row) namesLog() bool {
	return !r.isData() && len(r.claims("arrival")) > 0 && len(r.claims("run"))+len(r.claims("end")) > 0
}

func findLogColumns(text string, h LogHints) (l logLayout, err error) {
	separator, head := split(text)
	// A title may hold numbers too, so a clear header counts for more than the first row that looks like a query.
	named := slices.IndexFunc(head, row.namesLog)
	if named > 0 && slices.ContainsFunc(head[:named], func(r row) bool { return r.isData() && numeric(r.cells[0]) && isTime(r.cell(1)) }) {
		named = -1
	}
	first := slices.IndexFunc(head[named+1:], row.isData)
	if first < 0 {
		return l, fmt.Errorf("no row near the top has a query's arrival and run time: %s", logExample)
	}
	first += named + 1
	l = logLayout{separator: separator}
	data := head[first]
	for i, r := range head[:first] {
		switch {
		case numeric(r.cells[0]) && !r.comment && len(r.cells) > 1: // a faulty query, which is reported when it is read
		case i == named, named < 0 && len(r.cells) >= len(data.cells) && !r.isUnits():
			l.header, l.top = r, r.line
		case l.header.line != 0 && r.isUnits():
			for j := range l.header.cells {
				l.header.cells[j] += " " + r.cell(j)
			}
			l.top = r.line
		case l.header.line == 0:
			l.top = r.line
		}
	}
	return l, l.pick(data, h)
}

func (l *logLayout) pick(data row, h LogHints) (err error) {
	var times []int
	for i, cell := range data.cells {
		if isTime(cell) || numeric(cell) {
			times = append(times, i)
		}
	}
	arrivals, runs := l.header.claims("arrival"), l.header.claims("run")
	if len(runs) == 0 && h.Run == "" {
		runs = l.header.claims("end")
	}
	splitsDate := func(i int) bool {
		_, isClock := parseClock(data.cell(i + 1))
		return isClock && !strings.Contains(data.cell(i), ":") && isDate(data.cell(i))
	}
	if len(arrivals) == 2 && arrivals[1] == arrivals[0]+1 && splitsDate(arrivals[0]) {
		arrivals = arrivals[:1]
	}
	if len(times) == 2 { // with two times, what is not the one is the other
		other := func(taken []int) []int {
			return slices.DeleteFunc(slices.Clone(times), func(i int) bool {
				return slices.Contains(taken, i) || hasAny(logWords(l.header.cell(i)), "used", "bytes", "id", "rows", "wait", "queued", "cpu")
			})
		}
		switch {
		case len(runs) == 0 && len(arrivals) != 1:
			arrivals, runs = times[:1], other(times[:1])
		case len(runs) == 0:
			runs = other(arrivals)
		case len(arrivals) == 0:
			arrivals = other(runs)
		}
	}
	if l.arrival, err = l.column(data, h.Arrival, arrivals, "--arrival-column", "arrival"); err != nil {
		return err
	}
	if l.run, err = l.column(data, h.Run, runs, "--run-column", "run time"); err != nil {
		return err
	}
	if l.run == l.arrival {
		return fmt.Errorf("column %d cannot be both the arrival and the run time: give --arrival-column and --run-column", l.run+1)
	}
	kind, _ := role(l.header.cell(l.run))
	l.ends, l.start, l.clock = kind == "end", l.arrival, l.run != l.arrival+1 && splitsDate(l.arrival)
	for i, cell := range l.header.cells {
		if kind, sureness := role(cell); kind == "arrival" && sureness == 2 && (!l.clock || i != l.arrival+1) {
			l.start = i
		}
	}
	return nil
}

func (l *logLayout) column(data row, given string, claims []int, flag, what string) (int, error) {
	if given == "" && len(claims) == 1 {
		return claims[0], nil
	}
	width := max(len(data.cells), len(l.header.cells))
	choices := fmt.Sprintf("a number from 1 to %d", width)
	if len(l.header.cells) > 0 {
		choices = fmt.Sprintf("one of %.300q", strings.Join(l.header.cells, ", "))
	}
	if given == "" {
		return 0, fmt.Errorf("it is not clear which column is a query's %s: give %s with %s", what, flag, choices)
	}
	if i := slices.IndexFunc(l.header.cells,
		func(c string) bool { return slices.Equal(logWords(c), logWords(given)) || strings.EqualFold(c, given) }); i >= 0 {
		return i, nil
	}
	if n, err := strconv.Atoi(given); err == nil && n >= 1 && n <= width {
		return n - 1, nil
	}
	return 0, fmt.Errorf("%s: there is no column %.60q: give %s", flag, given, choices)
}

// unit is the seconds in the unit that a column's name gives, or 0.
func (l *logLayout) unit(column int) (unit float64) {
	for _, w := range logWords(l.header.cell(column)) {
		unit = cmp.Or(timeUnit(w), unit)
	}
	return unit
}
