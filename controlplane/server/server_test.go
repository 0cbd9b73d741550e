package server

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/settings"
	"highwater/internal/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func local(t *testing.T) *settings.Settings {
	t.Parallel()
	s := settings.Default()
	s.Listen, s.DataDir = "127.0.0.1:0", t.TempDir()
	return s
}

func start(t *testing.T, s *settings.Settings) (_ *Server, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	running := must(Start(ctx, Options{Version: "test", Settings: s, Log: zerolog.Nop()}))
	stop = func() {
		if cancel(); running.Wait() != nil {
			t.Error(running.Wait())
		}
	}
	t.Cleanup(stop)
	return running, stop
}

func (s *Server) client(t *testing.T, role api.Role, caFile string) *api.Server {
	token := must(s.CreateToken(t.Context(), api.TokenRequest{Name: string(role), Role: role}))
	return must(api.NewServer(api.Address{URL: s.URL(), CAFile: caFile}, token.Secret))
}

func (s *Server) node(t *testing.T, name string) *api.Server {
	c, secret := s.client(t, api.RoleEnrol, ""), rand.Text()
	if err := c.Enrol(t.Context(), api.Enrolment{Name: name, Secret: secret}); err != nil {
		t.Fatal(err)
	}
	return c.As(secret)
}

func (s *Server) scrape(t *testing.T) string {
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL()+"/metrics", nil))
	req.Header.Set("Authorization",
		"Bearer "+must(s.CreateToken(t.Context(), api.TokenRequest{Name: "prometheus", Role: api.RoleViewer})).Secret)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body)))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func TestItRefusesTheNetworkWithoutTLS(t *testing.T) {
	s := local(t)
	s.Listen = "192.0.2.1:8470"
	if _, err := Start(t.Context(), Options{Settings: s}); err == nil || !strings.Contains(err.Error(), "in the clear") {
		t.Errorf("got %v", err)
	}
}

func TestItServesTLSAndKeepsACertificateThatCannotBeReadAgain(t *testing.T) {
	s, donor := local(t), httptest.NewTLSServer(nil)
	donor.Close()
	pair := donor.TLS.Certificates[0]
	s.TLS = settings.TLS{CertFile: filepath.Join(s.DataDir, "cert"), KeyFile: filepath.Join(s.DataDir, "key")}
	if _, err := Start(t.Context(), Options{Settings: s}); err == nil || !strings.Contains(err.Error(), "tls.cert_file") {
		t.Errorf("without the files: %v", err)
	}
	for file, block := range map[string]*pem.Block{
		s.TLS.CertFile: {Type: "CERTIFICATE", Bytes: pair.Certificate[0]},
		s.TLS.KeyFile:  {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))},
	} {
		if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	running, _ := start(t, s)
	if _, err := running.client(t, api.RoleViewer, s.TLS.CertFile).Nodes(t.Context(), nil); err != nil ||
		!strings.HasPrefix(running.URL(), "https://") {
		t.Errorf("%s: %v", running.URL(), err)
	}

	c := &certificate{files: s.TLS, log: zerolog.Nop()}
	first := must(c.get(nil))
	c.read = time.Time{}
	renewed := must(c.get(nil))
	c.read, c.files.KeyFile = time.Time{}, os.DevNull
	if first == renewed || must(c.get(nil)) != renewed {
		t.Error("the files are not read again, or a failed reading replaced the certificate")
	}
}

func TestTheFirstAdminIsMadeOnce(t *testing.T) {
	s := local(t)
	running, stop := start(t, s)
	secret, file, err := running.FirstAdmin(t.Context())
	if err != nil || must(api.ReadToken(file)) != secret || must(os.Stat(file)).Mode() != 0o600 {
		t.Fatalf("%s: %v", file, err)
	}
	stop()
	running, _ = start(t, s)
	if again, _, err := running.FirstAdmin(t.Context()); again != secret {
		t.Fatalf("a restart lost the token: %v", err)
	}
	if err := running.store.RevokeToken(t.Context(), must(running.store.TokenBySecret(t.Context(), secret)).ID,
		"test", true); err != nil {
		t.Fatal(err)
	}
	if again, _, err := running.FirstAdmin(t.Context()); again != "" || err != nil {
		t.Errorf("a revoked admin came back: %v", err)
	}
}

func TestStoppingAnswersTheNodesThatWait(t *testing.T) {
	running, stop := start(t, local(t))
	node, answered := running.node(t, "a"), make(chan error, 9)
	for range cap(answered) {
		go func() {
			_, err := node.Inbox(t.Context(), api.MaxInboxWait)
			answered <- err
		}()
	}
	if err := <-answered; api.StatusOf(err) != http.StatusTooManyRequests { // so the other eight are waiting
		t.Fatal(err)
	}
	stop()
	for range cap(answered) - 1 {
		if err := <-answered; err != nil {
			t.Error(err)
		}
	}
}

func TestASilentNodeIsShownAlertedAndCounted(t *testing.T) {
	s, hooked := local(t), make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { hooked <- string(must(io.ReadAll(r.Body))) }))
	defer hook.Close()
	s = must(settings.Parse([]byte(
		"report_interval: 1s\nsilent_after: 3s\npublic_url: http://localhost:8470/\nalerts: {fire_after: 0, webhooks: {url: '"+hook.URL+"'}}"),
		func(with *settings.Settings) { with.Listen, with.DataDir = s.Listen, s.DataDir }))
	running, _ := start(t, s)
	must(running.node(t, "lonely").Report(t.Context(), api.Report{
		State: &api.NodeState{
			Cluster: "odd-cluster", Status: api.Status{Mounts: []api.Mount{{Path: "/data", Volumes: []api.Volume{{Type: "gp3", GiB: 100}}}}},
		},
		Samples: []api.Sample{{Path: "/data", Size: 1000, Used: 10}},
	}))
	eventually(t, "an alert", func() bool { return len(hooked) > 0 })
	silent := must(running.client(t, api.RoleViewer, "").Nodes(t.Context(), url.Values{"presence": {"silent"}})).Nodes
	if alert := <-hooked; len(silent) != 1 || !strings.Contains(alert, "silent") ||
		!strings.Contains(alert, "http://localhost:8470/nodes/"+silent[0].ID) {
		t.Errorf("silent are %v, and the alert is %s", silent, alert)
	}
	metrics := running.scrape(t)
	for _, line := range []string{
		`highwater_fleet_nodes{presence="silent"} 1`, "highwater_fleet_used_bytes 10",
		"highwater_fleet_monthly_cost_dollars 8", "highwater_fleet_alerts 1",
		"highwater_server_leader 1", `highwater_server_requests_total{code="200",route="POST /api/v1/reports"} 1`,
		`highwater_server_job_runs_total{result="failed",task="retention"} 0`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(metrics, "lonely") || strings.Contains(metrics, "odd-cluster") || strings.Contains(metrics, silent[0].ID) {
		t.Error("a node's text is in the metrics")
	}
	manual := string(must(os.ReadFile("../../docs/server.md")))
	for line := range strings.Lines(metrics) {
		if name, ok := strings.CutPrefix(line, "# TYPE highwater_"); ok && !strings.Contains(manual, strings.Fields(name)[0]) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestEvidenceThatCannotBeReadIsAnError(t *testing.T) {
	running, stop := start(t, local(t))
	c, secret := running.client(t, api.RoleEnrol, ""), rand.Text()
	if err := c.Enrol(t.Context(), api.Enrolment{Name: "a", Instance: "i-a", Secret: secret}); err != nil {
		t.Fatal(err)
	}
	before := time.Now()
	must(c.As(secret).Report(t.Context(), api.Report{
		State: &api.NodeState{
			Status: api.Status{Mounts: []api.Mount{{Path: "/data", Volumes: []api.Volume{{ID: "vol-1", DeleteOnTermination: true}}}}},
		},
	}))
	e := &evidence{s: running}
	if got := must(e.Reported(t.Context(), "i-a")); !got.Enrolled || got.Kept || len(got.Flagged) != 1 ||
		got.Flagged[0] != "vol-1" || got.Due.Before(before.Add(running.Settings.ReportInterval)) {
		t.Fatalf("%+v", got)
	}
	stop()
	if _, err := e.Reported(t.Context(), "i-a"); err == nil {
		t.Error("an old reading counts as evidence")
	}
}
