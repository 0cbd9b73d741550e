package alerts

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/internal/api"
)

func TestAFailingWebhookWaitsItsTurnAlone(t *testing.T) {
	for status, cause := range map[int]string{500: "500 Internal", 302: "302 Found", 429: "429 Too Many", hang: "does not answer"} {
		simulate(t, func(r *rig) {
			r.settings.Webhooks = []Webhook{hook("b"), hook("a")}
			r.restart()
			r.answer("b", status)
			r.condition(0, "quota")
			all := r.expect(time.Minute, "firing growth-failing 1")
			r.condition(0, "")
			r.condition(1, "at-maximum")
			all = append(all, r.expect(time.Hour, "firing at-maximum 1", "resolved growth-failing 1")...)
			r.contains(r.current().DeliveryError, "webhook 1: it ")
			r.contains(r.current().DeliveryError, cause)
			r.contains(r.current().DeliveryError, "waiting: 3")
			if most := map[bool]int{false: 18, true: 16}[status == 429]; r.attempts["b"] > most {
				t.Errorf("%d attempts in an hour after %s", r.attempts["b"], cause)
			}
			r.restart()
			r.answer("b", 0)
			r.expect(time.Minute)
			r.equal(r.take("b"), all)
			r.equal(r.current().DeliveryError, "")
		})
	}
}

func TestTheOutboxDropsItsOldestAndSaysSo(t *testing.T) {
	simulate(t, func(r *rig) {
		r.answer("a", 404)
		for range 25 {
			r.nodes = healthy(len(r.nodes) + maxListed)
			for i := range r.nodes {
				r.nodes[i].Node.Presence = api.Silent
			}
			r.run(groupEvery)
		}
		r.contains(r.current().DeliveryError, "waiting: 20, dropped: 5")
		r.settings.Webhooks = []Webhook{hook("mended")}
		r.restart()
		r.run(time.Minute)
		got := r.take("mended")
		r.equal([]int64{int64(len(got)), got[0].Missed, got[1].Missed}, []int64{20, 5, 0})
	})
}

func TestALeaderDiesBetweenSendingAndSaving(t *testing.T) {
	for _, dies := range []bool{true, false} {
		simulate(t, func(r *rig) {
			r.store.refuse = func() (bool, error) {
				if r.attempts["a"] > 0 {
					return false, errors.New("the database is down")
				}
				return true, nil
			}
			r.condition(0, "quota")
			first := r.expect(10*time.Minute, "firing growth-failing 1")
			if r.store.refuse = nil; !dies {
				r.expect(10 * time.Minute)
				return
			}
			r.restart()
			r.equal(r.expect(10*time.Minute, "firing growth-failing 1"), first)
		})
	}
}

// Whatever fails, a receiver that ignores repeated IDs hears of each alert's start and end in turn.
func TestRandomFailuresNeitherLoseNorRepeat(t *testing.T) {
	for seed := range uint64(30) {
		simulate(t, func(r *rig) {
			dice := rand.New(rand.NewPCG(seed, 0))
			r.store.refuse = func() (bool, error) {
				if dice.IntN(8) > 0 {
					return true, nil
				}
				return dice.IntN(2) == 0, errors.New("no reply")
			}
			for range 100 {
				switch dice.IntN(6) {
				case 0:
					r.restart()
				case 1:
					r.answer("a", []int{0, 0, 500}[dice.IntN(3)])
				default:
					r.condition(dice.IntN(2), []string{"", "quota"}[dice.IntN(2)])
				}
				r.run(time.Duration(dice.IntN(300)) * time.Second)
			}
			r.store.refuse = nil
			r.answer("a", 0)
			r.condition(0, "")
			r.condition(1, "quota")
			r.run(time.Hour)

			seen, firing := map[string]bool{}, map[string]bool{"worker-0": false}
			for _, m := range r.take("a") {
				if seen[m.ID] {
					continue
				}
				seen[m.ID] = true
				r.equal(m.Number, int64(len(seen)))
				for _, alert := range m.Alerts {
					r.equal(m.Status == statusResolved, firing[alert.Node])
					firing[alert.Node] = !firing[alert.Node]
				}
			}
			r.equal(firing, map[string]bool{"worker-0": false, "worker-1": true})
		})
	}
}

func TestSlackTextStaysText(t *testing.T) {
	simulate(t, func(r *rig) {
		r.settings.Webhooks[0].Format, r.world.PublicURL = "Slack", "https://highwater.example/"
		r.restart()
		r.nodes[0].Node.Name, r.nodes[0].Node.Simulated = "<!channel> @here & <a|b>\nRESOLVED", true
		r.condition(0, "quota")
		r.run(time.Minute)
		r.equal(r.take("a")[0].Text, "Highwater CRITICAL: growth failing\n"+
			"• &lt;!channel&gt; @\u200bhere &amp; &lt;a|b&gt; RESOLVED (simulated): /data cannot grow (quota): the cause\n"+
			"   Cure: the cure\nhttps://highwater.example/nodes/0000000000000000")
	})
}

func TestOverHTTP(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+secret {
			http.Redirect(w, r, "/"+secret, http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		got <- fmt.Sprint(r.Method, " ", r.Header.Get("Content-Type"), " ", r.Header.Get("Idempotency-Key"), " ", string(body))
	}))
	defer server.Close()
	dir := t.TempDir()
	file := func(name, text string) Webhook {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return Webhook{URLFile: filepath.Join(dir, name), Format: FormatSlack}
	}
	sendBatch := func(w Webhook) error {
		n := notification{ID: "ID", Kind: KindSpend, Count: 1, Alerts: []api.Alert{{Summary: "too much"}}}
		return New(Settings{}, nil, zerolog.Nop()).sendBatch(t.Context(), w, []notification{n}, 0, "").err
	}
	if err := sendBatch(file("good", "\ufeff"+server.URL+"/"+secret+"\r\n")); err != nil {
		t.Fatal(err)
	}
	if request := <-got; !strings.HasPrefix(request, `POST application/json ID {"mrkdwn":false,"text":"Highwater WARNING`) {
		t.Errorf("got %s", request)
	}
	fails := func(w Webhook, want string) {
		if err := sendBatch(w); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	fails(Webhook{URL: server.URL + "/moved/" + secret}, "302")
	fails(file("bad", "hooks/"+secret), "does not hold one address")
	fails(Webhook{URLFile: filepath.Join(dir, "absent")}, "no such file")
	server.Close()
	fails(Webhook{URL: server.URL + "/" + secret}, "connection")
}

func TestValidate(t *testing.T) {
	if err := Defaults().Validate(); err != nil {
		t.Error(err)
	}
	for want, s := range map[string]Settings{
		"either url or url_file": {Webhooks: []Webhook{{}}},
		"begins with https://":   {Webhooks: []Webhook{{URL: "hooks.example/" + secret}}},
		"use url for an address": {Webhooks: []Webhook{{URLFile: hook("a").URL}}},
		"slack or pagerduty":     {Webhooks: []Webhook{{URL: hook("a").URL, Format: "xml"}}},
		"give both":              {Webhooks: []Webhook{{Format: FormatPagerDuty}}},
		"go together":            {Webhooks: []Webhook{{URL: hook("a").URL, RoutingKeyFile: "/key"}}},
		"absolute path":          {Webhooks: []Webhook{{Format: FormatPagerDuty, RoutingKeyFile: secret}}},
		"twice":                  {Webhooks: []Webhook{hook("a"), hook("a")}},
		"max_monthly_cost":       {MaxMonthlyCost: -1},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
}
