package scaler

import (
	"context"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// Describe is empty, so that a metric that cannot be read can be left out of a scrape instead of being zero.
func (*Scaler) Describe(chan<- *prometheus.Desc) {}

// Collect gives the same figures on every replica.
func (s *Scaler) Collect(out chan<- prometheus.Metric) {
	for _, p := range s.plans {
		w, st, err := s.view(context.Background(), p)
		if err != nil {
			return
		}
		m := meter{out, p.Name}
		m.readings(w, st)
		m.settings(w)
		m.add(prometheus.CounterValue, "group_seconds_total", "Time for which groups were up.", st.GroupSeconds)
		for _, verb := range []warehouse.Verb{warehouse.Start, warehouse.Drain, warehouse.Stop} {
			m.add(prometheus.CounterValue, "actions_total", "Steps that were decided on.", float64(st.Actions[verb]), "verb", string(verb))
		}
		for _, c := range w.Conditions {
			m.gauge("condition", "1 while a condition holds.", 1, "condition", "severity", c.Name, string(c.Severity))
		}
	}
}

type meter struct {
	out  chan<- prometheus.Metric
	name string
}

// add takes the labels' names, and then their values.
func (m meter) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	desc := prometheus.NewDesc("highwater_warehouse_"+name, help, labels[:len(labels)/2], prometheus.Labels{"warehouse": m.name})
	m.out <- prometheus.MustNewConstMetric(desc, kind, value, labels[len(labels)/2:]...)
}

func (m meter) gauge(name, help string, value float64, labels ...string) {
	m.add(prometheus.GaugeValue, name, help, value, labels...)
}

func (m meter) readings(w api.Warehouse, st state) {
	if w.Checked != nil {
		m.gauge("checked_timestamp_seconds", "When the leader last decided.", float64(w.Checked.Unix()))
	}
	if d := w.Demand; d != nil {
		for state, n := range map[string]int{"running": d.Running, "waiting": d.Waiting, "held": d.Held} {
			m.gauge("queries", "Queries, by state.", float64(n), "state", state)
		}
	}
	for rank, seconds := range st.Waits {
		m.gauge("wait_seconds", "How long the waiting queries have waited.", seconds, "percentile", strconv.Itoa(rank))
	}
	if g := w.Groups; g != nil {
		for state, n := range map[string]int{"ready": g.Ready, "starting": g.Starting, "draining": g.Draining} {
			m.gauge("groups", "Groups that are up, by state.", float64(n), "state", state)
		}
		m.gauge("wanted_groups", "Groups that should be ready or starting.", float64(st.Wanted))
		m.gauge("hourly_cost_dollars", "Cost of the groups that are up.", w.HourlyCost)
	}
}

func (m meter) settings(w api.Warehouse) {
	m.gauge("info", "The warehouse's settings.", 1, "policy", "source", "target", "simulated",
		w.Policy, w.Source, w.Target, strconv.FormatBool(w.Simulated))
	m.gauge("max_groups", "The most groups that there may be.", float64(w.MaxGroups))
	c := w.Control
	for name, on := range map[string]bool{
		"pinned": c.Pinned != nil, "paused": c.Paused, "suspended": c.Suspended, "observe_only": c.ObserveOnly,
	} {
		value := 0.0
		if on {
			value = 1
		}
		m.gauge("control", "1 while an operator overrides the policy.", value, "control", name)
	}
}
