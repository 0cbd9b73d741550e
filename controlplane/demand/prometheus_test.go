package demand

import "testing"

// internal/lab/engines has the tests against a real Prometheus.
func TestPrometheusFindsTheSampledMetric(t *testing.T) {
	for query, want := range map[string]string{
		"min(timestamp(running))":                        "running",
		`min(timestamp( a:b {pool=~"x{2})", c='}'} ))`:   `a:b {pool=~"x{2})", c='}'}`,
		`timestamp({__name__="running"})`:                `{__name__="running"}`,
		"timestamp(sum(running))":                        "",
		"min(engine_last_timestamp(x)) or engine_report": "",
	} {
		if got := sampledMetric(query); got != want {
			t.Errorf("%s gave %q", query, got)
		}
	}
}
