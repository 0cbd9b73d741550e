package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

const (
	logExample = "write a header arrival_seconds,run_seconds and rows like 49,10"
	maxRun     = 7 * day
)

// ErrLogTooLarge refuses a query log past MaxBytes or MaxRows.
var ErrLogTooLarge = errors.New("a query log may have at most 256 MiB and 5 million rows: export a shorter range, or fewer columns")

var errRun = errors.New("is not a run time: write seconds, or a time like 1m30s")

// LogHints name a query log's columns, by name or by number from 1, where its header does not make them clear.
type LogHints struct{ Arrival, Run string }

// logRow is one query's cells.
type logRow struct {
	line                int
	arrival, start, run string
}

type logQuery struct {
	line         int
	arrival, run float64
}

type logReader struct {
	logLayout
	arrivals, starts, runs times
	queries                []logQuery
	notes                  []string
}

// LoadQueries reads a CSV log of queries, in any order, and gives them by arrival, counted from the log's start.
// The notes tell a person what was assumed or left out.
func LoadQueries(r io.Reader, h LogHints) ([]warehouse.Query, []string, error) {
	text, err := readText(r, ErrLogTooLarge)
	if err != nil {
		return nil, nil, err
	}
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		return nil, nil, errors.New("the log is empty")
	case trimmed[0] == '{' || strings.HasPrefix(trimmed, "[{") || strings.HasPrefix(trimmed, "[\n"):
		return nil, nil, errors.New("this is JSON, and a query log is CSV: " + logExample)
	case strings.Count(trimmed, "\n") > MaxRows:
		return nil, nil, ErrLogTooLarge
	}
	l := &logReader{}
	if l.logLayout, err = findLogColumns(text, h); err != nil {
		return nil, nil, err
	}
	l.arrivals.unit, l.starts.unit, l.runs.unit = l.unit(l.arrival), l.unit(l.start), l.unit(l.run)
	if err := l.readRows(text); err != nil {
		return nil, nil, err
	}
	if len(l.header.cells) > 2 {
		l.note("Arrivals are from the column %.60q, and run times from %.60q.", l.header.cell(l.arrival), l.header.cell(l.run))
	}
	queries, err := l.sorted()
	return queries, l.notes, err
}

func (l *logReader) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

func (l *logReader) readRows(text string) error {
	var unsure []logRow
	var footer error // a row of words is a mistake only if queries follow it
	footerLine, missing, bare, width := 0, 0, false, len(l.header.cells)
	for r := range rows(text, l.separator) {
		if len(r.cells) <= max(l.arrival, l.run, width-1)+1 &&
			slices.ContainsFunc(r.cells, func(c string) bool { return numeric(c) && swallowsRows(c, l.separator) }) {
			return fmt.Errorf("line %d: a quote is not closed: close it or remove it", r.line)
		}
		if r.comment || r.line <= l.top {
			continue
		}
		next := logRow{r.line, r.cell(l.arrival), r.cell(l.start), r.cell(l.run)}
		if l.clock {
			next.arrival += " " + r.cell(l.arrival+1)
		}
		if !numeric(next.arrival) && (len(next.arrival) < len(time.DateOnly) || !l.arrivals.reads(next.arrival)) {
			if repeated := next.arrival != "" && strings.HasPrefix(l.header.cell(l.arrival), r.cell(l.arrival)); !repeated && footer == nil {
				footer, footerLine = next.fault(next.arrival, errTime), r.line
			}
			continue
		}
		if footer != nil {
			return footer
		}
		if width = cmp.Or(width, len(r.cells)); l.separator != '\t' && len(r.cells) > width && numeric(r.cell(width)) {
			return fmt.Errorf("line %d: %.60q has more cells than the first row: remove any separator within a number, or put the number in quotes",
				r.line, strings.Join(r.cells, string(l.separator)))
		}
		if isMissing(next.run) {
			missing++
			continue
		}
		bare = bare || l.runs.unit == 0 && !l.ends && strings.Trim(next.run, "0123456789.,") == ""
		if err := l.add(next); errors.As(err, new(unsureError)) {
			unsure = append(unsure, next)
		} else if err != nil {
			return err
		}
	}
	if footer != nil {
		l.note("Line %d and those after it have no arrival, and were left out.", footerLine)
	}
	if missing > 0 {
		l.note("Queries without a run time were left out: %d.", missing)
	}
	if bare {
		l.note("Run times were read as seconds; for another unit, name the column like run_ms.")
	}
	for _, r := range unsure {
		mark := cmp.Or(l.arrivals.decimal, l.runs.decimal)
		if mark == 0 && l.separator != ';' && !strings.Contains(r.arrival+r.run, ",") { // semicolons go with decimal commas
			mark = '.'
		}
		for _, column := range []*times{&l.arrivals, &l.starts, &l.runs} {
			column.decimal = cmp.Or(column.decimal, mark)
		}
		if err := l.add(r); err != nil {
			return err
		}
	}
	return nil
}

func (r logRow) fault(cell string, err error) error { return reading{line: r.line}.fault(cell, err) }

// add reads both cells even if the first is unsure, since the second may teach its column something.
func (l *logReader) add(r logRow) error {
	arrival, errArrival := l.arrivals.parse(r.arrival)
	run, errLength := l.runTime(r, arrival)
	switch {
	case errArrival != nil:
		return r.fault(r.arrival, errArrival)
	case errLength != nil:
		return errLength
	case run < 0 && l.ends:
		return r.fault(r.run, errors.New("is before the query's start: check the columns, and give times in UTC if the clocks changed"))
	case run < 0:
		return r.fault(r.run, errors.New("is a negative run time: correct it, or remove the row"))
	case run > maxRun:
		return r.fault(r.run, errors.New("makes a run of over 7 days, which is the limit: check the column, and name its unit like run_ms"))
	}
	l.queries = append(l.queries, logQuery{r.line, arrival, run})
	return nil
}

func (l *logReader) runTime(r logRow, start float64) (run float64, err error) {
	if l.ends {
		if run, err = l.runs.parse(r.run); err != nil {
			return 0, r.fault(r.run, err)
		}
		if l.start != l.arrival {
			if start, err = l.starts.parse(r.start); err != nil {
				return 0, r.fault(r.start, err)
			}
		}
		return run - start, nil
	}
	number, name := cutUnit(r.run)
	if unit := timeUnit(name); name == "" || unit != 0 {
		if n, err := l.runs.numbers.parse(number); err == nil {
			return n * cmp.Or(unit, l.runs.unit, 1), nil
		} else if !errors.Is(err, errNumber) {
			return 0, r.fault(r.run, err)
		}
	}
	if run, ok := parseClock(r.run); ok && strings.Count(r.run, ":") == 2 {
		return run, nil
	} else if ok {
		return 0, r.fault(r.run, errors.New("could be hours or minutes: write it like 0:01:30"))
	}
	d, err := time.ParseDuration(strings.ReplaceAll(strings.ToLower(r.run), " ", ""))
	if err != nil {
		return 0, r.fault(r.run, errRun)
	}
	return d.Seconds(), nil
}

func (l *logReader) sorted() ([]warehouse.Query, error) {
	if len(l.queries) == 0 {
		return nil, errors.New("the log has no queries: " + logExample)
	}
	// Queries that arrive together keep the file's order, which is backwards if it has the newest first.
	byLine := func(a, b logQuery) int { return a.line - b.line }
	slices.SortFunc(l.queries, byLine)
	direction := 1
	if l.queries[0].arrival > l.queries[len(l.queries)-1].arrival {
		direction = -1
	}
	slices.SortFunc(l.queries, func(a, b logQuery) int { return cmp.Or(cmp.Compare(a.arrival, b.arrival), direction*byLine(a, b)) })
	first, last := l.queries[0], l.queries[len(l.queries)-1]
	if days := (last.arrival - first.arrival) / day; days > MaxDays || math.IsNaN(days) {
		return nil, fmt.Errorf(
			"line %d is %.6g days after line %d, and a log may span at most %d: export a shorter range, or check the unit of the arrivals",
			last.line, days, first.line, MaxDays)
	}
	const year2000, year2100 = 36526, 73051 // in a spreadsheet's count of days
	if n := float64(len(l.queries)); l.arrivals.unit == 0 && l.arrivals.decimal != 0 &&
		first.arrival > year2000 && last.arrival < year2100 && last.arrival-first.arrival < n-1 {
		return nil, fmt.Errorf(`line %d: %g could be seconds or a spreadsheet's date: name the column "arrival_seconds" or "arrival_days"`,
			first.line, first.arrival)
	}
	// A log that counts from its own start keeps that. Any other begins with the minute of its first query.
	start := 0.0
	if first.arrival < 0 || first.arrival >= 3600 {
		start = 60 * math.Floor(first.arrival/60)
	}
	queries := make([]warehouse.Query, len(l.queries))
	for i, q := range l.queries { // a Unix time in a float is little finer than this
		queries[i] = warehouse.Query{
			Arrival: duration(q.arrival - start).Round(10 * time.Microsecond), Run: duration(q.run).Round(10 * time.Microsecond),
		}
	}
	return queries, nil
}
