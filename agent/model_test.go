package agent_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

const secondMount = "/second"

// TestModel plays random schedules of faults, kills, fills, reloads, commands and clones. HIGHWATER_SCHEDULES sets how many;
// each subtest's name is its seed. The seed fixes the schedule, but not the agent's jitter or the order of its goroutines.
func TestModel(t *testing.T) {
	for seed := range schedules(t) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 0))
			m := &model{Rand: r, max: pick[int64](r, 150, 400, 8192) * gib, strategy: pick(r, "auto", "auto", "attach"), shrinks: r.IntN(4) == 0}
			m.instance = pick(r, fakeaws.InstanceSpec{}, fakeaws.InstanceSpec{Slots: 12},
				fakeaws.InstanceSpec{Type: "m7i.large"}, fakeaws.InstanceSpec{Type: "m4.large"})
			m.sent = &callLog{t: t, requestedGiB: map[string]int{}}
			m.holds = &holdRules{
				limit: pick[time.Duration](r, 20, 120) * time.Second, max: m.max,
				paused: map[string]time.Time{}, lowest: map[string]int64{}, resized: map[string]bool{},
			}
			simulate(t, setup{
				settings: m.settings(), instance: m.instance, cloud: fakeaws.Options{Seed: seed, PageSize: pick(r, 0, 0, 5)}, onCall: m.sent.add,
			}, m.play)
		})
	}
}

func schedules(t *testing.T) uint64 {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv("HIGHWATER_SCHEDULES"), "300"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

type model struct {
	*rand.Rand
	*world
	instance fakeaws.InstanceSpec
	sent     *callLog
	holds    *holdRules
	// mounts has /data first.
	mounts []*modelMount

	max       int64
	strategy  string
	shrinks   bool
	observing bool

	// made means that /data comes from init or from the settings, and established that it has been seen finished.
	made, established bool
	// filesystem is that of a /data that is made, and balloon means that it is an XFS or ext4 that shrinks.
	filesystem string
	balloon    bool
	// kept holds for every volume from the start. keepAsked means that keep was run on a /data that began as scratch.
	kept, keepAsked bool
	// faulted means that EC2 has had a fault, so that the agent may be in one of its longer waits.
	faulted bool
	// original is the node that the present one was cloned from, if it was.
	original *sim.Node

	commands sync.WaitGroup
	// shrunk means that a shrink was asked for after the last expand, and may have overtaken it.
	shrunk atomic.Bool
}

type modelMount struct {
	path    string
	stripes int
	// entry is its item in the settings' list, if it has one, and unlisted means that this is left out for now.
	entry    string
	unlisted bool
	// mayBePaused is also true when a kill has left the outcome of a pause or a resume unknown.
	mayBePaused bool
}

func (m *model) play(w *world) {
	m.world, m.holds.t = w, w.t
	m.checkHoldsOf(w.Node)
	if m.makeMounts(); m.balloon && m.IntN(4) > 0 {
		m.beginWithAShrink()
	}
	for range 5 + m.IntN(30) {
		m.disturb()
		m.pass(pick[time.Duration](m.Rand, 0, 1, 1, 2, 3, 5, 20, 100)*time.Second + time.Duration(m.IntN(1000))*time.Millisecond)
	}
	m.checkGrowth(pick(m.Rand, m.mounts...))
	m.calm()
	m.checkRecovery()
	if m.made && m.original == nil && m.IntN(3) == 0 {
		m.checkDestroy()
	}
}

func (m *model) makeMounts() {
	m.made, m.kept, m.filesystem = m.IntN(4) > 0, m.IntN(4) == 0, pick(m.Rand, "xfs", "btrfs", "btrfs", "btrfs")
	first := &modelMount{path: data, stripes: pick(m.Rand, 1, 1, 2, 3)}
	if m.balloon = m.made && m.IntN(5) < 2; m.balloon {
		m.filesystem, first.stripes = pick(m.Rand, "xfs", "ext4"), 1
	}
	m.mounts = []*modelMount{first}
	if m.IntN(2) == 0 {
		m.mounts = append(m.mounts, &modelMount{path: secondMount, stripes: 1})
		m.handMake(m.mounts[1], pick(m.Rand, 1, 0.3, 0.3))
	}
	if !m.made {
		m.handMake(first, pick(m.Rand, 1, 1, 0.8))
		m.established = true
		return
	}
	m.KillAt(m.IntN(60))
	if m.IntN(4) > 0 {
		m.command(m.initCommand())
		return
	}
	first.entry = fmt.Sprintf("{path: %s, create: true, size: 90GiB, filesystem: %s, stripes: %d, keep: %t, shrinkable: %t}",
		data, m.filesystem, first.stripes, m.kept, m.balloon)
	m.reload()
}

// handMake mounts an operator's LV on a share of 90 GiB, and adopts or lists it.
func (m *model) handMake(mount *modelMount, share float64) {
	m.must(m.HandMake(mount.path, mount.stripes, fakeaws.VolumeSpec{SizeGiB: 90 / mount.stripes, DeleteOnTermination: !m.kept}, share))
	if m.IntN(2) == 0 {
		m.do(api.Command{Verb: api.Adopt, Path: mount.path})
		return
	}
	mount.entry = mount.path
	m.reload()
}

func (m *model) initCommand() api.Command {
	settings := map[string]string{"stripes": strconv.Itoa(m.mounts[0].stripes), "shrinkable": strconv.FormatBool(m.balloon)}
	return api.Command{Verb: api.Init, Path: data, Size: 90 * gib, Filesystem: m.filesystem, Keep: m.kept, Settings: settings}
}

func (m *model) settings() string {
	var entries []string
	for _, mount := range m.mounts {
		if mount.entry != "" && !mount.unlisted {
			entries = append(entries, mount.entry)
		}
	}
	return fmt.Sprintf("{observe_only: %t, defaults: {max_size: %dGiB, strategy: %s, shrink: %t, max_hold: %s}, mounts: [%s]}",
		m.observing, m.max/gib, m.strategy, m.shrinks, m.holds.limit, strings.Join(entries, ", "))
}

func (m *model) reload() {
	m.note("reload %s", m.settings())
	if !m.observing {
		m.sent.allowOrders()
		m.holds.setObserving(false)
	}
	if m.Reload(m.parse(m.settings())); m.observing {
		m.sent.forbidOrders(m.timeOnItsWay())
		m.holds.setObserving(true)
	}
}

func (m *model) note(format string, args ...any) { fmt.Fprintf(&m.log, "-- "+format+"\n", args...) }

// pass lets time go by, and checks what must hold at every moment.
func (m *model) pass(d time.Duration) {
	for end := time.Now().Add(d); ; time.Sleep(min(time.Until(end), 2*time.Second)) {
		m.checkAlways()
		if !time.Now().Before(end) {
			return
		}
	}
}

// calm ends every fault, and undoes whatever the operator did to hold growth back.
func (m *model) calm() {
	m.note("calm")
	m.KillAt(0)
	m.cloud.ClearFaults()
	m.Mend()
	before := m.settings()
	if m.observing = false; m.strategy == "modify" {
		m.strategy = "auto"
	}
	for _, mount := range m.mounts {
		mount.unlisted = false
	}
	if m.settings() != before {
		m.reload()
	}
	m.commands.Wait()
	m.Start()
	for _, mount := range m.mounts {
		if mount.mayBePaused {
			m.resume(mount)
		}
	}
}
