package httpapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"highwater/controlplane/budget"
	"highwater/controlplane/dashboard"
	"highwater/controlplane/fleet"
	"highwater/controlplane/orphans"
	"highwater/controlplane/policy"
	"highwater/controlplane/scaler"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// rig is a handler on a real store, whose clock can be put forward.
type rig struct {
	*Handler
	t            *testing.T
	ahead        atomic.Int64
	admin, enrol string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t *testing.T, changes ...func(*settings.Settings)) *rig {
	t.Helper()
	t.Parallel()
	r, s := &rig{t: t}, must(settings.Parse(nil, changes...))
	now := func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	db := must(store.Open(t.Context(), store.Options{DataDir: t.TempDir(), Now: now}))
	nodes := must(fleet.New(t.Context(), db, s, zerolog.Nop(), time.Now))
	var running sync.WaitGroup
	running.Go(func() { nodes.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		db.Close()
	})
	r.Handler = must(New(Options{
		Settings: s, Store: db, Fleet: nodes, Dashboard: must(dashboard.New()), Metrics: prometheus.NewRegistry(), Log: zerolog.Nop(),
		Orphans:  must(orphans.New(t.Context(), s.Orphans, s.Prices, db, nil, zerolog.Nop())),
		Policies: policy.New(db, nodes.Snapshot, s.Prices), Budgets: budget.New(db, nodes.Snapshot, time.Now),
		Warehouses: must(scaler.New(s.Warehouses, db, func() (scaler.Nodes, error) { return nodes.Snapshot() }, zerolog.Nop())),
	}))
	r.admin, r.enrol = r.token(api.RoleAdmin, 0).Secret, r.token(api.RoleEnrol, 0).Secret
	return r
}

func (r *rig) token(role api.Role, seconds int64) api.Token {
	return must(r.Store.CreateToken(context.Background(),
		api.TokenRequest{Name: "the " + string(role), Role: role, LifetimeSeconds: seconds}, "test"))
}

type response struct {
	*httptest.ResponseRecorder
	t    *testing.T
	what string
}

// call sends a body that is text as it is, and any other as JSON. Headers come in pairs.
func (r *rig) call(token, method, path string, body any, headers ...string) response {
	var reader io.Reader
	if text, ok := body.(string); ok {
		reader = strings.NewReader(text)
	} else if body != nil {
		reader = strings.NewReader(string(must(json.Marshal(body))))
	}
	req := httptest.NewRequestWithContext(r.t.Context(), method, "http://127.0.0.1:8470"+path, reader)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		switch req.Header.Set(headers[i], headers[i+1]); headers[i] {
		case "Host":
			req.Host = headers[i+1]
		case "Transfer-Encoding":
			req.ContentLength = -1
		}
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return response{w, r.t, method + " " + path}
}

func (r response) is(status int, phrases ...string) response {
	r.t.Helper()
	if r.Code != status {
		r.t.Fatalf("%s: got %d, want %d: %.400s", r.what, r.Code, status, r.Body)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Body.String(), phrase) {
			r.t.Fatalf("%s: the reply lacks %q: %.2000s", r.what, phrase, r.Body)
		}
	}
	return r
}

func read[T any](r response) (value T) {
	r.t.Helper()
	if err := json.Unmarshal(r.is(http.StatusOK).Body.Bytes(), &value); err != nil {
		r.t.Fatal(err)
	}
	return value
}

func (r *rig) get(path string) response { return r.call(r.admin, http.MethodGet, prefix+path, nil) }

func (r *rig) post(token, path string, body any) response {
	return r.call(token, http.MethodPost, prefix+path, body)
}

func (r *rig) logIn(token, next string, headers ...string) response {
	form := url.Values{"token": {token}, "next": {next}}.Encode()
	return r.call("", http.MethodPost, "/login", form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// cookie logs in, and gives the Cookie header.
func (r *rig) cookie(token string) string {
	cookie, _, _ := strings.Cut(r.logIn(token, "/").is(http.StatusSeeOther).Header().Get("Set-Cookie"), ";")
	return cookie
}

type node struct{ id, secret string }

// node enrols one, and reports its /data as half full.
func (r *rig) node(name string) node {
	r.t.Helper()
	secret := rand.Text()
	r.post(r.enrol, "/enrolments", api.Enrolment{Name: name, Instance: "i-" + name, Secret: secret}).is(http.StatusOK)
	r.post(secret, "/reports", api.Report{
		Sent: time.Now(), Digest: "1", State: &api.NodeState{Cluster: "etl", Status: api.Status{Mounts: []api.Mount{{Path: "/data"}}}},
		Samples: []api.Sample{{Path: "/data", Size: 100 * api.GiB, Used: 50 * api.GiB}},
	}).is(http.StatusOK)
	if err := r.Fleet.Refresh(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	return node{r.Fleet.Known(store.HashOf(secret)).ID, secret}
}
