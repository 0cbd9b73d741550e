//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"highwater/controlplane/demand"
	"highwater/internal/warehouse"
)

func TestPrometheus(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	frozen := time.Now().Add(-2 * time.Minute).UnixMilli()
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w,
			"running{group=\"bi-0\"} 3\nrunning{group=\"bi-1\"} 0\nqueued 2\nqueued_seconds 8\nqueries_total 41\nidle 0\nfrozen 0 %d\n", frozen)
	}))
	defer engine.Close()
	dir, address := t.TempDir(), "127.0.0.1:"+freePort()
	write(dir, "prometheus.yml",
		fmt.Sprintf("scrape_configs: [{job_name: engine, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", engine.Listener.Addr()))
	write(dir, "web.yml",
		fmt.Sprintf("basic_auth_users: {highwater: %q}", must(bcrypt.GenerateFromPassword([]byte("pass word"), bcrypt.MinCost))))
	server := launch(t, dir, nil, installed(t, "prometheus/bin/prometheus"), "--web.listen-address="+address, "--web.config.file=web.yml")

	type settings = demand.PrometheusSettings
	read := func(change func(*settings)) (warehouse.Demand, error) {
		s := settings{
			Connection: demand.Connection{URL: "http://" + address, User: "highwater", PasswordFile: write(dir, "password", "pass word\r\n")},
			Running:    "sum(running)", Waiting: "scalar(queued)", SampledAt: "min(timestamp(running))",
			LongestWait: "queued_seconds", Arrived: "queries_total", Busy: "sum by (group) (running)",
		}
		change(&s)
		return must(demand.New(demand.Settings{Prometheus: &s})).Read(t.Context(), []warehouse.Supply{{Index: 0}, {Index: 1, Graceful: true}})
	}
	plain := func(*settings) {}
	await(t, "the first scrape", func() bool { _, err := read(plain); return err == nil })
	want := warehouse.Demand{
		Running: 3, Waiting: 2, Waits: []time.Duration{8 * time.Second, 4 * time.Second}, Arrived: 41, Busy: map[int]int{0: 3, 1: 0},
	}
	if got := must(read(plain)); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, not %+v", got, want)
	}
	if d, err := read(func(s *settings) { s.Running, s.Waiting = "idle", "idle" }); err != nil || d.Running+d.Waiting != 0 {
		t.Errorf("a fresh zero gave %+v, %v", d, err)
	}

	unknown := func(cause string, change func(*settings)) bool {
		_, err := read(change)
		return err != nil && strings.Contains(err.Error(), cause)
	}
	for cause, change := range map[string]func(*settings){
		"running: the result is empty":    func(s *settings) { s.Running = "sum(misspelt)" },
		"waiting: the result is NaN":      func(s *settings) { s.Waiting = "idle / idle" },
		"running: the result is NaN":      func(s *settings) { s.Running = "scalar(misspelt)" },
		"the result is +Inf":              func(s *settings) { s.Waiting = "queued / idle" },
		"the result is -2":                func(s *settings) { s.Waiting = "-queued" },
		"the result has 2 series":         func(s *settings) { s.Running = "running" },
		"the result is a matrix":          func(s *settings) { s.Running = "running[1m]" },
		"parse error":                     func(s *settings) { s.Running = "sum(" },
		"the data is stale":               func(s *settings) { s.Running, s.SampledAt = "sum(frozen)", "min(timestamp(frozen))" },
		"sampled_at is in the future":     func(s *settings) { s.SampledAt = "time() * 1000" },
		`needs a label "group"`:           func(s *settings) { s.Busy = "queued" },
		"401 Unauthorized: check the sou": func(s *settings) { s.User = "another" },
	} {
		if !unknown(cause, change) {
			d, err := read(change)
			t.Errorf("read %+v, %v, in place of %q", d, err, cause)
		}
	}
	down.Store(true)
	await(t, "a dead engine to be unknown, even behind `or vector(0)`", func() bool {
		return unknown("sampled_at: the result is empty",
			func(s *settings) { s.Running, s.Waiting = "sum(running) or vector(0)", "queued or vector(0)" })
	})
	if server.kill(); !unknown("/api/v1/query", plain) {
		t.Error("a dead Prometheus gave a reading")
	}
}
