package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"highwater/internal/table"
	"highwater/internal/warehouse"
)

const logExample = "a header arrival_seconds,run_seconds and rows like 49,10"

// LogHints give a query log's columns, by name or by number from 1, and the units of its bare numbers. All are optional.
type LogHints struct{ Arrival, Run, Start, End, TimeUnit, RunUnit string }

// The columns of a query log.
const arrival, start, end, run = 0, 1, 2, 3

// queryRole is what a column's name says it holds, and how surely: of two that claim a role, the surer has it.
func queryRole(name string) (role, sureness int) {
	switch w := table.Words(name); {
	case table.Has(w, "by", "user", "inter", "gap", "queue", "queued", "queueing", "wait", "waiting", "cpu",
		"planning", "compilation", "analysis", "id", "bytes", "rows", "status", "state", "used", "number", "count") || name == table.Ignored:
		return -1, 1
	case table.Has(w, "arrival", "arrivals", "arrive", "arrived", "arrivaltime",
		"submit", "submitted", "submission", "create", "created", "creation"):
		return arrival, 2
	case table.Has(w, "start", "started", "starttime", "begin"):
		return start, 1
	case table.Has(w, "end", "ended", "endtime", "finish", "finished", "completed", "stop", "done", "to"):
		return end, 1
	case table.Has(w, "run", "runtime", "running", "exec", "execution") && !table.Has(w, "at", "date", "timestamp"):
		return run, 2
	case table.Has(w, "duration", "elapsed", "took", "latency"):
		return run, 1
	case table.Has(w, "time", "timestamp", "date", "datetime", "ts", "t", "epoch", "at"):
		return arrival, 1
	}
	return -1, 0
}

// Queries reads a CSV log of queries, in any order, and gives them by arrival, counted from the log's start.
func Queries(r io.Reader, h LogHints) (queries []warehouse.Query, a Account, err error) {
	text, isJSON, err := readText(r)
	if err != nil {
		return nil, a, err
	} else if isJSON {
		return nil, a, errors.New("this is JSON, and a query log is CSV: write " + logExample)
	}
	known := func(name string) bool { role, _ := queryRole(name); return role >= 0 }
	err = withTable(text, logExample, known, func(t *table.Table) error {
		l := queryLog{table: t}
		if err := l.pick(h); err != nil {
			return err
		} else if err := l.read(h); err != nil {
			return err
		}
		queries, err = l.queries()
		a.sumUp(l.taken, len(queries), t.LeftOut)
		return err
	})
	return queries, a, err
}

// queryLog has its columns by role. One that the file lacks is at -1, and has no values.
type queryLog struct {
	table   *table.Table
	at      [4]int
	columns [4]table.Column
	values  [4][]float64
	taken   []string
}

func (l *queryLog) pick(h LogHints) (err error) {
	t, given := l.table, [4]string{h.Arrival, h.Start, h.End, h.Run}
	what := [4]string{"a query's arrival", "a query's start", "a query's end", "a query's run time"}
	flags := [4]string{"--arrival-column", "--start-column", "--end-column", "--run-column"}
	values := where(t, func(i int) bool { return table.IsValue(t.Sample[i]) && t.Names[i] != table.Ignored })
	isMoment := func(i int) bool { return strings.Contains(t.Sample[i], ":") && table.IsDate(t.Sample[i]) }
	dated := slices.ContainsFunc(values, isMoment) // then a bare date or a number is no query's start or end
	claims := func(role, sureness int) []int {
		return slices.DeleteFunc(slices.Clone(values), func(i int) bool {
			r, s := queryRole(t.Names[i])
			return r != role || s != sureness || role != run && dated && !isMoment(i)
		})
	}
	var found [4][]int
	for role := range found {
		if found[role] = claims(role, 2); len(found[role]) == 0 {
			found[role] = claims(role, 1)
		}
	}
	if len(found[start]) > 0 && len(claims(arrival, 2)) == 0 {
		found[arrival] = nil
	}
	if len(values) == 2 { // what is not the one is the other
		begins := append(slices.Concat(claims(arrival, 2), found[start], found[arrival]), values[0])[0]
		other := values[0] + values[1] - begins
		if role, sureness := queryRole(t.Names[other]); slices.Contains(found[run], begins) && (role >= 0 || sureness == 0) && role != end {
			found[arrival] = []int{other}
		} else if len(found[run])+len(found[end]) == 0 && (role >= 0 || sureness == 0) {
			found = [4][]int{arrival: {begins}, run: {other}}
		} else if len(found[arrival])+len(found[start]) == 0 && !slices.Contains(slices.Concat(found[run], found[end]), begins) {
			found[arrival] = []int{begins}
		}
	}
	for role := range found {
		if len(found[role]) > 1 && h.Arrival != "" && h.Run != "" {
			found[role] = nil
		}
		if l.at[role], err = t.Pick(what[role], flags[role], given[role], found[role]); err != nil {
			return err
		}
	}
	if l.at[run] >= 0 && table.IsDate(t.Sample[l.at[run]]) || h.Run != "" && l.at[run] == l.at[end] { // an end will do for a run time
		l.at[end], l.at[run] = l.at[run], -1
	}
	switch begins := max(l.at[arrival], l.at[start]) >= 0; {
	case !begins && min(l.at[end], l.at[run]) < 0:
		return t.Unclear(what[arrival], flags[arrival])
	case max(l.at[end], l.at[run]) < 0 || l.at[run] >= 0 && l.at[run] == l.at[arrival]:
		return t.Unclear(what[run], flags[run])
	}
	return nil
}

func (l *queryLog) read(h LogHints) error {
	timeUnit, errTime := unitFlag("--time-unit", h.TimeUnit, "ms, seconds or days", table.TimeUnit)
	runUnit, errRun := unitFlag("--run-unit", h.RunUnit, "us, ms or seconds", table.TimeUnit)
	columns, err := l.table.Columns(slices.DeleteFunc(slices.Clone(l.at[:]), func(i int) bool { return i < 0 })...)
	if err = cmp.Or(errTime, errRun, err); err != nil {
		return err
	}
	for role, what := range []string{"the arrival", "the start", "the end", "the run time"} {
		if l.at[role] < 0 {
			continue
		}
		how := ""
		if l.columns[role], columns = columns[0], columns[1:]; role == run {
			how, err = l.readRuns(cmp.Or(runUnit, l.columns[run].Unit()))
		} else {
			l.values[role], how, err = l.columns[role].Times(timeUnit)
		}
		if err != nil {
			return err
		}
		l.taken = append(l.taken, fmt.Sprintf("%s as %s (%s)", l.table.Title(l.at[role]), what, how))
	}
	return nil
}

// readRuns takes, where rows have their own beginning and end, the one unit in which the run times fill a fair part of that.
func (l *queryLog) readRuns(given float64) (how string, err error) {
	names := []string{"seconds", "ms", "µs", "ns", "minutes", "hours", "days"}
	begins := l.first(arrival, start)
	for _, how = range names {
		unit := table.TimeUnit(how)
		if given != 0 && given != unit {
			continue
		} else if l.values[run], err = l.columns[run].Lengths(unit); err != nil || begins == nil || l.values[end] == nil {
			return how, err
		}
		var ran, lasted float64
		for i, r := range l.values[run] {
			if span := l.values[end][i] - begins[i]; !math.IsNaN(r + span) {
				ran, lasted = ran+r, lasted+span+1 // times may be cut to the second
			}
		}
		if ran <= lasted && (given != 0 || ran > lasted/500 || ran == 0) {
			return how, nil
		}
	}
	return "", fmt.Errorf("%s does not agree with each row's own start and end: check --run-column and --run-unit", l.table.Title(l.at[run]))
}

func (l *queryLog) first(role, other int) []float64 {
	if l.values[role] != nil {
		return l.values[role]
	}
	return l.values[other]
}

func (l *queryLog) queries() ([]warehouse.Query, error) {
	type query struct{ arrival, run float64 }
	var all []query
	came, began, blamed := l.first(arrival, start), l.first(start, arrival), l.columns[run]
	if l.at[run] < 0 {
		blamed = l.columns[end]
	}
	for i := range blamed.Cells {
		var q query
		switch {
		case came == nil:
			q = query{l.values[end][i] - l.values[run][i], l.values[run][i]}
		case l.at[run] < 0:
			q = query{came[i], l.values[end][i] - began[i]}
		default:
			q = query{came[i], l.values[run][i]}
		}
		switch {
		case math.IsNaN(q.run + q.arrival):
			l.table.LeftOut["that never ran or have not ended"]++
		case q.run < 0:
			return nil, blamed.Fault(i, "is a negative run time, or an end before the start: give times in UTC if the clocks changed")
		case q.run > 7*day:
			return nil, blamed.Fault(i, "makes a run of over 7 days, which is the limit: check --run-column and --run-unit")
		default:
			all = append(all, q)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("the log has no queries: write " + logExample)
	} else if all[0].arrival > all[len(all)-1].arrival { // queries that arrive together keep the file's order, from its oldest
		slices.Reverse(all)
	}
	slices.SortStableFunc(all, func(a, b query) int { return cmp.Compare(a.arrival, b.arrival) })
	from := all[0].arrival
	if days := (all[len(all)-1].arrival - from) / day; !(days <= MaxDays) {
		return nil, fmt.Errorf("the log spans %.6g days, and may span at most %d: export a shorter range, or check --time-unit", days, MaxDays)
	}
	// A log that counts from its own start keeps that. Any other begins with the minute of its first query.
	if from = 60 * math.Floor(from/60); from >= 0 && from < 3600 {
		from = 0
	}
	queries := make([]warehouse.Query, len(all))
	for i, q := range all {
		queries[i] = warehouse.Query{Arrival: duration(q.arrival - from), Run: duration(q.run)}
	}
	return queries, nil
}

// duration rounds to about what a Unix time in a float can tell.
func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(10 * time.Microsecond)
}
