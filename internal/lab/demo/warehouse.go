package demo

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/simwarehouse"
	"highwater/internal/wait"
)

const (
	warehouseName = "analytics"
	// patientBeats is how long after its first query the warehouse may take to suspend. It needs about 55.
	patientBeats = 180
)

// scaling sends a simulated warehouse a wave of queries, and tells what the server does about it.
type scaling struct {
	screen *screen
	beat   time.Duration
	cloud  *simwarehouse.Cloud
	engine *simwarehouse.Warehouse
	server *api.Server

	began  time.Time
	sent   <-chan struct{}
	latest api.Warehouse
	told   time.Time // of the last decision that was told
	// result is the engine's tally when the warehouse had suspended again, after so long.
	result     *simwarehouse.Tally
	took       time.Duration
	overridden bool
}

func newScaling(out *screen, beat time.Duration) *scaling {
	cloud := simwarehouse.NewCloud()
	return &scaling{screen: out, beat: beat, cloud: cloud, engine: simwarehouse.Start(cloud, warehouseName, beat)}
}

func (s *scaling) settings() string { return "warehouses:" + s.engine.Settings() }

func (s *scaling) connect(url string, tokens map[api.Role]string) (err error) {
	s.engine.Enrol(url, tokens[api.RoleEnrol])
	s.server, err = api.NewServer(api.Address{URL: url}, tokens[api.RoleViewer])
	return err
}

func (s *scaling) close() {
	s.engine.Close()
	s.cloud.Close()
}

func (s *scaling) begin() {
	s.screen.say("The warehouse %s is simulated: a made-up Impala, whose groups boot in %s. The server that scales it is real.\n",
		warehouseName, simwarehouse.BootBeats*s.beat)
	s.began, s.sent = time.Now(), s.engine.Play()
}

// refresh reads the warehouse, and tells the decisions that are new.
func (s *scaling) refresh(ctx context.Context) error {
	detail, err := s.server.Warehouse(ctx, warehouseName)
	if err != nil {
		return err
	}
	s.latest = detail.Warehouse
	page, err := s.server.Decisions(ctx, warehouseName, url.Values{"actions": {"true"}})
	if err != nil {
		return err
	}
	for _, d := range slices.Backward(page.Decisions) {
		if d.Time.After(s.told) && d.From != d.To {
			s.told = d.Time
			s.screen.say("%s Scaled %s (simulated) from %d to %s:\n     %s", clockSince(s.began), warehouseName, d.From, groups(d.To), d.Reason)
		}
	}
	select {
	case <-s.sent:
		// Whoever watches may have pinned or paused it, and then it need never suspend.
		t, overridden := s.engine.Tally(), s.latest.Control.Since != nil
		if s.result == nil && (overridden || s.latest.State == api.WarehouseSuspended && t.Finished+t.Failed == t.Arrived) {
			s.result, s.took, s.overridden = &t, time.Since(s.began), overridden
		}
	default:
	}
	return nil
}

func groups(n int) string {
	if n == 1 {
		return "1 group"
	}
	return fmt.Sprintf("%d groups", n)
}

func (s *scaling) reading() reading {
	w, name := s.latest, warehouseName+" (simulated)"
	if w.Demand == nil || w.Groups == nil {
		return reading{name + ": no reading", []string{name + ": no reading"}}
	}
	g := w.Groups
	queries := fmt.Sprintf("%d running, %d waiting", w.Demand.Running, w.Demand.Waiting)
	states := fmt.Sprintf("%d ready, %d starting, %d draining", g.Ready, g.Starting, g.Draining)
	boxes := strings.Repeat("██ ", g.Ready) + strings.Repeat("▄▄ ", g.Starting+g.Draining) +
		strings.Repeat("░░ ", max(0, w.MaxGroups-g.Total()))
	return reading{fmt.Sprintf("%s: queries %s; groups %s", name, queries, states), []string{
		fmt.Sprintf("%s: %s", name, strings.ReplaceAll(string(w.State), "-", " ")),
		"Groups    " + boxes + states,
		"Queries   " + queries,
	}}
}

// finish returns when the first wave is over and the warehouse has suspended.
func (s *scaling) finish(ctx context.Context) error {
	for s.result == nil {
		if time.Since(s.began) > patientBeats*s.beat {
			return fmt.Errorf("the warehouse did not suspend: it is %s, and says: %s", s.latest.State, s.latest.Reason)
		}
		if err := wait.Sleep(ctx, s.beat); err != nil {
			return err
		}
		if err := s.refresh(ctx); err != nil {
			return err
		}
		s.screen.show(clockSince(s.began), s.reading())
	}
	return nil
}

func (s *scaling) conclude(ctx context.Context) error {
	if err := s.finish(ctx); err != nil {
		return err
	}
	t, story := s.result, "woke, grew to %s and suspended again in %.0f s"
	if s.overridden {
		story = "overridden by you, it had up to %s in %.0f s"
	}
	s.screen.say("\nWarehouse:      simulated; "+story, groups(t.MostGroups), s.took.Seconds())
	s.screen.say("Queries:        %d finished, %d failed, after a mean wait of %.1f s",
		t.Finished, t.Failed, t.Waited.Seconds()/float64(max(1, t.Admitted)))
	s.screen.say("Group-seconds:  %.0f, against %.0f with %s always up",
		t.GroupTime.Seconds(), simwarehouse.MaxGroups*s.took.Seconds(), groups(simwarehouse.MaxGroups))
	if t.Failed > 0 {
		return fmt.Errorf("%d queries lost their group", t.Failed)
	}
	return nil
}
