package demand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/prometheus/common/model"

	"highwater/internal/warehouse"
)

// PrometheusSettings read any engine through PromQL. Each query but Busy must give one number.
type PrometheusSettings struct {
	Connection `yaml:",inline"`
	// Tenant is sent as X-Scope-OrgID, for Mimir and Cortex.
	Tenant  string `yaml:"tenant"`
	Running string `yaml:"running"`
	Waiting string `yaml:"waiting"`
	// SampledAt gives the Unix time of the data. An answer bears only the time of asking, however old its samples.
	SampledAt string `yaml:"sampled_at"`
	// MaxAge is the age at which data is stale, or 90 seconds if not set.
	MaxAge time.Duration `yaml:"max_age"`
	// Held, LongestWait (in seconds) and Arrived (a counter) are optional.
	Held        string `yaml:"held"`
	LongestWait string `yaml:"longest_wait"`
	Arrived     string `yaml:"arrived"`
	// Busy is optional. It gives running queries by a label "group", whose value ends in the group's index.
	Busy string `yaml:"busy"`
}

// Validate reports the first setting at fault, by its key.
func (s PrometheusSettings) Validate() error {
	switch err := s.Connection.Validate(); {
	case err != nil:
		return err
	case s.Running == "":
		return errors.New("running needs a query, such as sum(engine_running_queries)")
	case s.Waiting == "":
		return errors.New("waiting needs a query, such as sum(engine_queued_queries)")
	case s.SampledAt == "":
		return errors.New(
			"sampled_at needs a query, such as min(timestamp(engine_running_queries)), so that stale data is not taken for idleness")
	case s.MaxAge < 0:
		return errors.New("max_age cannot be negative")
	case strings.ContainsFunc(s.Tenant, unicode.IsControl):
		return errors.New("tenant takes a name on one line")
	}
	return nil
}

type prometheus struct {
	settings PrometheusSettings
	client   *client
	metric   string
}

func newPrometheus(s PrometheusSettings) (Source, error) {
	c, err := s.open()
	if err != nil {
		return nil, err
	}
	if s.Tenant != "" {
		c.header.Set("X-Scope-OrgID", s.Tenant)
	}
	s.MaxAge = cmp.Or(s.MaxAge, 90*time.Second)
	return &prometheus{s, c, sampledMetric(s.SampledAt)}, nil
}

func (p *prometheus) Read(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error) {
	sampled, err := p.one(ctx, p.settings.SampledAt, 0)
	if err != nil {
		return warehouse.Demand{}, fmt.Errorf("sampled_at: %w", err)
	}
	// All is judged by Prometheus' clock and at one instant, so a query that starts to run is not missed by both counts.
	at := sampled.Timestamp
	switch age := float64(at)/1000 - float64(sampled.Value); {
	case age > p.settings.MaxAge.Seconds():
		return warehouse.Demand{}, fmt.Errorf("the data is stale: it is %.0f s old, and max_age is %s", age, p.settings.MaxAge)
	case -age > p.settings.MaxAge.Seconds():
		return warehouse.Demand{}, errors.New("sampled_at is in the future: it must give seconds since 1970")
	}
	var running, waiting, held, longest, arrived float64
	for _, q := range []struct {
		key, query string
		into       *float64
	}{
		{"running", p.settings.Running, &running}, {"waiting", p.settings.Waiting, &waiting}, {"held", p.settings.Held, &held},
		{"longest_wait", p.settings.LongestWait, &longest}, {"arrived", p.settings.Arrived, &arrived},
	} {
		if q.query == "" {
			continue
		}
		sample, err := p.one(ctx, q.query, at)
		if err == nil && q.into != &arrived && sample.Value > 1e6 {
			err = fmt.Errorf("the result is %v, and the limit is a million", sample.Value)
		}
		if err != nil {
			return warehouse.Demand{}, fmt.Errorf("%s: %w", q.key, err)
		}
		*q.into = float64(sample.Value)
	}
	d := warehouse.Demand{
		Running: int(math.Ceil(running)), Waiting: int(math.Ceil(waiting)), Held: int(math.Ceil(held)), Arrived: int64(arrived),
	}
	if isIdle(d) {
		if err = p.checkTargets(ctx, at); err != nil {
			return warehouse.Demand{}, err
		}
	}
	if d.Held > 0 {
		d.Limit = "the limit that the source's held query counts"
	}
	if p.settings.LongestWait != "" {
		// Only the oldest is known. The rest are taken to have come at an even pace.
		for n, i := min(d.Waiting, 1000), 0; i < n; i++ {
			d.Waits = append(d.Waits, time.Duration(longest*float64(n-i)/float64(n)*float64(time.Second)))
		}
	}
	if d.Busy, err = p.busy(ctx, groups, at); err != nil {
		return warehouse.Demand{}, fmt.Errorf("busy: %w", err)
	}
	return d, nil
}

// checkTargets fails while a target that has had sampled_at's metric cannot be scraped. Its series vanish, and the
// sum of the others looks fresh. A target that was removed has no up series, and does not count.
func (p *prometheus) checkTargets(ctx context.Context, at model.Time) error {
	if p.metric == "" {
		return nil
	}
	down, err := p.query(ctx, "up == 0 and on (job, instance) count_over_time("+p.metric+"[1d])", at)
	if err != nil || len(down) == 0 {
		return err
	}
	return fmt.Errorf("queries may be running on %.100s, which Prometheus cannot scrape: bring it back, or remove it from the targets",
		down[0].Metric["instance"])
}

// sampledMetric is the selector to which a query applies timestamp(), or empty.
func sampledMetric(query string) string {
	const text = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`
	match := regexp.MustCompile(`\btimestamp\s*\(\s*([\w:]*\s*(?:\{(?:` + text + `|[^}"'])*\})?)\s*\)`).FindStringSubmatch(query)
	if match == nil {
		return ""
	}
	return strings.TrimSpace(match[1])
}

// busy calls a group idle only if it stops gracefully, where that just orders the drains. A scrape is too old for proof.
func (p *prometheus) busy(ctx context.Context, groups []warehouse.Supply, at model.Time) (map[int]int, error) {
	if p.settings.Busy == "" {
		return nil, nil
	}
	samples, err := p.query(ctx, p.settings.Busy, at)
	if err != nil {
		return nil, err
	}
	busy := map[int]int{}
	for _, s := range samples {
		label := string(s.Metric["group"])
		var index int
		if _, err := fmt.Sscanf(label[len(strings.TrimRight(label, "0123456789")):], "%d", &index); err != nil {
			return nil, errors.New(`each series needs a label "group" that ends in the group's index`)
		}
		if slices.ContainsFunc(groups, func(g warehouse.Supply) bool { return g.Index == index && (g.Graceful || s.Value > 0) }) {
			busy[index] += int(math.Ceil(min(float64(s.Value), 1e6)))
		}
	}
	return busy, nil
}

func (p *prometheus) one(ctx context.Context, query string, at model.Time) (model.Sample, error) {
	samples, err := p.query(ctx, query, at)
	switch {
	case err != nil:
		return model.Sample{}, err
	case len(samples) == 0:
		return model.Sample{}, errors.New("the result is empty: the engine is not being scraped, or the query matches nothing")
	case len(samples) > 1:
		return model.Sample{}, fmt.Errorf("the result has %d series: make it one, with sum() or min()", len(samples))
	}
	return samples[0], nil
}

type prometheusAnswer struct {
	Status   string   `json:"status"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	Data     struct {
		Type   string          `json:"resultType"`
		Result json.RawMessage `json:"result"`
	} `json:"data"`
}

// query evaluates at the given time, or now if that is zero.
func (p *prometheus) query(ctx context.Context, query string, at model.Time) ([]model.Sample, error) {
	form := url.Values{"query": {query}}
	if at != 0 {
		form.Set("time", at.String())
	}
	var answer prometheusAnswer
	err := p.client.getJSON(ctx, "/api/v1/query?"+form.Encode(), &answer)
	if refusal, ok := errors.AsType[*statusError](err); ok && json.Unmarshal(refusal.Body, &answer) == nil && answer.Error != "" {
		return nil, fmt.Errorf("the query was refused: %.300s", answer.Error)
	}
	var samples []model.Sample
	switch {
	case err != nil:
		return nil, err
	case answer.Status != "success":
		return nil, errors.New("the answer is not from Prometheus' API: check the source's url")
	case len(answer.Warnings) > 0:
		return nil, fmt.Errorf("the result may be partial: %.300s", answer.Warnings[0])
	case answer.Data.Type == "vector":
		err = json.Unmarshal(answer.Data.Result, &samples)
	case answer.Data.Type == "scalar":
		var s model.Scalar
		err = json.Unmarshal(answer.Data.Result, &s)
		samples = []model.Sample{{Value: s.Value, Timestamp: s.Timestamp}}
	default:
		return nil, fmt.Errorf("the result is a %.20s: the query must give an instant vector or a scalar", answer.Data.Type)
	}
	for _, s := range samples {
		if s.Histogram != nil {
			return nil, errors.New("the result is a histogram, not a count")
		}
		if !(s.Value >= 0 && s.Value < 1e15) {
			return nil, fmt.Errorf("the result is %v, not a count", s.Value)
		}
	}
	return samples, err
}
