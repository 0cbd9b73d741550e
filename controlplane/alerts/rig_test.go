package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

const secret = "s3cr3t"

// memory is Documents. refuse, if set, decides the fate of each save.
type memory struct {
	docs   map[string][]byte
	saves  int
	refuse func() (stored bool, err error)
}

func (m *memory) LoadDocument(_ context.Context, name string, into any) (bool, error) {
	if m.docs[name] == nil {
		return false, nil
	}
	return true, json.Unmarshal(m.docs[name], into)
}

func (m *memory) SaveDocument(_ context.Context, name string, v any) (err error) {
	stored := true
	if m.saves++; m.refuse != nil {
		stored, err = m.refuse()
	}
	if stored {
		m.docs[name], _ = json.Marshal(v) // what fails here fails to load
	}
	return err
}

type received struct {
	notification
	Text   string `json:"text"`
	URL    string `json:"url"`
	Missed int64  `json:"missed"`
}

// receivers are webhooks in memory, by host. A status of zero takes the message, and hang never answers.
type receivers struct {
	mu       sync.Mutex
	status   map[string]int
	got      map[string][]received
	attempts map[string]int
}

const hang = -1

func (h *receivers) RoundTrip(req *http.Request) (*http.Response, error) {
	var m received
	if err := errors.Join(json.NewDecoder(req.Body).Decode(&m), req.Body.Close()); err != nil {
		return nil, err
	}
	h.mu.Lock()
	host := req.URL.Host
	status := h.status[host]
	if h.attempts[host]++; status == 0 {
		status, h.got[host] = http.StatusOK, append(h.got[host], m)
	}
	h.mu.Unlock()
	if status == hang {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	header := http.Header{}
	if status == http.StatusTooManyRequests {
		header.Set("Retry-After", "120")
	}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(req.URL.String()))}, nil
}

func (h *receivers) answer(host string, status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status[host] = status
}

func (h *receivers) take(host string) []received {
	h.mu.Lock()
	defer h.mu.Unlock()
	got := h.got[host]
	h.got[host] = nil
	return got
}

type rig struct {
	*testing.T
	*receivers
	settings Settings
	store    *memory
	alerter  *Alerter
	log      strings.Builder
	nodes    []NodeView
	world    World
}

func hook(host string) Webhook { return Webhook{URL: "https://" + host + "/" + secret} }

// simulate has two healthy nodes and the webhook "a". At its end, no secret may have been written anywhere.
func simulate(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, settings: Defaults(), store: &memory{docs: map[string][]byte{}}, nodes: healthy(2)}
		r.receivers = &receivers{status: map[string]int{}, got: map[string][]received{}, attempts: map[string]int{}}
		r.settings.Webhooks = []Webhook{hook("a")}
		r.restart()
		test(r)
		time.Sleep(sendTimeout)
		if written := fmt.Sprintf("%s %s", r.store.docs, &r.log); strings.Contains(written, secret) {
			t.Errorf("an address was written down: %s", written)
		}
	})
}

func healthy(count int) []NodeView {
	nodes := make([]NodeView, count)
	for i := range nodes {
		nodes[i].Node = api.Node{
			ID: fmt.Sprintf("%016x", i), Name: fmt.Sprint("worker-", i), Cluster: "etl", Presence: api.Live, LastSeen: time.Now(),
		}
		nodes[i].Mounts = []api.Mount{{Path: "/data", Usage: &api.Usage{Size: 100 * api.GiB, Used: 80 * api.GiB}}}
	}
	return nodes
}

func (r *rig) restart() {
	r.alerter = New(r.settings, r.store, zerolog.New(&r.log))
	r.alerter.client.Transport = r.receivers
}

func (r *rig) step() error {
	r.world.Now, r.world.Nodes = time.Now(), slices.Values(r.nodes)
	defer time.Sleep(5 * time.Second)
	return r.alerter.Step(r.Context(), r.world)
}

func (r *rig) run(d time.Duration) {
	r.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		if err := r.step(); err != nil && r.store.refuse == nil {
			r.Fatal(err)
		}
	}
}

// condition gives a node's mount one critical condition, or none.
func (r *rig) condition(node int, name string) {
	r.nodes[node].Mounts[0].Conditions = nil
	if name != "" {
		r.nodes[node].Mounts[0].Conditions = []api.Condition{
			{Name: name, Severity: api.Critical, Cause: "the cause", Cure: "the cure", Since: time.Now()},
		}
	}
}

func gist(got []received) (lines []string) {
	for _, m := range got {
		lines = append(lines, fmt.Sprint(m.Status, " ", m.Kind, " ", m.Count))
	}
	return lines
}

// expect runs for d, and checks all that "a" got since the last check.
func (r *rig) expect(d time.Duration, want ...string) []received {
	r.Helper()
	r.run(d)
	got := r.take("a")
	r.equal(gist(got), want)
	return got
}

func (r *rig) current() api.AlertList {
	r.Helper()
	list, err := Current(r.Context(), r.store)
	r.equal(err, nil)
	return list
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Fatalf("got %q, want %q in it", text, part)
	}
}
