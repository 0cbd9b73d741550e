package uplink

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
)

// report sends one report, and says whether more is waiting.
func (u *Uplink) report(ctx context.Context, server Server, link Link, ending bool) (more bool, err error) {
	select {
	case <-u.changed: // this report covers it
	default:
	}
	now := time.Now()
	r := api.Report{Sent: now.UTC(), Ending: ending, Commands: u.updates(), Policy: u.agent.PolicyDigest()}
	if r.State, r.Digest, err = stateOf(u.agent.Status(), link.Cluster); err != nil {
		return false, err
	}
	if r.Digest == u.known {
		r.State = nil
	}
	samples, through, moreSamples := u.buffer.oldest(now)
	events := undelivered(u.agent.History(""), u.record.Get().Delivered)
	r.Samples, r.Events = samples, events[:min(len(events), api.MaxReportEvents)]

	ack, err := server.Report(ctx, r)
	if err != nil {
		return false, err
	}
	if u.known = r.Digest; ack.WantState {
		u.known = ""
	}
	changed := u.agent.TakePolicy(ack)
	u.buffer.acknowledge(through)
	u.buffer.interval.Store(int64(min(max(ack.IntervalSeconds, 1), 3600) * float64(time.Second)))
	if len(r.Events) > 0 || slices.ContainsFunc(r.Commands, func(c api.CommandUpdate) bool { return c.State.Ended() }) {
		err = u.record.Update(func(stored *record) {
			if len(r.Events) > 0 {
				stored.Delivered = r.Events[len(r.Events)-1].ID
			}
			stored.acknowledge(r.Commands)
		})
	}
	return changed || moreSamples || len(events) > len(r.Events) || ack.WantState && r.State == nil, err
}

func stateOf(s api.Status, cluster string) (*api.NodeState, string, error) {
	for i, m := range s.Mounts {
		if m.Spare != nil && m.Usage != nil { // coarse, or the state would change with every write; the server prices it
			spare, step := *m.Spare, max(1, m.Usage.Size/50/api.GiB)*api.GiB
			spare.Bytes, spare.MonthlyCost = spare.Bytes/step*step, 0
			s.Mounts[i].Spare = &spare
		}
		s.Mounts[i].Usage, s.Mounts[i].Settings = nil, settings.Reported(m.Settings)
	}
	node := &api.NodeState{Cluster: cluster, Status: s}
	text, err := json.Marshal(node)
	sum := sha256.Sum256(text)
	return node, fmt.Sprintf("%x", sum[:12]), err
}

// undelivered is the events after the last one that the server has. If the history has moved past that one,
// an event of its own says that some may be missing.
func undelivered(history []api.Event, delivered string) []api.Event {
	i := slices.IndexFunc(history, func(e api.Event) bool { return e.ID == delivered })
	if i >= 0 || delivered == "" || len(history) < state.MaxEvents {
		return history[i+1:]
	}
	return append([]api.Event{{
		ID: "gap-" + delivered, Time: history[0].Time, Kind: api.EventFailure,
		Message: fmt.Sprintf("more than %d events waited for the server, and the oldest were dropped; the node's journal has them",
			state.MaxEvents),
	}}, history...)
}
