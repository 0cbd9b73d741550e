package httpapi

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func (*Handler) healthy(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// ready is open to all, so it costs no query: the fleet's mirror reads twice a second, and the lease is written every second.
func (h *Handler) ready(w http.ResponseWriter, _ *http.Request) {
	if !h.Fleet.Current() {
		http.Error(w, "the database is unavailable", http.StatusServiceUnavailable)
		return
	}
	if !h.Store.Writable() {
		http.Error(w, "the database cannot be written: check its free space, and that it is not read-only", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	return &metrics{
		requests: promauto.With(r).NewCounterVec(prometheus.CounterOpts{
			Name: "highwater_server_requests_total", Help: "Requests, by route and status. 499 is a client that hung up.",
		}, []string{"route", "code"}),
		seconds: promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{
			Name: "highwater_server_request_seconds", Help: "Time to answer a request of the API, long polls aside.",
		}, []string{"route"}),
	}
}

func (m *metrics) counterFor(route Route) func(status int, took time.Duration) {
	name := strings.TrimSpace(route.Method + " " + route.Path)
	timed := strings.HasPrefix(route.Path, prefix) && route.Path != prefix+"/inbox"
	return func(status int, took time.Duration) {
		m.requests.WithLabelValues(name, strconv.Itoa(status)).Inc()
		if timed {
			m.seconds.WithLabelValues(name).Observe(took.Seconds())
		}
	}
}

// recorder notes a reply's status.
type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets huma set a deadline for the body.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
