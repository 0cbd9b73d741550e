// Package httpapi is the central service's HTTP face: the API, the pages, and who may use which.
// Nothing is served but through the table in routes.go.
package httpapi

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"highwater/controlplane/budget"
	"highwater/controlplane/dashboard"
	"highwater/controlplane/fleet"
	"highwater/controlplane/policy"
	"highwater/controlplane/scaler"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Orphans lists and deletes the volumes that nodes left behind.
type Orphans interface {
	Current(ctx context.Context) (api.Orphans, error)
	Delete(ctx context.Context, setID, actor string) (api.Deletion, error)
}

// Options is what the routes work with.
type Options struct {
	Settings   *settings.Settings
	Store      *store.Store
	Fleet      *fleet.Fleet
	Policies   *policy.Policies
	Budgets    *budget.Budgets
	Orphans    Orphans
	Warehouses *scaler.Scaler
	Dashboard  *dashboard.Dashboard
	Metrics    *prometheus.Registry
	Log        zerolog.Logger
}

// Handler serves every route.
type Handler struct {
	Options
	routes  []Route
	mux     *http.ServeMux
	origins *http.CrossOriginProtection
	// publicHost is the name in public_url, or empty.
	publicHost string
	limits     *limits
	metrics    *metrics
	// sampledLog is rate-limited, for messages that anonymous clients or an outage can cause without limit.
	sampledLog zerolog.Logger
	openAPI    func() ([]byte, error)
}

// New builds the route table.
func New(o Options) (*Handler, error) {
	h := &Handler{
		Options: o, mux: http.NewServeMux(), origins: http.NewCrossOriginProtection(),
		limits: newLimits(), metrics: newMetrics(o.Metrics), sampledLog: o.Log.Sample(logSampler()),
	}
	if origin := o.Settings.Origin(); origin != "" {
		u, err := url.Parse(origin)
		if err != nil {
			return nil, err
		}
		if err := h.origins.AddTrustedOrigin(origin); err != nil {
			return nil, err
		}
		h.publicHost = u.Hostname()
	}
	signIn, err := signInRoutes(h)
	if err != nil {
		return nil, err
	}
	spec := newSpec(h.explain)
	h.routes, h.openAPI = append(h.table(spec), signIn...), spec.json()
	for _, route := range h.routes {
		h.mux.Handle(strings.TrimSpace(route.Method+" "+route.Path), h.guard(route))
	}
	return h, nil
}

// Routes is the route table.
func (h *Handler) Routes() []Route { return h.routes }

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	// Agents make nearly all requests, and have no use for the rest.
	if r.URL.Path != prefix+"/inbox" && r.URL.Path != prefix+"/reports" {
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		if h.Settings.TLS.On() {
			header.Set("Strict-Transport-Security", "max-age=31536000")
		}
	}
	h.mux.ServeHTTP(w, r)
}

// checkOrigin keeps other sites' pages out: those that send a request here, and those that point their own name here.
func (h *Handler) checkOrigin(r *http.Request) error {
	if h.origins.Check(r) != nil {
		return problem(http.StatusForbidden,
			"the request came from another site's page; behind a proxy that changes the Host header, set public_url")
	}
	if h.Settings.TLS.On() { // then a borrowed name fails the certificate, and gets no cookie
		return nil
	}
	host := r.Host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if strings.EqualFold(host, "localhost") || h.publicHost != "" && strings.EqualFold(host, h.publicHost) {
		return nil
	}
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err != nil {
		return problem(http.StatusMisdirectedRequest,
			"the server is not configured for this host name: use its IP address or localhost, or set public_url and tls")
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, contentType string, body any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
