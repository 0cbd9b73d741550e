// Package simwarehouse plays a made-up Impala on the Auto Scaling groups of the stand-in for AWS, for a real server
// to scale. It decides nothing itself: its groups start and stop only when the server asks AWS.
package simwarehouse

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/wait"
)

// The shape of a warehouse. Executors and Slots are of one group.
const (
	Executors = 2
	Slots     = 3
	MaxGroups = 4
)

// BootBeats is how long a group takes to start.
const BootBeats = 2

const hook = "drain"

// Cloud is a stand-in for AWS on loopback, in which warehouses can be made.
type Cloud struct {
	*fakeaws.Cloud
	endpoint *httptest.Server
}

// NewCloud returns an empty account. Close it when done.
func NewCloud() *Cloud {
	cloud := fakeaws.New(fakeaws.Options{})
	return &Cloud{cloud, httptest.NewServer(cloud)}
}

// Close ends the account and its endpoint.
func (c *Cloud) Close() {
	c.Cloud.Close()
	c.endpoint.Close()
}

// Env is the environment that points a server at this account, and at no other.
func (c *Cloud) Env() map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": c.endpoint.URL, "AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "lab",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}

// Warehouse is a running engine, which starts with no group.
type Warehouse struct {
	*engine
	name    string
	beat    time.Duration
	web     *httptest.Server
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup
}

// Start makes a warehouse's Auto Scaling groups, and starts its coordinator. All its times are counted in beats.
// With a beat of a second, a person can follow it.
func Start(cloud *Cloud, name string, beat time.Duration) *Warehouse {
	w := &Warehouse{engine: newEngine(cloud.Cloud, name, beat), name: name, beat: beat}
	w.web = httptest.NewServer(w.coordinator())
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.running.Go(func() { w.run(w.ctx, beat) })
	return w
}

func newEngine(cloud *fakeaws.Cloud, name string, beat time.Duration) *engine {
	e := &engine{stepped: time.Now()}
	for i := range MaxGroups {
		e.groups = append(e.groups, &group{machines: cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{
			Name: fmt.Sprintf("%s-%d", name, i), Max: Executors, Boot: BootBeats * beat, Shutdown: beat, Hook: hook,
			Instance: fakeaws.InstanceSpec{Type: instanceType},
		})})
	}
	return e
}

func (e *engine) run(ctx context.Context, beat time.Duration) {
	for wait.Sleep(ctx, beat/10) == nil {
		e.step(time.Now())
	}
}

// Close stops the engine, its load and its nodes.
func (w *Warehouse) Close() {
	w.cancel()
	w.running.Wait()
	w.web.Close()
}

// LoseCoordinator makes the source unreachable for good.
func (w *Warehouse) LoseCoordinator() { w.web.Close() }

// FailLaunches makes AWS refuse the instances of a group, with this message.
func (w *Warehouse) FailLaunches(group int, message string) {
	w.groups[group].machines.FailLaunches(message)
}

// Settings is this warehouse's entry in the list under "warehouses:" in a server's settings.
func (w *Warehouse) Settings() string {
	return fmt.Sprintf(`
  - name: %s
    simulated: true
    size: %d
    slots: %d
    max_groups: %d
    executor_hourly_cost: 1.15
    interval: %s
    target_wait: %s
    query_time: %s
    start_time: %s
    suspend: %s
    source: {impala: {url: %q}}
    target: {autoscaling: {region: %s, lifecycle_hook: %s}}
`, w.name, Executors, Slots, MaxGroups, w.beat, 3*w.beat, 4*w.beat, (BootBeats+1)*w.beat, 8*w.beat, w.web.URL, fakeaws.Region, hook)
}
