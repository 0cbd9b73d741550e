package demand

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"highwater/internal/warehouse"
)

// pages is an engine's web port: the body at each path.
type pages map[string]string

type pagesT interface {
	Helper()
	Fatalf(string, ...any)
}

func pagesOf(t pagesT, engine string) pages {
	p := pages{}
	for path, file := range map[string]map[string]string{
		"impala": {"/queries": "queries", "/admission": "admission", "/backends": "backends"},
		"hive":   {"/api/v1/queries/active": "active", "/jmx": "jmx"},
		"trino-current": {
			"/v1/info": "info", "/v1/announce": "announce", "/v1/query": "queries", "/v1/query/20260102_101500_00007_abcde": "query",
		},
		"tajo": {"/rest/queries": "queries", "/rest/cluster": "cluster"},
	}[engine] {
		text, err := os.ReadFile(filepath.Join("testdata", engine, file+".json"))
		if err != nil {
			t.Fatalf("%v", err)
		}
		p[path] = string(text)
	}
	return p
}

// with returns a copy in which each old text of a page is replaced by the new one after it.
func (p pages) with(path string, oldNew ...string) pages {
	p = maps.Clone(p)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(p[path], pair[0]) {
			panic(path + " has no " + pair[0])
		}
		p[path] = strings.ReplaceAll(p[path], pair[0], pair[1])
	}
	return p
}

func (p pages) set(path, body string) pages { return p.with(path, p[path], body) }

func (p pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, found := p[r.URL.Path]
	_, impala := p["/admission"]
	switch {
	case !found:
		http.NotFound(w, r)
	case impala && !r.URL.Query().Has("json"):
		fmt.Fprint(w, "<html>")
	default:
		fmt.Fprint(w, body)
	}
}

func (p pages) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return w.Result(), nil
}

// pagesClients reaches each server in memory.
func pagesClients(t pagesT, servers ...pages) (clients []*client) {
	for i, p := range servers {
		c, err := Connection{URL: fmt.Sprintf("http://server-%d.invalid", i)}.open()
		if err != nil {
			t.Fatalf("%v", err)
		}
		c.http.Transport = p
		clients = append(clients, c)
	}
	return clients
}

// pagesGroups is n ready groups of two, at the fixtures' addresses.
func pagesGroups(n int) (groups []warehouse.Supply) {
	for i := range n {
		g := warehouse.Supply{Index: i, Wanted: true, Whole: true, Ready: true}
		for _, last := range []int{4 + 2*i, 5 + 2*i} {
			g.Members = append(g.Members,
				warehouse.Member{Ready: true, Hosts: []string{fmt.Sprint("10.0.0.", last), fmt.Sprint("ip-10-0-0-", last)}})
		}
		groups = append(groups, g)
	}
	return groups
}

// pagesShow checks that a reading, or its error, has every wanted phrase.
func pagesShow(t pagesT, s Source, groups []warehouse.Supply, want ...string) {
	t.Helper()
	d, err := s.Read(context.Background(), groups)
	got := fmt.Sprintf("running %d, waiting %d %v, held %d (%s), busy %v, absent %v, arrived %d.",
		d.Running, d.Waiting, d.Waits, d.Held, d.Limit, d.Busy, d.Absent, d.Arrived)
	if err != nil {
		got = "error: " + err.Error()
	}
	for _, phrase := range want {
		if !strings.Contains(got, phrase) {
			t.Fatalf("got  %s\nwant %s", got, phrase)
		}
	}
}

func pagesSource(t pagesT, engine string, p pages) Source {
	clients := pagesClients(t, p)
	return map[string]Source{
		"impala": &impala{coordinators: clients}, "hive": &hive{HiveSettings{WorkloadManagement: true}, clients},
		"tajo": &tajo{master: clients[0]},
	}[engine]
}

func TestAPageThatIsNotTheEnginesIsNeverIdle(t *testing.T) {
	for _, engine := range []string{"impala", "hive", "tajo"} {
		good := pagesOf(t, engine)
		for path, body := range good {
			for _, bad := range []string{"", "{}", "null", "<html>Sign in</html>", `{"error":"starting"}`, body[:len(body)/2]} {
				pagesShow(t, pagesSource(t, engine, good.set(path, bad)), pagesGroups(2), "error: ")
			}
			lacking := maps.Clone(good)
			delete(lacking, path)
			pagesShow(t, pagesSource(t, engine, lacking), pagesGroups(2), "error: ", "404")
		}
	}
}

func TestAnyValueInAPageGivesAnErrorOrASaneReading(t *testing.T) {
	value := regexp.MustCompile(`(?m): ("[^"]*"|[^"\[{\s,]+),?$`)
	for _, engine := range []string{"impala", "hive", "tajo"} {
		good := pagesOf(t, engine)
		rapid.Check(t, func(t *rapid.T) {
			p := maps.Clone(good)
			for range rapid.IntRange(1, 3).Draw(t, "changes") {
				path := rapid.SampledFrom(slices.Sorted(maps.Keys(p))).Draw(t, "path")
				at := rapid.SampledFrom(value.FindAllStringSubmatchIndex(p[path], -1)).Draw(t, "place")
				odd := rapid.SampledFrom([]string{
					"null", "-1", "0", "7", "4294967295", "9223372036854775807", "1e99", "NaN", `""`, `"Queued"`, `"-5s"`, "true",
				})
				p[path] = p[path][:at[2]] + odd.Draw(t, "value") + p[path][at[3]:]
			}
			d, err := pagesSource(t, engine, p).Read(context.Background(), pagesGroups(2))
			if err == nil && (min(d.Running, d.Waiting, d.Held) < 0 || d.Running+d.Waiting+d.Held == 0 || len(d.Waits) > d.Waiting ||
				len(d.Waits) > 0 && slices.Min(d.Waits) < 0 || (d.Held > 0) != (d.Limit != "")) {
				t.Fatalf("%s read %+v", engine, d)
			}
		})
	}
}

func TestTheSettingsOfImpalaHiveAndTajoWorkAsPasted(t *testing.T) {
	for _, engine := range []string{"impala", "hive", "tajo"} {
		p, dir := pagesOf(t, engine), t.TempDir()
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "highwater" || password != "s3 cret" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			p.ServeHTTP(w, r)
		})
		page, err := os.ReadFile("../../docs/sources/" + engine + ".md")
		if err != nil {
			t.Fatal(err)
		}
		// Only the addresses and the files' directory change.
		text := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(page))[1]
		var authority []byte
		text = regexp.MustCompile(`https://[a-z0-9.-]+:\d+`).ReplaceAllStringFunc(text, func(string) string {
			server := httptest.NewTLSServer(handler)
			t.Cleanup(server.Close)
			authority = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
			return server.URL
		})
		save := func(name string, content []byte) {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		save("ca.pem", authority)
		save(engine+".password", []byte("s3 cret\r\n"))
		var file struct {
			Warehouses []struct {
				Source Settings
				Rest   map[string]any `yaml:",inline"`
			}
		}
		decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(text, "/etc/highwater", dir)))
		decoder.KnownFields(true)
		if err = decoder.Decode(&file); err != nil {
			t.Fatal(err)
		}
		source, err := New(file.Warehouses[0].Source)
		if err != nil {
			t.Fatal(err)
		}
		pagesShow(t, source, pagesGroups(2),
			map[string]string{"impala": "waiting 4", "hive": "running 4, waiting 4", "tajo": "running 2"}[engine])
		save(engine+".password", []byte("old"))
		pagesShow(t, source, pagesGroups(2), "error: ", "401")
	}
}

func TestFurtherServersAreChecked(t *testing.T) {
	first := Connection{URL: "https://a:25000", CAFile: "ca.pem"}
	for want, s := range map[string]interface{ Validate() error }{
		"counted twice":               ImpalaSettings{Connection: first, Coordinators: []string{"https://A:25000/"}},
		"coordinators, number 2: url": ImpalaSettings{Connection: first, Coordinators: []string{"https://b", "c:25000"}},
		"servers, number 1: url":      HiveSettings{Connection: first, Servers: []string{"http://b"}},
		"pools: a name is empty":      ImpalaSettings{Connection: first, Pools: []string{" "}},
		"from 0 to":                   HiveSettings{Connection: first, SessionsPerGroup: -1},
		"leave it out":                HiveSettings{Connection: first, SessionsPerGroup: 2, WorkloadManagement: true},
		"url takes":                   TajoSettings{},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnEnginesAddressFindsItsMember(t *testing.T) {
	g := warehouse.Supply{Members: []warehouse.Member{{Hosts: []string{"10.0.0.4", "fd00::4", "exec-0-1", "10", ""}}}}
	for address, want := range map[string]bool{
		"10.0.0.4:27000": true, "[fd00::4]:27000": true, "fd00::4": true, "EXEC-0-1.impala.svc.:27000": true,
		"10.0.0.44:27000": false, "exec-0-10": false, "": false,
	} {
		if groupHasHost(g, address) != want {
			t.Errorf("%q: want %v", address, want)
		}
	}
}

func pagesJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
