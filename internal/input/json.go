package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"highwater/internal/table"
)

type namedSeries struct {
	Metric Labels
	Values []sample
}

// reply is that of Prometheus's range query, or what aws cloudwatch get-metric-data prints.
type reply struct {
	Status, Error string
	Warnings      []string
	Data          struct {
		ResultType string
		Result     []namedSeries
	}

	MetricDataResults []struct {
		Label      string
		Timestamps []time.Time
		Values     []float64
	}
	NextToken string
}

// UnmarshalJSON takes Prometheus's [time, "value"], either part with or without quotes.
func (p *sample) UnmarshalJSON(data []byte) error {
	const around = "[]\" \t\r\n"
	at, value, _ := bytes.Cut(data, []byte(","))
	var errAt, errValue error
	p.at, errAt = strconv.ParseFloat(string(bytes.Trim(at, around)), 64)
	if value = bytes.Trim(value, around); len(value) == 0 || string(value) == "null" {
		p.value = math.NaN()
	} else {
		p.value, errValue = strconv.ParseFloat(string(value), 64)
	}
	if errAt != nil || errValue != nil || math.IsNaN(p.at) || math.IsInf(p.at, 0) {
		return fmt.Errorf(`the sample %.60s is not like [1767225600, "1073741824"]`, bytes.Join(bytes.Fields(data), nil))
	}
	return nil
}

func (s *Set) readJSON(text string, h Hints, unit float64) error {
	if h.Used != "" {
		return errors.New("--column is for CSV, and this is JSON: use --series")
	}
	r, err := decodeReply([]byte(text))
	switch {
	case err != nil:
		return err
	case len(r.Data.Result)+len(r.MetricDataResults) == 0:
		return errors.New("the query matched no series: check its labels and its time range")
	case r.NextToken != "":
		return errors.New("this is only the first page of CloudWatch's answer: use agentctl estimate --cloudwatch")
	}
	for _, m := range r.MetricDataResults {
		values := make([]sample, min(len(m.Timestamps), len(m.Values)))
		for i := range values {
			values[i] = sample{float64(m.Timestamps[i].Unix()), m.Values[i]}
		}
		words := strings.Fields(m.Label) // dimensions, and the metric's name
		name := words[max(0, slices.IndexFunc(words, func(w string) bool { return quantityOf(w) != unknown })):][:min(1, len(words))]
		rest := strings.TrimSpace(strings.Replace(m.Label, strings.Join(name, ""), "", 1))
		r.Data.Result = append(r.Data.Result, namedSeries{Labels{"__name__": strings.Join(name, ""), "label": rest}, values})
	}
	var counts tally
	if err := s.addReply(r, cmp.Or(unit, 1), &counts); err != nil {
		return err
	}
	if unit == 0 {
		s.noteUnit("", []float64{counts.peak})
	}
	counts.sumUp(s, cmp.Or(h.Unit, "bytes"))
	return nil
}

// decodeReply also takes the bare list that promtool prints.
func decodeReply(text []byte) (r reply, err error) {
	var into any = &r
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		into = &r.Data.Result
	}
	err = json.Unmarshal(text, into)
	_, otherShape := errors.AsType[*json.UnmarshalTypeError](err)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return r, fmt.Errorf("line %d: the JSON is broken or cut short: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	switch kind := strings.ToLower(r.Data.ResultType); {
	case strings.EqualFold(r.Status, "error"):
		return r, fmt.Errorf("this is Prometheus's reply to a query that failed: %.300q", r.Error)
	case kind != "" && kind != "matrix":
		return r, fmt.Errorf("the result is a %.20q, which has no history: ask /api/v1/query_range, not /api/v1/query", kind)
	case !otherShape && (err != nil || kind != "" || r.MetricDataResults != nil):
		return r, err
	case otherShape || !slices.ContainsFunc(r.Data.Result, func(s namedSeries) bool { return s.Values != nil }):
		return r, errors.New("this JSON is not from Prometheus's /api/v1/query_range or from aws cloudwatch get-metric-data: give those, or CSV")
	}
	return r, nil
}

// tally counts what a source of named metrics gave.
type tally struct {
	names         []string
	rows, missing int
	peak          float64
}

func (t *tally) sumUp(s *Set, unit string) {
	var taken []string
	names := slices.DeleteFunc(slices.Clone(t.names), func(name string) bool {
		return quantityOf(name) == unknown || quantityOf(name) >= inodes
	})
	if len(names) == 0 {
		names = t.names
	}
	for _, name := range names[:min(len(names), 4)] {
		kind, title, in := quantityOf(name), fmt.Sprintf("%.60q", name), unit
		if len(t.names) == 1 && kind == size && mayBeUse(name) {
			kind = used
		}
		if name == "" {
			title = "the values"
		} else if kind.isPercent() {
			in = "%"
		}
		taken = append(taken, fmt.Sprintf("%s as %s (%s)", title, kind, in))
	}
	s.sumUp(taken, t.rows, map[string]int{"without a value": t.missing})
}

func (s *Set) addReply(r reply, unit float64, counts *tally) error {
	for _, warning := range r.Warnings {
		s.note("The source warned: %.300q.", warning)
	}
	kinds := map[string]quantity{}
	for _, one := range r.Data.Result {
		name := one.Metric["__name__"]
		if _, seen := kinds[name]; !seen {
			kinds[name] = quantityOf(name)
		}
		if delete(one.Metric, "__name__"); !slices.Contains(counts.names, name) {
			counts.names = append(counts.names, name)
		}
		into := &series{labels: one.Metric, quantity: kinds[name], name: strconv.Quote(name), place: "sample", samples: one.Values[:0]}
		for i, p := range one.Values {
			if !into.quantity.isPercent() {
				p.value *= unit
			}
			if math.IsNaN(p.value) || math.IsInf(p.value, 0) {
				counts.missing++
			} else if problem := checkSize(p.value); problem != "" {
				return fmt.Errorf("sample %d: %g %s", i+1, p.value, problem)
			} else {
				into.samples, into.places = append(into.samples, sample{table.UnixSeconds(p.at), p.value}), append(into.places, int32(i+1))
				counts.rows, counts.peak = counts.rows+1, max(counts.peak, p.value)
			}
		}
		s.unsorted = append(s.unsorted, into)
	}
	return nil
}
