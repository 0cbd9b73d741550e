package server

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"highwater/controlplane/alerts"
	"highwater/internal/api"
)

// metrics has no label whose values a node chooses, so their number does not grow with the fleet.
type metrics struct {
	server *Server
	leader prometheus.Gauge
	jobs   *prometheus.CounterVec
}

func newMetrics(s *Server, r *prometheus.Registry) *metrics {
	with := promauto.With(r)
	m := &metrics{
		server: s,
		leader: with.NewGauge(prometheus.GaugeOpts{Name: "highwater_server_leader", Help: "1 on the replica that runs the background jobs."}),
		jobs: with.NewCounterVec(prometheus.CounterOpts{Name: "highwater_server_job_runs_total", Help: "Runs of the background jobs."},
			[]string{"task", "result"}),
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "highwater_server_build_info", Help: "The release.", ConstLabels: prometheus.Labels{"version": s.Version},
	}).Set(1)
	for _, j := range s.jobs() {
		m.jobs.WithLabelValues(j.name, "ok")
		m.jobs.WithLabelValues(j.name, "failed")
	}
	r.MustRegister(m, s.scaler, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Describe is empty, so that a metric that cannot be read can be left out of a scrape instead of being zero.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, label ...string) {
		desc := prometheus.NewDesc("highwater_"+name, help, label[:len(label)/2], nil)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, label[len(label)/2:]...)
	}
	now, err := m.server.fleet.Recent()
	if err != nil {
		return
	}
	ctx, t := context.Background(), now.Totals("")
	for presence, n := range map[api.Presence]int{api.Live: t.Live, api.Silent: t.Silent, api.Ended: t.Ended} {
		gauge("fleet_nodes", "Nodes, by presence.", float64(n), "presence", string(presence))
	}
	troubled := map[api.Severity]int{}
	for n := range now.Nodes() {
		troubled[n.Severity]++
	}
	for _, severity := range []api.Severity{api.Warning, api.Critical} {
		gauge("fleet_troubled_nodes", "Nodes, by their worst condition.", float64(troubled[severity]), "severity", string(severity))
	}
	gauge("fleet_volumes", "Volumes under the watched mounts.", float64(t.Volumes))
	gauge("fleet_size_bytes", "Size of the watched mounts.", float64(t.Size))
	gauge("fleet_used_bytes", "Use of the watched mounts.", float64(t.Used))
	gauge("fleet_fill_bytes_per_second", "Sum of the live nodes' fill rates.", t.Rate)
	gauge("fleet_monthly_cost_dollars", "Cost of the volumes.", t.MonthlyCost)
	gauge("fleet_spare_bytes", "Paid space that present use does not need.", float64(t.Spare))
	gauge("fleet_spare_monthly_cost_dollars", "Cost of the spare space.", t.SpareMonthlyCost)
	if fixed, err := now.FixedCost(ctx, ""); err == nil {
		gauge("fleet_fixed_monthly_cost_dollars", "What fixed disks would cost.", fixed)
	}
	if firing, err := alerts.Current(ctx, m.server.store); err == nil {
		gauge("fleet_alerts", "Alerts that are firing.", float64(firing.Total))
		gauge("fleet_alert_delivery_failing", "1 while a webhook is behind.", float64(min(1, len(firing.DeliveryError))))
	}
	if left, err := m.server.orphans.Current(ctx); err == nil && left.Checked != nil {
		gauge("fleet_orphan_sets", "Sets of unattached volumes.", float64(len(left.Sets)))
		gauge("fleet_orphan_monthly_cost_dollars", "Cost of the unattached volumes.", left.MonthlyCost)
		gauge("fleet_orphans_checked_timestamp_seconds", "When EC2 last answered.", float64(left.Checked.Unix()))
	}
}
