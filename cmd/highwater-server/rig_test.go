//go:build services

package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"highwater/internal/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// TestMain builds the real program once.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "highwater-server"))
	defer os.RemoveAll(dir)
	if out, err := exec.Command("go", "build", "-o", dir, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	os.Unsetenv("HIGHWATER_DATABASE")
	m.Run()
}

// replica is a process of the server. It keeps its port when it is started again.
type replica struct {
	t        *testing.T
	dir, url string
	flags    []string
	process  *exec.Cmd
}

func newReplica(t *testing.T, database, yaml string) *replica {
	t.Helper()
	r := &replica{t: t, dir: t.TempDir(), url: "http://127.0.0.1:0"}
	config := filepath.Join(r.dir, "server.yaml")
	if err := os.WriteFile(config, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	r.flags = []string{"--config", config, "--data-dir", r.dir, "--database", database}
	t.Cleanup(func() {
		if r.kill(); t.Failed() {
			t.Logf("%.5000s", regexp.MustCompile(".*Enrolled a node.*\n").ReplaceAllString(r.output(), ""))
		}
	})
	r.start()
	return r
}

func (r *replica) start() {
	r.t.Helper()
	log := must(os.Create(filepath.Join(r.dir, "output")))
	defer log.Close()
	r.process = exec.Command("highwater-server", append(r.flags, "--listen", strings.TrimPrefix(r.url, "http://"))...)
	r.process.Stdout, r.process.Stderr = log, log
	if err := r.process.Start(); err != nil {
		r.t.Fatal(err)
	}
	await(r.t, "the server's address", func() bool { return strings.Contains(r.output(), "Log in") })
	r.url = regexp.MustCompile(`http://[\d.:]+`).FindString(r.output())
}

func (r *replica) kill() {
	_ = r.process.Process.Kill() // it may have ended
	_ = r.process.Wait()
}

func (r *replica) output() string { return string(must(os.ReadFile(filepath.Join(r.dir, "output")))) }

func (r *replica) token(role string) string {
	out, err := exec.Command("highwater-server",
		slices.Concat([]string{"token", "create", "--role", role, "--name", role}, r.flags)...).Output()
	if err != nil {
		r.t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

func (r *replica) as(token string) *api.Server {
	return must(api.NewServer(api.Address{URL: r.url}, token))
}

// enrol gives the node's secret.
func (r *replica) enrol(token, name string) string {
	secret := rand.Text()
	if err := r.as(token).Enrol(r.t.Context(), api.Enrolment{Name: name, Secret: secret}); err != nil {
		r.t.Fatal(err)
	}
	return secret
}

func (r *replica) get(token, path string) (status int, body string) {
	req := must(http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+path, nil))
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode, string(must(io.ReadAll(resp.Body)))
}

func (r *replica) leads(token string) bool {
	_, metrics := r.get(token, "/metrics")
	return strings.Contains(metrics, "\nhighwater_server_leader 1\n")
}

// await gives the time that it took.
func await(t *testing.T, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("never saw " + what)
		}
	}
	return time.Since(began).Round(time.Millisecond)
}

// webhook notes each alert that it gets as "status node".
type webhook struct {
	url  string
	mu   sync.Mutex
	told []string
}

func newWebhook(t *testing.T) *webhook {
	w := &webhook{}
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n struct {
			Status string
			Alerts []api.Alert
		}
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, a := range n.Alerts {
			w.told = append(w.told, n.Status+" "+a.Node)
		}
	}))
	t.Cleanup(s.Close)
	w.url = s.URL
	return w
}

func (w *webhook) heard() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.told)
}

// settings makes alerts quick, so that a false one has the time to show.
func (w *webhook) settings(silentAfter string) string {
	return fmt.Sprintf("report_interval: 1s\nsilent_after: %s\nalerts: {fire_after: 0, clear_after: 0, webhooks: [{url: %q}]}",
		silentAfter, w.url)
}
