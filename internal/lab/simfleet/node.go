package simfleet

import (
	"fmt"
	"math/rand/v2"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
)

// fate is what is wrong with a node, if anything.
type fate int

const (
	healthy fate = iota
	atMaximum
	denied
	paused
	silent
)

// fates is the number of nodes after which their kinds and fates repeat.
const fates = 40

type sample struct {
	api.Sample
	at time.Time
}

// node has one mount, whose use takes a random walk in spells of writing, rest and deleting.
type node struct {
	*rand.Rand
	name       string
	fate       fate
	state      api.NodeState
	mount      *api.Mount
	now        time.Time
	size, used float64
	// pace is the writers' rate, and rate that of the present spell, which lasts until spell.
	pace, rate float64
	spell      time.Time
	changes    int
	samples    []sample
	events     []api.Event
	updates    []api.CommandUpdate
	done       map[string]bool
	ending     bool
	// shrinks is automatic shrinking, and needed the last time that no volume could have left.
	shrinks    bool
	needed     time.Time
	interval   time.Duration
	policy     api.Policy
	overBudget string
}

func newNode(i int, history time.Duration) *node {
	kinds := []struct {
		cluster, path, instanceType string
		mibPerSecond                float64
	}{
		{"etl", "/data", "m6i.4xlarge", 22}, {"trino", "/spill", "r6i.8xlarge", 12},
		{"etl", "/data", "m6i.4xlarge", 8}, {"batch", "/scratch", "c6i.2xlarge", 5},
	}
	kind := kinds[i%len(kinds)]
	n := &node{
		Rand: rand.New(rand.NewPCG(uint64(i), 1)), name: fmt.Sprintf("%s-%03d", kind.cluster, i+1),
		now: time.Now().Add(-history), done: map[string]bool{},
	}
	n.fate = map[int]fate{4: atMaximum, 9: denied, 14: paused, 19: silent}[i%fates]
	n.pace, n.used = kind.mibPerSecond*api.MiB*(0.3+1.7*n.Float64()), (10+50*n.Float64())*api.GiB
	n.state = api.NodeState{Cluster: kind.cluster, Simulated: true, Status: api.Status{
		Version: "simulated", Instance: api.Instance{ID: n.id("i"), Type: kind.instanceType, Zone: "us-east-1" + "abc"[i%3:i%3+1]},
		Mounts: []api.Mount{{Path: kind.path, Filesystem: "xfs", VG: "hw_" + kind.path[1:], LV: "data", MaxBytes: 8 * api.TiB}},
	}}
	n.mount = &n.state.Mounts[0]
	n.lay(i)
	for end, step := time.Now(), max(10*time.Second, history/1400); n.now.Add(step).Before(end); {
		n.advance(n.now.Add(step))
	}
	n.meetFate()
	n.applySettings()
	n.advance(time.Now())
	return n
}

func (n *node) id(prefix string) string { return fmt.Sprintf("%s-0%016x", prefix, n.Uint64()) }

func (n *node) meetFate() {
	c := api.Condition{Severity: api.Critical, Since: n.now}
	switch n.fate {
	case atMaximum:
		n.mount.MaxBytes = api.Size(n.size)
		c.Name, c.Cause, c.Cure = "at-maximum", fmt.Sprintf("%s is filling, and no volume fits under its maximum of %s",
			n.mount.Path, n.mount.MaxBytes), "delete files, or raise max_size and reload"
	case denied:
		c.Name, c.Cause, c.Cure = "permission-denied", "AttachVolume: UnauthorizedOperation", "allow ec2:AttachVolume in the instance's role"
	case paused:
		n.setPaused(true)
		return
	default:
		return
	}
	n.mount.Conditions, n.used, n.rate, n.spell = []api.Condition{c}, 0.91*n.size, n.pace/2, n.now.Add(24*time.Hour)
	n.publish(api.Event{Kind: api.EventFailure, Message: c.Name + ": " + c.Cause + "; " + c.Cure})
}

func (n *node) advance(to time.Time) {
	if to.After(n.spell) {
		n.spell, n.rate = to.Add(time.Duration(5+n.IntN(40))*time.Minute), n.pace*n.Float64()*float64(n.IntN(3))
		if n.IntN(6) == 0 {
			n.used *= 0.7 + 0.3*n.Float64()
		} else if (n.shrinks || n.mount.Filesystem == "btrfs") && n.IntN(12) == 0 { // a job ends, and deletes what it wrote
			n.used *= 0.3
		}
	}
	n.used, n.now = n.used+n.rate*to.Sub(n.now).Seconds(), to
	if n.used > 0.87*n.size && !n.mount.Paused && n.mount.Conditions == nil && n.overBudget == "" &&
		n.size < 0.875*float64(n.mount.MaxBytes) {
		n.grow(int((n.used/0.8-n.size)/api.GiB)+1, api.Cause{
			Trigger: []string{"trend", "fixed"}[n.IntN(2)], Limit: api.Size(0.9 * n.size), LeadSeconds: 12,
			Reason: fmt.Sprintf("%s used is near the limit of %s", api.Size(n.used), api.Size(0.9*n.size)),
		})
	}
	n.used = min(n.used, n.size)
	n.ebb()
	n.noteSpare()
	n.samples = append(n.samples, sample{api.Sample{Path: n.mount.Path, Size: api.Size(n.size), Used: api.Size(n.used), Rate: n.rate}, to})
}

func (n *node) grow(gib int, cause api.Cause) api.Event {
	cause.Used, cause.Rate = api.Size(n.used), n.rate
	e := api.Event{Kind: api.EventGrow, Cause: &cause, From: api.Size(n.size)}
	volumes, inPlace := n.add(gib)
	how, steps := "adding", []string{"create", "attach", "vgextend", "lvextend", "filesystem"}
	if inPlace {
		how, steps = "enlarging", []string{"modify", "pvresize", "lvextend", "filesystem"}
	}
	for i, name := range steps {
		seconds := 0.1 + 0.2*n.Float64()
		if i < len(steps)-3 { // it waits for EC2
			seconds *= 12
		}
		e.Steps, e.Seconds = append(e.Steps, api.Step{Name: name, Seconds: seconds}), e.Seconds+seconds
	}
	e.To, e.Volumes, e.InPlace = api.Size(n.size), volumes, inPlace
	e.Message = fmt.Sprintf("grew from %s to %s by %s %s (%s: %s)", e.From, e.To, how, named(volumes), cause.Trigger, cause.Reason)
	n.publish(e)
	return e
}

func (n *node) publish(e api.Event) {
	e.ID, e.Time, e.Path = n.id("event"), n.now, n.mount.Path
	n.events, n.changes = append(n.events, e), n.changes+1
}

func (n *node) setPaused(on bool) string {
	e := api.Event{Kind: api.EventResume, Message: "growth resumed"}
	if n.mount.Paused = on; on {
		e = api.Event{Kind: api.EventPause, Message: "growth paused"}
	}
	n.publish(e)
	return e.Message
}

func (n *node) obey(a api.Assignment) {
	if n.done[a.ID] {
		return
	}
	n.done[a.ID] = true
	u := api.CommandUpdate{ID: a.ID, State: api.Succeeded}
	gib := max(a.Command.By, a.Command.To-api.Size(n.size)).WholeGiB()
	switch {
	case a.Command.Verb != api.Expand:
		u.Message = n.setPaused(a.Command.Verb == api.Pause)
	case gib == 0:
		u.Message = fmt.Sprintf("%s has %s already", n.mount.Path, api.Size(n.size))
	case api.Size(n.size)+api.Size(gib)*api.GiB > n.mount.MaxBytes:
		u.State, u.Message = api.Faulted, fmt.Sprintf("that is past the maximum of %s: raise max_size and reload", n.mount.MaxBytes)
	case a.Command.DryRun:
		u.Message = fmt.Sprintf("would buy %d GiB of gp3 for $%.2f a month", gib, ebs.DefaultSpec().MonthlyCost(gib))
	default:
		u.Steps = []string{"Planning the purchase", "Growing the xfs filesystem"}
		u.Message = n.grow(gib, api.Cause{Trigger: "manual", Reason: fmt.Sprintf("expand by %d GiB", gib)}).Message
		n.advance(time.Now())
	}
	n.updates = append(n.updates, u)
}
