package simwarehouse

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"highwater/internal/lab/fakeaws"
)

// oneGroup runs an engine whose only group boots in 3 s, and is told to stop by the function that it returns.
func oneGroup(t *testing.T, hook string) (e *engine, stop func()) {
	t.Helper()
	cloud := fakeaws.New(fakeaws.Options{})
	t.Cleanup(cloud.Close)
	machines := cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{
		Name: "g", Max: Executors, Desired: Executors, Boot: 3 * time.Second, Shutdown: time.Second, Hook: hook,
	})
	e = &engine{groups: []*group{{machines: machines}}, stepped: time.Now()}
	go e.run(t.Context(), time.Second)
	return e, func() {
		form := strings.NewReader("Version=2011-01-01&Action=SetDesiredCapacity&AutoScalingGroupName=g&DesiredCapacity=0")
		reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", form)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if cloud.ServeHTTP(reply, request); reply.Code != http.StatusOK {
			t.Fatal(reply.Body)
		}
	}
}

func TestQueriesWaitForAWholeGroupAndAFreeSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := oneGroup(t, hook)
		for range Slots + 1 {
			e.Submit(10 * time.Second)
		}
		time.Sleep(30 * time.Second)
		// Three wait for the boot, and the fourth also for one of them.
		if got := e.Tally(); got.Finished != Slots+1 || got.Waited.Truncate(time.Second) != (3*3+13)*time.Second {
			t.Errorf("%+v", got)
		}
	})
}

// The demo's "0 failed" means something only if a stop without a drain does fail a query.
func TestOnlyADrainSavesARunningQuery(t *testing.T) {
	for hook, failed := range map[string]int{hook: 0, "": 1} {
		synctest.Test(t, func(t *testing.T) {
			e, stop := oneGroup(t, hook)
			e.Submit(10 * time.Second)
			time.Sleep(5 * time.Second)
			stop()
			time.Sleep(time.Second)
			e.Submit(time.Second)
			time.Sleep(20 * time.Second)
			if got := e.Tally(); got.Failed != failed || got.Finished != 1-failed || got.Admitted != 1 || len(e.groups[0].machines.Members()) != 0 {
				t.Errorf("with the hook %q: %+v", hook, got)
			}
		})
	}
}
