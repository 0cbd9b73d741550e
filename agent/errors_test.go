package agent_test

import (
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestACommandsErrorKeepsItsContext(t *testing.T) {
	t.Run("expand, with a fault in EC2", func(t *testing.T) {
		simulate(t, attaching(), func(w *world) {
			w.init()
			w.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "AttachVolume"})
			w.fillTo(92)
			w.awaitCondition("ec2-throttled", time.Minute)
			w.refused("RequestLimitExceeded", api.Command{Verb: api.Expand, By: gib})
			w.refused("earlier growth", api.Command{Verb: api.Expand, By: gib})
		})
	})
	t.Run("expand, with a failing command", func(t *testing.T) {
		simulate(t, attaching(), func(w *world) {
			w.init()
			w.Fail("lvextend", -1)
			w.fillTo(92)
			w.awaitCondition("command-failed", time.Minute)
			w.refused("failed on purpose", api.Command{Verb: api.Expand, By: gib})
			w.refused("earlier growth", api.Command{Verb: api.Expand, By: gib})
		})
	})
	t.Run("destroy, with a failing command", func(t *testing.T) {
		simulate(t, attaching(), func(w *world) {
			w.init()
			w.Fail("fullreport", -1)
			w.refused("failed on purpose", api.Command{Verb: api.Destroy})
			w.refused("agentctl forget", api.Command{Verb: api.Destroy})
		})
	})
}
