//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"highwater/internal/api"
)

// server is the real highwater-server. Its warehouse is named bi.
type server struct {
	t            *testing.T
	dir, program string
	flags, env   []string
	address      string
	process      *process
	api          *api.Server
}

func newServer(t *testing.T, settings string, env ...string) *server {
	s := &server{t: t, env: env, dir: t.TempDir(), program: filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "highwater-server")}
	if _, err := os.Stat(s.program); err != nil {
		t.Fatalf("%v: run `make test-engines`, or set HIGHWATER_LAB_BIN to the built programs' folder", err)
	}
	s.address = "127.0.0.1:" + freePort()
	s.flags = []string{"--config", write(s.dir, "server.yaml", "listen: "+s.address+"\n"+settings), "--data-dir", s.dir}
	s.api = must(api.NewServer(api.Address{URL: "http://" + s.address}, s.createToken(api.RoleAdmin)))
	s.start()
	return s
}

func (s *server) createToken(role api.Role) string {
	create := exec.Command(s.program, append([]string{"token", "create", "--role", string(role), "--name", "lab"}, s.flags...)...)
	create.Env = []string{"HOME=" + s.dir}
	token, err := create.Output()
	check(s.t, err)
	return strings.TrimSpace(string(token))
}

func (s *server) start() { s.process = launch(s.t, s.dir, s.env, s.program, s.flags...) }

// shows waits until the server says something of the warehouse.
func (s *server) shows(t *testing.T, what string, holds func(api.Warehouse) bool) {
	t.Helper()
	var last api.WarehouseDetail
	var err error
	defer func() {
		if t.Failed() {
			t.Logf("last: %+v, demand %+v, groups %+v, error %v", last, last.Warehouse.Demand, last.Warehouse.Groups, err)
		}
	}()
	await(t, what, func() bool {
		last, err = s.api.Warehouse(t.Context(), "bi")
		return err == nil && last.Warehouse.Groups != nil && holds(last.Warehouse)
	})
}

// actions lists what the server has on record, oldest first.
func (s *server) actions(t *testing.T) (actions []string) {
	page, err := s.api.Decisions(t.Context(), "bi", url.Values{"actions": {"true"}})
	check(t, err)
	for _, d := range slices.Backward(page.Decisions) {
		t.Logf("%s %s", d.Time.Format("15:04:05"), d.Reason)
		for _, a := range d.Actions {
			actions = append(actions, fmt.Sprint(a.Verb, " ", a.Group))
		}
	}
	return actions
}

// line is the server's way to the coordinator. It can be cut while queries and workers keep theirs.
type line struct {
	url string
	cut atomic.Bool
}

func newLine(t *testing.T, to string) *line {
	l := &line{}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(must(url.Parse(to))) }}
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	l.url = s.URL
	return l
}
