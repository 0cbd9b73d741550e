package alerts

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

const routingKey = secret + "0123456789abcdef0123456789"

type pagerDutyEvent struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	DedupKey   string `json:"dedup_key"`
	Client     string `json:"client"`
	ClientURL  string `json:"client_url"`
	Payload    struct {
		Summary, Source, Severity, Component, Group, Class string
		Timestamp                                          time.Time
		Details                                            map[string]string `json:"custom_details"`
	}
}

// pagerDuty keeps to the documented rules of the Events API v2, and fails the test for an event that breaks one.
type pagerDuty struct {
	t  *testing.T
	mu sync.Mutex
	// fault, if set, gives the status for an event in place of 202, and whether it is taken all the same.
	fault    func(pagerDutyEvent) (status int, taken bool)
	open     map[string]pagerDutyEvent
	log      []string
	requests []time.Time
}

func (p *pagerDuty) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var e pagerDutyEvent
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 512_000))
	body.DisallowUnknownFields()
	err := body.Decode(&e)
	within := func(text string, most int) bool { return text != "" && utf8.RuneCountInString(text) <= most }
	triggers := e.Action == "trigger" && within(e.Payload.Summary, 1024) && e.Payload.Source != "" &&
		slices.Contains([]string{"critical", "error", "warning", "info"}, e.Payload.Severity)
	if err != nil || r.Method != http.MethodPost || r.URL.Path != "/v2/enqueue" || r.Header.Get("Content-Type") != "application/json" ||
		len(e.RoutingKey) != 32 || !within(e.DedupKey, 255) || !triggers && e.Action != "resolve" {
		p.t.Errorf("not a valid event: %+v, %v", e, err)
	}
	if p.requests = append(p.requests, time.Now()); len(p.requests) > 120 && time.Since(p.requests[len(p.requests)-121]) < time.Minute {
		p.t.Error("over 120 events in a minute")
	}
	status, taken := http.StatusAccepted, true
	if e.RoutingKey != routingKey {
		status, taken = http.StatusBadRequest, false
	} else if p.fault != nil {
		status, taken = p.fault(e)
	}
	if taken {
		p.log = append(p.log, strings.TrimSpace(e.Action+" "+e.Payload.Class))
		if p.open[e.DedupKey] = e; !triggers {
			delete(p.open, e.DedupKey)
		}
	}
	w.WriteHeader(status)
	fmt.Fprintf(w, "%+v", e)
}

func (p *pagerDuty) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.String() != "https://events.pagerduty.com/v2/enqueue" {
		p.t.Errorf("sent to %s", req.URL)
	}
	w := httptest.NewRecorder()
	p.ServeHTTP(w, req)
	return w.Result(), nil
}

func (p *pagerDuty) sources() (names []string) {
	for _, e := range p.open {
		names = append(names, e.Payload.Source)
	}
	slices.Sort(names)
	return names
}

func writeKey(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// paging is simulate with PagerDuty, in memory, as the only webhook.
func paging(t *testing.T, test func(r *rig, p *pagerDuty, restart func())) {
	simulate(t, func(r *rig) {
		p := &pagerDuty{t: r.T, open: map[string]pagerDutyEvent{}}
		r.settings.Webhooks = []Webhook{{Format: "PagerDuty", RoutingKeyFile: writeKey(t, filepath.Join(t.TempDir(), "key"), routingKey)}}
		r.equal(r.settings.Validate(), nil)
		restart := func() {
			r.restart()
			r.alerter.client.Transport = p
		}
		restart()
		test(r, p, restart)
	})
}

func TestAnAlertIsOneIncidentFromStartToEnd(t *testing.T) {
	paging(t, func(r *rig, p *pagerDuty, restart func()) {
		r.world.PublicURL = "https://highwater.example"
		r.condition(0, "at-maximum")
		r.run(2 * time.Minute)
		restart()
		r.condition(0, "quota")
		r.run(2 * time.Minute)
		r.equal(len(p.open), 1)
		e := p.open["highwater/"+r.current().Alerts[0].Key]
		r.equal([]string{e.Payload.Severity, e.Payload.Source, e.Payload.Group, e.Payload.Component, e.Payload.Details["cure"], e.ClientURL},
			[]string{"critical", "worker-0", "etl", "/data", "the cure", "https://highwater.example/nodes/0000000000000000"})
		r.equal(e.Payload.Summary, "worker-0: /data cannot grow (quota): the cause")
		r.condition(0, "")
		r.run(time.Hour)
		r.equal(p.log, []string{"trigger at-maximum", "trigger growth-failing", "resolve"})
		r.equal([]int{len(p.open), len(r.alerter.state.Outbox)}, []int{0, 0})
	})
}

func TestAStormIsPagedWorstFirstAndResolvedInFull(t *testing.T) {
	paging(t, func(r *rig, p *pagerDuty, _ func()) {
		r.nodes = healthy(300)
		for i := range r.nodes[1:] {
			r.nodes[i+1].Node.Presence = api.Silent
		}
		r.run(time.Minute)
		r.equal(slices.Collect(maps.Values(p.open))[0].Payload.Severity, "warning")
		r.condition(0, "quota")
		r.run(45 * time.Second)
		r.contains(strings.Join(p.log, ","), "growth-failing")
		r.run(5 * time.Minute)
		r.equal(len(p.open), maxShown)
		r.nodes = healthy(300)
		r.run(10 * time.Minute)
		r.equal(len(p.open), 0)
	})
}

func TestPagerDutyIsRetriedWithBackoff(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		paging(t, func(r *rig, p *pagerDuty, _ func()) {
			p.fault = func(pagerDutyEvent) (int, bool) { return status, false }
			r.condition(0, "quota")
			r.run(time.Hour)
			r.contains(r.current().DeliveryError, fmt.Sprintf("it answers %d %s (events waiting: 1)", status, http.StatusText(status)))
			if len(p.requests) > 18 {
				t.Errorf("%d attempts in an hour", len(p.requests))
			}
			p.fault = nil
			r.run(6 * time.Minute)
			r.equal([]any{p.sources(), r.current().DeliveryError}, []any{[]string{"worker-0"}, ""})
		})
	}
}

func TestARefusedEventHoldsUpNoOther(t *testing.T) {
	paging(t, func(r *rig, p *pagerDuty, _ func()) {
		p.fault = func(e pagerDutyEvent) (int, bool) {
			if e.Payload.Source == "worker-0" {
				return http.StatusBadRequest, false
			}
			return http.StatusAccepted, true
		}
		r.condition(0, "quota")
		r.condition(1, "quota")
		r.run(time.Minute)
		r.equal([]any{p.sources(), len(p.requests)}, []any{[]string{"worker-1"}, 2})
		r.contains(r.current().DeliveryError, "400 Bad Request: check that routing_key_file")
		r.contains(r.log.String(), "400 Bad Request")
		r.condition(0, "")
		r.run(10 * time.Minute)
		r.equal([]any{p.log, r.current().DeliveryError}, []any{[]string{"trigger growth-failing"}, ""})
	})
}

func TestACorrectedKeyGetsWhatIsFiring(t *testing.T) {
	for wrong, cause := range map[string]string{strings.ToUpper(routingKey): "400", secret: "32 characters", "key: " + routingKey: "token"} {
		paging(t, func(r *rig, p *pagerDuty, _ func()) {
			file := writeKey(t, r.settings.Webhooks[0].RoutingKeyFile, wrong)
			r.condition(0, "quota")
			r.run(time.Hour)
			r.contains(r.current().DeliveryError, cause)
			writeKey(t, file, "\ufeff"+routingKey+"\r\n")
			r.run(6 * time.Minute)
			r.equal([]any{p.sources(), r.current().DeliveryError}, []any{[]string{"worker-0"}, ""})
		})
	}
}

func TestWhateverFailsPagerDutyEndsWithWhatIsFiring(t *testing.T) {
	for seed := range uint64(40) {
		paging(t, func(r *rig, p *pagerDuty, restart func()) {
			dice := rand.New(rand.NewPCG(seed, 0))
			r.nodes = healthy(6)
			r.store.refuse = func() (bool, error) {
				if dice.IntN(5) > 0 {
					return true, nil
				}
				return dice.IntN(2) == 0, errors.New("no reply")
			}
			p.fault = func(pagerDutyEvent) (int, bool) {
				status := []int{202, 202, 400, 429, 500, 504}[dice.IntN(6)]
				return status, status == 202 || status == 504
			}
			for range 60 {
				if dice.IntN(3) == 0 {
					restart()
				}
				r.condition(dice.IntN(6), []string{"", "quota"}[dice.IntN(2)])
				r.run(time.Duration(dice.IntN(300)) * time.Second)
			}
			r.store.refuse, p.fault = nil, nil
			r.run(time.Hour)
			var want []string
			for _, n := range r.nodes {
				if n.Mounts[0].Conditions != nil {
					want = append(want, n.Node.Name)
				}
			}
			r.equal([]any{p.sources(), r.current().DeliveryError}, []any{want, ""})
		})
	}
}

func TestEventsKeepToPagerDutysLimitsOverHTTP(t *testing.T) {
	p := &pagerDuty{t: t, open: map[string]pagerDutyEvent{}}
	server := httptest.NewServer(p)
	defer server.Close()
	hook := Webhook{URL: server.URL + "/v2/enqueue", RoutingKeyFile: writeKey(t, filepath.Join(t.TempDir(), "key"), routingKey)}
	long := strings.Repeat("é\"<\n", 200_000)
	out := New(Settings{}, nil, zerolog.Nop()).sendEvents(t.Context(), hook, []event{
		{Alert: api.Alert{Key: long, Kind: KindWillFill, Summary: long, Cure: long, Node: long, Path: long, Cluster: long}},
		{Alert: api.Alert{Key: "fleet/spend", Kind: KindSpend}},
		{Alert: api.Alert{Key: long}},
	}, "")
	if out.err != nil || len(out.accepted) != 3 || !slices.Equal(p.sources(), []string{"highwater"}) {
		t.Errorf("%d accepted, %d open: %v", len(out.accepted), len(p.open), out.err)
	}
}
