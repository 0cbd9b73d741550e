package agent

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"highwater/ebs"
	"highwater/internal/api"
)

// Metrics is what an agent tells Prometheus. Gauges are read from Status at each scrape.
type Metrics struct {
	*prometheus.Registry
	calls, events, held *prometheus.CounterVec
	growths, steps      *prometheus.HistogramVec
}

// NewMetrics makes the metrics of one agent.
func NewMetrics() *Metrics {
	r := prometheus.NewRegistry()
	r.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with, buckets := promauto.With(r), prometheus.ExponentialBuckets(0.25, 2, 11)
	return &Metrics{
		Registry: r,
		calls: with.NewCounterVec(prometheus.CounterOpts{Name: "highwater_ec2_calls_total", Help: "Calls to EC2."},
			[]string{"action", "result"}),
		events: with.NewCounterVec(prometheus.CounterOpts{Name: "highwater_events_total", Help: "Events recorded."}, []string{"mount", "kind"}),
		held: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "highwater_held_seconds_total", Help: "Time that writers waited, in holds that have ended.",
		}, []string{"mount"}),
		growths: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "highwater_growth_seconds", Help: "Time from a trigger to the space.", Buckets: buckets,
		}, []string{"trigger"}),
		steps: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "highwater_growth_step_seconds", Help: "Time of each step of a growth.", Buckets: buckets,
		}, []string{"step"}),
	}
}

// ObserveCall counts a call to EC2.
func (m *Metrics) ObserveCall(action string, failure ebs.Kind) {
	m.calls.WithLabelValues(action, cmp.Or(string(failure), "ok")).Inc()
}

func (m *Metrics) observeEvent(e api.Event) {
	m.events.WithLabelValues(e.Path, string(e.Kind)).Inc()
	if e.Kind == api.EventHoldEnded {
		m.held.WithLabelValues(e.Path).Add(e.Seconds)
	}
	if e.Kind != api.EventGrow {
		return
	}
	m.growths.WithLabelValues(e.Cause.Trigger).Observe(e.Seconds)
	for _, step := range e.Steps {
		m.steps.WithLabelValues(step.Name).Observe(step.Seconds)
	}
}

func (m *Metrics) watch(a *Agent) { m.MustRegister(statusCollector{a}) }

type statusCollector struct{ agent *Agent }

// Describe names nothing, since the series come and go with the mounts.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("highwater_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	conditions := func(path string, list []api.Condition) {
		seen := map[string]bool{}
		for _, c := range list {
			if !seen[c.Name] {
				gauge("condition", "A condition that holds now.", 1,
					prometheus.Labels{"mount": path, "condition": c.Name, "severity": string(c.Severity)})
			}
			seen[c.Name] = true
		}
	}
	s := c.agent.Status()
	gauge("build_info", "The agent's version.", 1, prometheus.Labels{"version": s.Version})
	conditions("", s.Conditions)
	for _, m := range s.Mounts {
		mount := prometheus.Labels{"mount": m.Path}
		conditions(m.Path, m.Conditions)
		paused := 0.0
		if m.Paused {
			paused = 1
		}
		gauge("paused", "1 while the mount's triggers are paused.", paused, mount)
		holding := 0.0
		if held, ok := m.Held(); ok {
			holding = time.Since(held.Since).Seconds()
		}
		gauge("hold_seconds", "How long the mount's writers have been waiting, or 0.", holding, mount)
		out <- c.agent.Metrics.held.WithLabelValues(m.Path) // also at zero, so that the first hold shows as an increase
		gauge("max_size_bytes", "The mount's maximum size.", float64(m.MaxBytes), mount)
		if m.Volumes != nil {
			gauge("volumes", "EBS volumes under the mount.", float64(len(m.Volumes)), mount)
			gauge("monthly_cost_dollars", "List price of the mount's volumes.", m.MonthlyCost, mount)
		}
		if m.Spare != nil {
			gauge("spare_bytes", "Paid space that the present use does not need.", float64(m.Spare.Bytes), mount)
			gauge("spare_monthly_cost_dollars", "Its list price.", m.Spare.MonthlyCost, mount)
		}
		if u := m.Usage; u != nil { // unknown is absent, never zero
			gauge("size_bytes", "The filesystem's size.", float64(u.Size), mount)
			gauge("used_bytes", "Its size less what is available.", float64(u.Used), mount)
			gauge("inodes", "The filesystem's inodes.", float64(u.Inodes), mount)
			gauge("inodes_used", "Inodes in use.", float64(u.InodesUsed), mount)
			gauge("fill_rate_bytes_per_second", "How fast use is rising.", u.Rate, mount)
			if u.SecondsToFull != nil {
				gauge("time_to_full_seconds", "Time until full at that rate, without growth.", *u.SecondsToFull, mount)
			}
		}
	}
}
