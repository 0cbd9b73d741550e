package agent_test

import (
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
)

func TestAMovedMountIsWatchedAtItsPath(t *testing.T) {
	for name, finish := range map[string]func(w *world){
		"when asked":      func(w *world) { w.do(api.Command{Verb: api.Rehome}) },
		"after a restart": func(w *world) { w.restart(); time.Sleep(time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, setup{settings: "defaults: {strategy: attach}\nmounts: [{path: /data, volume: {tags: {team: a}}}]"}, func(w *world) {
				w.init()
				w.do(api.Command{Verb: api.Init, Path: api.Staging(data), Size: 20 * gib})
				if _, err := w.Do(api.Command{Verb: api.Rehome, Path: data}); err == nil {
					t.Fatal("it took the record before the switch")
				}
				w.MoveByHand(api.Staging(data), data)
				if finish(w); w.do(api.Command{Verb: api.Rehome}).Changed {
					t.Error("it had not finished")
				}
				w.restart()
				time.Sleep(time.Minute)
				w.fillTo(95)
				w.await("a growth", time.Minute, w.roomy)
				for _, v := range w.ours() {
					if v.Tags[ebs.TagMount] != data || v.Tags["team"] != "a" || !strings.HasPrefix(v.Tags[ebs.TagGroup], "hw_data_") {
						t.Errorf("%+v", v.Tags)
					}
				}
				w.awaitCondition(api.ConditionOldVolumes, time.Minute)
				w.do(api.Command{Verb: api.Destroy, Path: data + api.OldSuffix})
				if time.Sleep(2 * time.Minute); len(w.ours()) != 2 || len(w.conditions()) > 0 || strings.Contains(string(w.Record()), "move") {
					t.Errorf("%+v", w.conditions())
				}
				w.do(api.Command{Verb: api.Destroy})
				w.await("no volume is left", time.Minute, func() bool { return len(w.ours()) == 0 })
			})
		})
	}
}
