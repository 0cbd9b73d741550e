package agent_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

const (
	gib  = api.GiB
	data = "/data"
)

// world is one node and its account, in simulated time.
type world struct {
	*sim.Node
	t     *testing.T
	cloud *fakeaws.Cloud
	log   journal
}

type journal struct {
	mu    sync.Mutex
	lines bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(&j.lines, "%s %s", time.Now().Format("15:04:05.0"), line)
	return len(line), nil
}

type setup struct {
	settings string
	instance fakeaws.InstanceSpec
	cloud    fakeaws.Options
	onCall   func(url.Values)
}

func simulate(t *testing.T, s setup, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, cloud: fakeaws.New(s.cloud)}
		w.Node = sim.Launch(w.cloud, s.instance, w.parse(s.settings))
		w.Log, w.OnCall = zerolog.New(&w.log), s.onCall
		defer func() {
			w.Close()
			w.cloud.Close()
			time.Sleep(time.Hour) // commands that outlived their agent end
			if err := w.Harm(); err != nil {
				t.Error(err)
			}
			if t.Failed() {
				t.Logf("%s\nrecord: %s\nvolumes: %s", &w.log.lines, w.Record(), pretty(w.cloud.Volumes()))
			}
		}()
		w.Start()
		time.Sleep(time.Second)
		test(w)
	})
}

func pretty(volumes []fakeaws.Volume) string {
	var out strings.Builder
	for _, v := range volumes {
		fmt.Fprintf(&out, "\n%s %d GiB %s %s %s delete=%t %s",
			v.ID, v.SizeGiB, v.State, v.Attachment, v.Device, v.DeleteOnTermination, v.Tags[ebs.TagLifecycle])
	}
	return out.String()
}

func (w *world) parse(text string) *settings.Settings {
	s, err := settings.Parse([]byte(text))
	w.must(err)
	return s
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) do(cmd api.Command) api.Result {
	w.t.Helper()
	if cmd.Path == "" {
		cmd.Path = data
	}
	result, err := w.Do(cmd)
	w.must(err)
	return result
}

// init makes /data with 100 GiB, and lets the agent come to rest.
func (w *world) init() {
	w.t.Helper()
	w.do(api.Command{Verb: api.Init})
	time.Sleep(2 * time.Minute)
}

func (w *world) inject(f fakeaws.Fault) {
	w.t.Helper()
	w.must(w.cloud.Inject(f))
}

func (w *world) restart() {
	w.Stop()
	w.Start()
}

func (w *world) fillTo(percent int64) { w.fill(data, percent) }

func (w *world) fill(path string, percent int64) {
	used, size, _ := w.Sizes(path)
	w.Write(path, size*percent/100-used)
}

func (w *world) roomy() bool { return w.hasRoom(data) }

func (w *world) hasRoom(path string) bool {
	used, size, _ := w.Sizes(path)
	return size > 0 && used*10 < size*9
}

func (w *world) within(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(min(limit/100, 5*time.Second)) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (w *world) await(what string, limit time.Duration, holds func() bool) {
	w.t.Helper()
	if !w.within(limit, holds) {
		status, _ := json.Marshal(w.Agent().Status())
		w.t.Fatalf("not within %s: %s\n%s", limit, what, status)
	}
}

func (w *world) conditions() []api.Condition {
	s := w.Agent().Status()
	for _, m := range s.Mounts {
		s.Conditions = append(s.Conditions, m.Conditions...)
	}
	return s.Conditions
}

func (w *world) shows(name string) bool {
	return slices.ContainsFunc(w.conditions(), func(c api.Condition) bool { return c.Name == name })
}

func (w *world) awaitCondition(name string, limit time.Duration) api.Condition {
	w.t.Helper()
	var found []api.Condition
	w.await("the condition "+name, limit, func() bool {
		found = slices.DeleteFunc(w.conditions(), func(c api.Condition) bool { return c.Name != name })
		return len(found) > 0
	})
	return found[0]
}

func (w *world) events(kind api.EventKind) []api.Event {
	return slices.DeleteFunc(w.Agent().History(""), func(e api.Event) bool { return e.Kind != kind })
}

func (w *world) ours() []fakeaws.Volume {
	return slices.DeleteFunc(w.cloud.Volumes(), func(v fakeaws.Volume) bool { return v.Tags[ebs.TagInstance] != w.Instance.ID })
}

// outside lists our volumes that are in no volume group.
func (w *world) outside() []fakeaws.Volume {
	return slices.DeleteFunc(w.ours(), func(v fakeaws.Volume) bool { return w.InGroup(v.ID) })
}

func (w *world) allScratch() bool {
	return !slices.ContainsFunc(w.ours(), func(v fakeaws.Volume) bool { return !v.DeleteOnTermination })
}

// awaitRest waits until the mount has room, with just so many scratch volumes, and nothing is wrong.
func (w *world) awaitRest(volumes int, limit time.Duration) {
	w.t.Helper()
	w.await(fmt.Sprintf("rest with %d volumes", volumes), limit, func() bool {
		s := w.Agent().Status()
		return w.roomy() && len(w.ours()) == volumes && len(w.outside()) == 0 && w.allScratch() &&
			len(w.conditions()) == 0 && len(s.Mounts) > 0 && s.Mounts[0].Activity == ""
	})
}

func (w *world) calls() (sum int) {
	for _, n := range w.Instance.Calls() {
		sum += n
	}
	return sum
}

// attaching is for the tests that are about new volumes.
func attaching() setup { return setup{settings: "defaults: {strategy: attach}"} }
