package agent_test

import (
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestAWaitingDestroySparesALaterMountAtItsPath(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.Hang, Action: "DescribeVolumes", Count: 1})
		first := make(chan error, 1)
		go func() {
			_, err := w.Do(api.Command{Verb: api.Destroy, Path: data})
			first <- err
		}()
		time.Sleep(100 * time.Millisecond)
		w.do(api.Command{Verb: api.Destroy})
		w.init()
		if err := <-first; err == nil || !strings.Contains(err.Error(), "another mount") || !w.roomy() {
			t.Errorf("the first destroy gave %v", err)
		}
	})
}

func TestObserveOnlyCallsOffADestroyWhoseDataIsStillThere(t *testing.T) {
	atEveryMoment(t, attaching(), 10, func(w *world, arm func()) {
		w.init()
		w.Write(data, gib)
		arm()
		_, _ = w.Do(api.Command{Verb: api.Destroy, Path: data})
		w.KillAt(0)
		mounted := w.roomy()
		w.Reload(w.parse("observe_only: true")) // ahead of the restart
		time.Sleep(5 * time.Minute)
		// A destroy that had deleted the data is finished, and leaks nothing.
		if left := w.ours(); mounted && !w.roomy() || len(left) > 0 && !w.InGroup(left[0].ID) {
			w.t.Errorf("mounted before: %t; now: %t; %s", mounted, w.roomy(), pretty(left))
		}
	})
}
