//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"highwater/controlplane/demand"
)

func TestPrometheusThatLosesOneCoordinatorIsNotIdle(t *testing.T) {
	t.Parallel()
	coordinator := func(running int) *httptest.Server {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "running", running) }))
		t.Cleanup(s.Close)
		return s
	}
	idle, busy := coordinator(0), coordinator(3)
	dir, address := t.TempDir(), "127.0.0.1:"+freePort()
	write(dir, "prometheus.yml", fmt.Sprintf(
		"scrape_configs: [{job_name: engine, scrape_interval: 1s, static_configs: [{targets: [%q, %q]}]}]",
		idle.Listener.Addr(), busy.Listener.Addr()))
	launch(t, dir, nil, installed(t, "prometheus/bin/prometheus"), "--web.listen-address="+address)
	source := must(demand.New(demand.Settings{Prometheus: &demand.PrometheusSettings{
		Connection: demand.Connection{URL: "http://" + address},
		Running:    "sum(running)", Waiting: "0", SampledAt: `min(timestamp(running{job="engine"}))`,
	}}))
	await(t, "the busy coordinator's queries", func() bool { d, _ := source.Read(t.Context(), nil); return d.Running == 3 })
	busy.Close()
	await(t, "the lost coordinator to be named", func() bool {
		d, err := source.Read(t.Context(), nil)
		if err == nil && d.Running == 0 {
			t.Fatal("it read as idle")
		}
		return err != nil && strings.Contains(err.Error(), busy.Listener.Addr().String()+", which Prometheus cannot scrape")
	})
}
