package agent_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

// TestModelInPlace plays random schedules on a mount that must stay on its one volume: without LVM, or with snapshots.
func TestModelInPlace(t *testing.T) {
	for seed := range schedules(t) / 5 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Rand: rand.New(rand.NewPCG(seed, 1))}
			m.max = pick[int64](m.Rand, 130, 8192) * gib
			s := setup{settings: fmt.Sprintf("defaults: {max_size: %dGiB}", m.max/gib), cloud: fakeaws.Options{Seed: seed}}
			s.instance.Type = pick(m.Rand, "m5.large", "m4.large")
			simulate(t, s, m.playInPlace)
		})
	}
}

func (m *model) playInPlace(w *world) {
	if m.world = w; m.IntN(4) == 0 {
		m.backedUp()
	} else {
		m.mountPlain(data, 100, pick(m.Rand, sim.WholeDisk, sim.OnGPT, sim.OnMBR))
	}
	m.do(api.Command{Verb: api.Adopt})
	for range 5 + m.IntN(20) {
		pick(m.Rand, m.injectFault, m.injectFault, m.cloud.ClearFaults, m.Mend, m.restart,
			func() { m.KillAt(1 + m.IntN(15)) },
			func() { m.fillTo(pick[int64](m.Rand, 91, 95, 100)) },
			func() { m.fillTo(pick[int64](m.Rand, 30, 95)) },
			func() { m.Fail(pick(m.Rand, "partition", "growfs", "pvresize"), pick(m.Rand, 1, -1)) },
			func() { m.command(api.Command{Verb: api.Expand, Path: data, By: api.Size(1+m.IntN(20)) * gib}) },
		)()
		time.Sleep(pick[time.Duration](m.Rand, 0, 1, 2, 5, 30, 600)*time.Second + time.Duration(m.IntN(1000))*time.Millisecond)
	}
	m.KillAt(0)
	m.cloud.ClearFaults()
	m.Mend()
	m.commands.Wait()
	m.Start()
	m.fillTo(95)
	m.await("room, or the maximum", 25*time.Hour, func() bool { return m.roomy() || m.shows("at-maximum") })
	time.Sleep(20 * time.Minute)
	if _, size, _ := m.Sizes(data); int64(m.paidGiB())*gib > m.max || size < int64(m.paidGiB())*gib*99/100 {
		m.t.Errorf("%s of %d GiB that are paid for", api.Size(size), m.paidGiB())
	}
	m.onlyEnlarged()
}
