//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	// The coordinator may go on giving tasks to a worker for 10 s after it began to shut down.
	gracePeriod = 12 * time.Second
	// The table is far larger than the buffers, so a query whose client does not read keeps its tasks, at no cost in CPU.
	createTable = "CREATE TABLE blackhole.default.numbers (n bigint) WITH (split_count = 8, pages_per_split = 40, rows_per_page = 1000)"
	readTable   = "SELECT n FROM blackhole.default.numbers"
	tableRows   = 8 * 40 * 1000
)

// trino is a real coordinator that runs no tasks itself.
type trino struct {
	t                        *testing.T
	url, java, home, plugins string
}

func newTrino(t *testing.T) *trino {
	dir, port := filepath.Join(t.TempDir(), "coordinator"), freePort()
	e := &trino{t, "http://127.0.0.1:" + port, installed(t, "trino/bin/java"), installed(t, "trino/opt/trino-server"), t.TempDir()}
	for _, plugin := range []string{"blackhole", "resource-group-managers"} {
		check(t, os.Symlink(filepath.Join(e.home, "plugin", plugin), filepath.Join(e.plugins, plugin)))
	}
	write(dir, "etc/config.properties",
		"coordinator=true\nnode-scheduler.include-coordinator=false\nquery.client.timeout=30m\nhttp-server.http.port="+port)
	write(dir, "etc/node.properties", "node.environment=production\nnode.id=coordinator\nnode.internal-address=127.0.0.1")
	write(dir, "etc/access-control.properties", "access-control.name=file\nsecurity.config-file=etc/rules.json")
	write(dir, "etc/rules.json", `{"system_information": [{"user": "highwater|weak", "allow": ["read"]}],
		"queries": [{"user": "highwater", "allow": ["view"]}, {"allow": ["execute"]}]}`)
	write(dir, "etc/resource-groups.properties", "resource-groups.configuration-manager=file\nresource-groups.config-file=etc/groups.json")
	write(dir, "etc/groups.json", `{"selectors": [{"user": "etl", "group": "all.etl"}, {"group": "all.others"}], "rootGroups": [
		{"name": "all", "softMemoryLimit": "100%", "hardConcurrencyLimit": 50, "maxQueued": 50, "subGroups": [
			{"name": "etl", "softMemoryLimit": "100%", "hardConcurrencyLimit": 1, "maxQueued": 50},
			{"name": "others", "softMemoryLimit": "100%", "hardConcurrencyLimit": 50, "maxQueued": 50}]}]}`)
	e.launch(dir, "127.0.0.1")
	return e
}

// launch starts a node from the files in dir/etc, made small, quick and local.
func (e *trino) launch(dir, address string) *process {
	properties := map[string]string{}
	for _, name := range []string{"config", "node"} {
		for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(dir, "etc", name+".properties"))))) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			properties[key] = value
		}
	}
	maps.Copy(properties, map[string]string{
		"discovery.uri": e.url, "node.bind-ip": address, "plugin.dir": e.plugins, "http-server.log.enabled": "false",
		"shutdown.grace-period": gracePeriod.String(), "sink.max-buffer-size": "16kB", "exchange.max-buffer-size": "16kB",
	})
	var text strings.Builder
	for key, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	write(dir, "etc/catalog/blackhole.properties", "connector.name=blackhole")
	return launch(e.t, dir, nil, e.java, "-Xmx1G", "-XX:+UseG1GC",
		"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djdk.attach.allowAttachSelf=true",
		"-Djava.net.preferIPv4Stack=true", "-Dconfig="+write(dir, "lab.properties", text.String()),
		"-cp", e.home+"/lib/*", "io.trino.server.TrinoServer")
}

func (e *trino) ask(user, method, address, body string) (string, error) {
	request := must(http.NewRequestWithContext(e.t.Context(), method, address, strings.NewReader(body)))
	request.Header.Set("X-Trino-User", user)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %.300s", address, response.Status, answer)
	}
	return strings.TrimSpace(string(answer)), err
}

// says is true if an address answers with the text in it.
func (e *trino) says(address, text string) bool {
	answer, _ := e.ask("highwater", http.MethodGet, address, "") // no answer has no text
	return strings.Contains(answer, text)
}

// query runs until its client reads the result.
type query struct {
	trino   *trino
	id, sql string
	read    func()
	done    chan struct{}
	rows    int
	err     error
}

type page struct {
	ID, NextURI string
	Data        []json.RawMessage
	Error       *struct{ Message string }
}

func (e *trino) submit(user, sql string) *query {
	var first page
	must(0, json.Unmarshal([]byte(must(e.ask(user, http.MethodPost, e.url+"/v1/statement", sql))), &first))
	reading := make(chan struct{})
	q := &query{trino: e, id: first.ID, sql: sql, read: sync.OnceFunc(func() { close(reading) }), done: make(chan struct{})}
	e.t.Cleanup(q.read)
	go func() {
		defer close(q.done)
		for next := first.NextURI; next != "" && q.err == nil; {
			if strings.Contains(next, "/executing/") {
				<-reading
			}
			var answer string
			var p page
			if answer, q.err = e.ask(user, http.MethodGet, next, ""); q.err == nil {
				q.err = json.Unmarshal([]byte(answer), &p)
			}
			if next, q.rows = p.NextURI, q.rows+len(p.Data); p.Error != nil {
				q.err = fmt.Errorf("query %s failed: %s", q.id, p.Error.Message)
			}
		}
	}()
	return q
}

// finish reads the result, which must be whole.
func (q *query) finish(t *testing.T) {
	t.Helper()
	q.read()
	select {
	case <-q.done:
	case <-time.After(patience):
		t.Fatalf("query %s never ended", q.id)
	}
	if check(t, q.err); q.sql == readTable && q.rows != tableRows {
		t.Fatalf("query %s gave %d rows of %d", q.id, q.rows, tableRows)
	}
}

// workers waits until the query's splits are all placed, and names the workers that have them.
func (q *query) workers(t *testing.T) (names []string) {
	t.Helper()
	await(t, "a query's tasks", func() bool { return q.trino.says(q.trino.url+"/v1/query/"+q.id, `"scheduled":true`) })
	detail := must(q.trino.ask("highwater", http.MethodGet, q.trino.url+"/v1/query/"+q.id, ""))
	for _, match := range regexp.MustCompile(`"nodeId":"(trino-worker[^"]+)"`).FindAllStringSubmatch(detail, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
