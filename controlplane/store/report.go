package store

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"highwater/internal/api"
)

const (
	// maxMountSize is past what EBS can put under one mount.
	maxMountSize = 1 << 52
	maxPath      = 4096
	maxText      = 4000
	// earliest is the start of 2020. A time before that is from a clock that had not been set.
	earliest = 1577836800
)

// pendingReport is a report made ready for the database, so that the write lock is held briefly.
type pendingReport struct {
	node      string
	received  time.Time
	digest    string
	ending    bool
	state     *api.NodeState
	stateJSON []byte
	samples   map[string][]sample
	events    []eventRow
	updates   []api.CommandUpdate
	// weight is roughly the work, in samples.
	weight int
	done   chan outcome
}

type outcome struct {
	wantState bool
	err       error
}

// clock turns a node's times into the server's.
type clock struct{ sent, received time.Time }

func (c clock) correct(t time.Time) time.Time {
	if !c.sent.IsZero() {
		t = c.received.Add(t.Sub(c.sent))
	}
	if t.After(c.received) || t.Unix() < earliest {
		t = c.received
	}
	return t.UTC().Truncate(time.Microsecond)
}

func (s *Store) prepare(nodeID string, r api.Report) (d *pendingReport, err error) {
	d = &pendingReport{
		node: nodeID, received: s.now(), digest: clip(r.Digest, api.MaxNameLength), ending: r.Ending, updates: r.Commands,
		samples: map[string][]sample{}, weight: 20*(1+len(r.Events)+len(r.Commands)) + len(r.Samples), done: make(chan outcome, 1),
	}
	oldest := min(api.MaxSampleAge, s.retention.History).Seconds()
	for _, v := range r.Samples {
		if v.Size <= 0 || v.Size > maxMountSize || v.Used < 0 || math.IsNaN(v.Age) || v.Age > oldest {
			continue
		}
		if math.IsNaN(v.Rate) || math.Abs(v.Rate) > maxMountSize {
			v.Rate = 0
		}
		path := clip(v.Path, maxPath)
		d.samples[path] = append(d.samples[path],
			sample{d.received.UnixMilli() - int64(1000*max(v.Age, 0)), int64(min(v.Used, v.Size)), int64(v.Size), v.Rate})
	}
	if len(d.samples) > api.MaxMounts || r.State != nil && len(r.State.Mounts) > api.MaxMounts {
		return nil, api.Errorf(ErrInvalid, "a report may name at most %d mounts", api.MaxMounts)
	}
	for _, samples := range d.samples {
		slices.SortStableFunc(samples, func(a, b sample) int { return cmp.Compare(a.millis, b.millis) })
	}
	c := clock{r.Sent, d.received}
	if r.State != nil {
		d.state = c.state(*r.State)
		if d.stateJSON, err = json.Marshal(d.state); err != nil {
			return nil, api.Errorf(ErrInvalid, "the node's state cannot be stored: %v", err)
		}
	}
	for _, e := range r.Events {
		prepared, err := prepareEvent(e, c)
		if err != nil {
			return nil, api.Errorf(ErrInvalid, "an event cannot be stored: %v", err)
		}
		d.events = append(d.events, prepared)
	}
	return d, nil
}

// state is a corrected copy.
func (c clock) state(s api.NodeState) *api.NodeState {
	correct := func(conditions []api.Condition) []api.Condition {
		conditions = slices.Clone(conditions)
		for i := range conditions {
			conditions[i].Since = c.correct(conditions[i].Since)
		}
		return conditions
	}
	s.Cluster, s.Conditions, s.Mounts = clip(s.Cluster, api.MaxNameLength), correct(s.Conditions), slices.Clone(s.Mounts)
	for i := range s.Mounts {
		m := &s.Mounts[i]
		m.Path, m.Usage, m.Conditions = clip(m.Path, maxPath), nil, correct(m.Conditions)
	}
	return &s
}
