package demand

import (
	"errors"
	"slices"
	"time"

	"highwater/internal/warehouse"
)

// joinTime is how long executors that are up may take to be listed. It is less than the minute of idleness after
// which the scaler stops a group whose queries are unknown.
const joinTime = 45 * time.Second

// joinCheck catches a url that leads to a standby or to another cluster, which is idle whatever the groups run.
type joinCheck struct {
	// joined stays true if the executors leave again, as they do under a drain hook.
	joined bool
	since  time.Time
}

// check passes a reading on, unless it is an idle one from an engine that has never listed any of the executors.
func (c *joinCheck) check(d warehouse.Demand, groups []warehouse.Supply, listsAny bool, now time.Time) (warehouse.Demand, error) {
	switch {
	case !anyExecutorUp(groups):
		*c = joinCheck{}
		return d, nil
	case listsAny || c.joined:
		c.joined = true
		return d, nil
	case c.since.IsZero():
		c.since = now
	}
	if !isIdle(d) {
		return d, nil
	}
	if d.Busy, d.Partial = nil, true; now.Sub(c.since) < joinTime {
		return d, nil
	}
	return warehouse.Demand{}, errors.New("the engine lists none of the groups' executors, so their queries may run elsewhere: " +
		"check that url is not a standby's or another cluster's, and that the executors can join it")
}

func anyExecutorUp(groups []warehouse.Supply) bool {
	return slices.ContainsFunc(groups, func(g warehouse.Supply) bool { return g.Wanted && readyExecutors(g) > 0 })
}

func isIdle(d warehouse.Demand) bool { return d.Running+d.Waiting+d.Held == 0 }
