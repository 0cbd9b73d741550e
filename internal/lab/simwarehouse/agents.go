package simwarehouse

import (
	"context"
	"fmt"
	"slices"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/simfleet"
	"highwater/internal/wait"
)

const instanceType = "r5d.large"

// Enrol gives each executor a made-up agent, which reports its disk to a server for as long as the instance lives.
func (w *Warehouse) Enrol(url, enrolToken string) {
	w.running.Go(func() {
		agents, launched := map[string]context.CancelFunc{}, 0
		for wait.Sleep(w.ctx, w.beat/4) == nil {
			up := w.instances()
			for id, end := range agents {
				if !slices.Contains(up, id) {
					end()
					delete(agents, id)
				}
			}
			for _, id := range up {
				if agents[id] != nil {
					continue
				}
				launched++
				life, end := context.WithCancel(w.ctx)
				agents[id] = end
				machine := simfleet.Machine{
					Name: fmt.Sprintf("%s-%03d", w.name, launched), Cluster: w.name, Seed: launched,
					Instance: api.Instance{ID: id, Type: instanceType, Zone: fakeaws.Zone},
				}
				// An agent that cannot enrol leaves its executor working, and shows as a member without a node.
				w.running.Go(func() { _ = simfleet.Live(life, url, enrolToken, machine) })
			}
		}
	})
}
