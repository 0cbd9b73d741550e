package replay_test

import (
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/replay"
	"highwater/trend"
)

func TestSecondsHeldTakeThePlaceOfSecondsFull(t *testing.T) {
	trace := replay.Trace{{At: 0}, {At: 100}, {At: 200, Used: 400 * 100 * api.MiB}, {At: 600, Used: 400 * 100 * api.MiB}}
	run := func(maxHold time.Duration) replay.Report {
		o := withDefaults(t, trend.Attach, 90*time.Second)
		o.Initial, o.Settings.MaxHold = 10*api.GiB, maxHold
		return replay.Run(trace, o)
	}
	off, short, whole := run(0), run(20*time.Second), run(2*time.Minute)
	if off.SecondsFull < 60 || off.SecondsHeld != 0 {
		t.Errorf("with no hold: %+v", off.Result)
	}
	if whole.SecondsFull != 0 || whole.SecondsHeld < off.SecondsFull || whole.SecondsHeld > off.SecondsFull+20 {
		t.Errorf("with a hold: %+v", whole.Result)
	}
	if short.SecondsHeld != 20*float64(len(short.Holds)) || len(short.Holds) > len(short.Changes) || short.SecondsFull < 30 {
		t.Errorf("with a hold that runs out: %+v, %v", short.Result, short.Holds)
	}
}
