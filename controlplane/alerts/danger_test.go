package alerts

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func (r *rig) throttle(node int) {
	r.condition(node, "ec2-throttled")
	r.nodes[node].Mounts[0].Conditions[0].Severity = api.Warning
}

func TestThePageComesBeforeTheDiskIsFull(t *testing.T) {
	simulate(t, func(r *rig) {
		for node := range 2 { // the second is not kept waiting by the first one's message
			r.throttle(node)
			r.nodes[node].Mounts[0].Usage.SecondsToFull = new(20.0)
			r.contains(r.expect(15*time.Second, "firing will-fill 1")[0].Alerts[0].Summary, "20 s left")
		}
	})
}

func TestNoAlertResolvesWhileItsMountIsInDanger(t *testing.T) {
	simulate(t, func(r *rig) {
		m := &r.nodes[0].Mounts[0]
		usage := m.Usage
		m.Paused, r.nodes[0].PausedSince = true, time.Now().Add(-5*time.Hour)
		r.expect(time.Minute, "firing left-paused 1")
		usage.Used = usage.Size - usage.Size/10000
		r.expect(time.Minute, "firing will-fill 1")
		m.Paused = false
		r.throttle(0)
		r.expect(time.Hour)
		r.condition(0, "")
		r.expect(time.Hour)
		r.nodes[0].Node.Presence, usage.Used = api.Silent, 0
		r.expect(time.Hour, "firing node-silent 1")
		r.nodes[0].Node.Presence, m.Usage = api.Live, nil
		r.expect(time.Hour, "resolved node-silent 1")
		r.throttle(0) // the writer has died and left some room, and growth still fails
		m.Usage, usage.Used = usage, 95*api.GiB
		r.expect(time.Hour)
		r.equal(r.current().Alerts[0].Kind, KindWillFill)
		r.condition(0, "")
		usage.Size *= 2
		r.expect(time.Hour, "resolved will-fill 1", "resolved left-paused 1")
	})
}
