package agent_test

import (
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// writeUntilFull writes so much a second, and says for how long the node had been critical without a break when a write failed.
func (w *world) writeUntilFull(rate int64) (notice time.Duration) {
	w.t.Helper()
	for range 3600 {
		if !w.Write(data, rate) {
			return notice
		}
		time.Sleep(time.Second)
		if notice += time.Second; !w.shows("about-to-fill") || w.Agent().Status().Worst() != api.Critical {
			notice = 0
		}
	}
	w.t.Fatal("it never filled")
	return 0
}

func TestAMountIsCriticalBeforeItFills(t *testing.T) {
	fault := func(kind fakeaws.FaultKind) func(*world) {
		return func(w *world) { w.inject(fakeaws.Fault{Kind: kind}) }
	}
	for name, holdUp := range map[string]func(*world){
		"errors": fault(fakeaws.ServerError), "throttled": fault(fakeaws.Throttle), "no answer": fault(fakeaws.Hang),
		"stuck attaching": fault(fakeaws.StuckAttaching), "quota": fault(fakeaws.Quota),
		"paused":    func(w *world) { w.do(api.Command{Verb: api.Pause}) },
		"observing": func(w *world) { w.Reload(w.parse("observe_only: true")) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.init()
				holdUp(w)
				if notice := w.writeUntilFull(400 * api.MiB); notice < 30*time.Second {
					w.t.Errorf("critical for only %s before a write failed", notice)
				}
				w.Write(data, 1<<50)
				time.Sleep(10 * time.Minute) // the fill rate is now zero
				if c := w.awaitCondition("full", time.Second); c.Severity != api.Critical || c.Cure == "" {
					w.t.Errorf("%+v", c)
				}
			})
		})
	}
}

func TestHealthyGrowthUnderAFastWriterIsNeverCritical(t *testing.T) {
	for _, s := range []setup{{}, attaching()} {
		simulate(t, s, func(w *world) {
			w.init()
			for range 2400 {
				w.Write(data, 250*api.MiB)
				time.Sleep(time.Second / 2)
				if w.Agent().Status().Worst() == api.Critical {
					w.t.Fatalf("%+v", w.conditions())
				}
			}
		})
	}
}

func TestHistorySaysHowLongAMountWasFull(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulate(t, setup{}, func(w *world) {
			w.init()
			w.do(api.Command{Verb: api.Pause})
			for range 30 { // a writer that fails, cleans up and tries again
				w.fillTo(95)
				time.Sleep(5 * time.Second)
				w.Write(data, 1<<50)
				time.Sleep(5 * time.Second)
			}
			if restart {
				w.restart()
			}
			release := w.Hang(data)
			w.awaitCondition("mount-hung", time.Minute)
			if release(); !restart && !w.shows("full") {
				w.t.Error("a failed reading cleared the condition")
			}
			time.Sleep(time.Second)
			w.do(api.Command{Verb: api.Resume})
			w.await("rest", time.Minute, func() bool { return w.roomy() && len(w.conditions()) == 0 })
			time.Sleep(time.Second)
			began, ended := w.events(api.EventFull), w.events(api.EventFullEnded)
			if len(began) != 1 || len(ended) != 1 || ended[0].Seconds < 300 || ended[0].Seconds > 340 ||
				!strings.Contains(ended[0].Message, "was full for 5m") {
				w.t.Errorf("%+v\n%+v", began, ended)
			}
		})
	}
}
