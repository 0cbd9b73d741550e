package agent_test

import (
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

const unknownInstance = "i-0123456789abcdef0"

// inBackground starts a command on /data. The channel gets its outcome.
func (w *world) inBackground(cmd api.Command) <-chan error {
	cmd.Path = data
	result := make(chan error, 1)
	go func() {
		_, err := w.Do(cmd)
		result <- err
	}()
	return result
}

// leaveExpandOnRecord stops the agent while EC2 throttles an expand, so that the next agent finds the job and no command.
func (w *world) leaveExpandOnRecord(by api.Size) {
	w.inject(fakeaws.Fault{Kind: fakeaws.Throttle, Action: "CreateVolume"})
	result := w.inBackground(api.Command{Verb: api.Expand, By: by})
	time.Sleep(10 * time.Second)
	w.Stop()
	<-result
	w.cloud.ClearFaults()
}

func TestARefusedExpandDoesNotBlockAutomaticGrowth(t *testing.T) {
	s := attaching()
	s.cloud.QuotaGiB = 300
	simulate(t, s, func(w *world) {
		w.init()
		w.leaveExpandOnRecord(500 * gib)
		w.Start()
		time.Sleep(time.Minute)
		if len(w.events(api.EventFailure)) == 0 {
			w.t.Error("the history does not tell of the refusal")
		}
		w.fillTo(92)
		w.await("a growth that fits the quota", 2*time.Minute, w.roomy)
		w.awaitRest(2, 2*time.Minute)
	})
}

func TestFreeExtentsAreUsedWhileACommandWaitsForEC2(t *testing.T) {
	for name, cmd := range map[string]api.Command{
		"destroy dry run": {Verb: api.Destroy, DryRun: true},
		"expand dry run":  {Verb: api.Expand, By: 500 * gib, DryRun: true},
		"shrink dry run":  {Verb: api.Shrink, To: 100 * gib, DryRun: true},
		"recover":         {Verb: api.Recover, From: unknownInstance, Timeout: 1800},
		"keep":            {Verb: api.Keep},
		"expand":          {Verb: api.Expand, By: 500 * gib},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, attaching(), func(w *world) {
				w.do(api.Command{Verb: api.Init, Filesystem: "btrfs", Size: 200 * gib})
				w.Reduce(data, 100*gib)
				time.Sleep(2 * time.Minute)
				w.inject(fakeaws.Fault{Kind: fakeaws.Hang})
				w.inBackground(cmd)
				time.Sleep(time.Second)
				w.Write(data, 95*gib)
				w.await("growth into free extents", 10*time.Second, w.roomy)
			})
		})
	}
}

func TestFreeExtentsAreUsedWhileAPurchaseOnRecordWaitsForMetadata(t *testing.T) {
	simulate(t, attaching(), func(w *world) {
		w.init()
		w.inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "ModifyInstanceAttribute"}) // which keeps the new volume on record
		w.do(api.Command{Verb: api.Expand, By: 100 * gib})
		w.Reduce(data, 100*gib)
		w.inject(fakeaws.Fault{Kind: fakeaws.MetadataDown})
		w.restart()
		w.fillTo(95)
		w.await("growth into free extents", time.Minute, w.roomy)
	})
}
