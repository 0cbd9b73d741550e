package state

import (
	"testing"
	"time"
)

// time.Since ignores a step of the wall clock only for a time that has a monotonic reading, which Round(0) strips.
func TestTimesOnRecordHaveAMonotonicReading(t *testing.T) {
	storage, then := &memoryStorage{}, time.Now()
	for _, change := range []func(*Node){
		func(n *Node) {
			n.Mounts = map[string]*Mount{"/data": {Job: Job{Kind: "grow", Started: then}, Purchases: []Purchase{{Ordered: then}}}}
			n.Changes, n.Refused = []Change{{At: then}}, map[string]time.Time{"vol-1": then}
		},
		func(*Node) {}, // after a restart
	} {
		d, err := Open[Node](storage, func(error) {})
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []func(*Node){change, func(n *Node) { n.LastName = "xvdba" }} {
			if err := d.Update(step); err != nil {
				t.Fatal(err)
			}
		}
		n := d.Get()
		m := n.Mounts["/data"]
		for _, at := range []time.Time{m.Job.Started, m.Purchases[0].Ordered, n.Changes[0].At, n.Refused["vol-1"]} {
			if at.String() == at.Round(0).String() || at.UnixNano() != then.UnixNano() {
				t.Errorf("got %v, want %v", at, then)
			}
		}
		if sent := m.Purchases[0].Sent; !sent.IsZero() {
			t.Errorf("no time became %v", sent)
		}
	}
}
