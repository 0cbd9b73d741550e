package demand

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/warehouse"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fetch(ctx context.Context, c Connection, path string) (string, error) {
	client, err := c.open()
	if err != nil {
		return "", err
	}
	body, err := client.get(ctx, path)
	return string(body), err
}

func TestConnectionAuthenticates(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " ", len(r.TLS.PeerCertificates), " ", r.Header.Get("Authorization"))
	}))
	s.TLS, s.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(t.Output(), "", 0)
	s.StartTLS()
	defer s.Close()
	cert := fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	der, _ := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	key := fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	for want, c := range map[string]Connection{
		"/behind/x 0 Basic YW5hOmEgYg==": {User: "ana", PasswordFile: fileWith(t, "\ufeffa b\r\n")},
		"/behind/x 0 Bearer abc":         {TokenFile: fileWith(t, "Bearer abc \n\n")},
		"/behind/x 1 ":                   {CertFile: cert, KeyFile: key},
	} {
		c.URL, c.CAFile = s.URL+"/behind/", cert
		if got, err := fetch(t.Context(), c, "/x"); got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	_, err := fetch(t.Context(), Connection{URL: s.URL}, "/")
	errorHas(t, err, "certificate")

	c := Connection{URL: s.URL, CAFile: cert, TokenFile: fileWith(t, "old")}
	client, _ := c.open()
	if err := os.WriteFile(c.TokenFile, []byte("new"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := client.get(t.Context(), "/"); string(got) != "/ 0 Bearer new" {
		t.Errorf("a renewed token gave %q, %v", got, err)
	}
}

func TestSourcesTakeNoOtherAnswerForIdleness(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"redirects are not followed": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusSeeOther) },
		"not this engine's JSON":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"check the source's url":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "null") },
		"503 Service Unavailable":    func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "[]", http.StatusServiceUnavailable) },
		"EOF":                        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(answer)
		c := Connection{URL: server.URL}
		for _, s := range []Settings{
			{Trino: &TrinoSettings{Connection: c}}, {Prometheus: &PrometheusSettings{Connection: c, Running: "a", Waiting: "b", SampledAt: "c"}},
		} {
			source, _ := New(s)
			_, err := source.Read(t.Context(), nil)
			errorHas(t, err, want)
		}
		server.Close()
	}
}

func TestPrometheusTrustsNeitherPartialAnswersNorOldZeros(t *testing.T) {
	warnings := ""
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q := r.FormValue("query"); r.Header.Get("X-Scope-OrgID") == "bi" && (q == "990" || r.FormValue("time") == "1000") {
			fmt.Fprintf(w,
				`{"status":"success","warnings":[%s],"data":{"resultType":"vector","result":[{"metric":{"group":"g-08"},"value":[1000,%q]}]}}`,
				warnings, q)
		}
	}))
	defer server.Close()
	source, _ := New(Settings{Prometheus: &PrometheusSettings{Connection: Connection{URL: server.URL}, Tenant: "bi",
		Running: "0.2", Waiting: "0", Held: "3", Busy: "0", SampledAt: "990"}})
	for told, graceful := range []bool{false, true} {
		d, err := source.Read(t.Context(), []warehouse.Supply{{Index: 8, Graceful: graceful}})
		if err != nil || d.Running != 1 || d.Held != 3 || len(d.Busy) != told {
			t.Errorf("got %+v, %v", d, err)
		}
	}
	warnings = `"a store is down"`
	_, err := source.Read(t.Context(), nil)
	errorHas(t, err, "may be partial: a store is down")
}

func TestSettingsNameTheFault(t *testing.T) {
	const https = "https://engine"
	trino := func(c Connection) Settings { return Settings{Trino: &TrinoSettings{Connection: c}} }
	for want, s := range map[string]Settings{
		"set one of trino":              {},
		"trino and prometheus are both": {Trino: &TrinoSettings{}, Prometheus: &PrometheusSettings{}},
		"url takes one address":         trino(Connection{URL: "engine:8080"}),
		"url has a user":                trino(Connection{URL: "https://ana:secret@engine"}),
		"url has a ?":                   trino(Connection{URL: https + "?key=secret"}),
		"password_file needs a user":    trino(Connection{URL: https, PasswordFile: "p"}),
		"no password without TLS":       trino(Connection{URL: "http://engine", User: "ana", PasswordFile: "p"}),
		"exclude each other":            trino(Connection{URL: https, TokenFile: "t", KeytabFile: "k"}),
		"go together":                   trino(Connection{URL: https, CertFile: "c"}),
		"would not be used":             trino(Connection{URL: "http://engine", CAFile: "c"}),
		"no certificate in PEM":         trino(Connection{URL: https, CAFile: fileWith(t, "secret")}),
		"token_file: open":              trino(Connection{URL: https, TokenFile: filepath.Join(t.TempDir(), "none")}),
		"on one line":                   trino(Connection{URL: https, TokenFile: fileWith(t, "secret\nsecret")}),
		"is not a keytab":               trino(Connection{URL: https, User: "ana", KeytabFile: fileWith(t, "\x05\x02secret")}),
		"worker_url takes":              {Trino: &TrinoSettings{Connection: Connection{URL: https}, WorkerURL: "http://worker:8080"}},
		"sampled_at needs":              {Prometheus: &PrometheusSettings{Connection: Connection{URL: https}, Running: "a", Waiting: "b"}},
	} {
		_, err := New(s)
		if errorHas(t, err, want); strings.Contains(strings.ReplaceAll(fmt.Sprint(err), "the secret", ""), "secret") {
			t.Errorf("%v repeats a secret", err)
		}
	}
}
