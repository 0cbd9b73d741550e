package demand

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// impalaPoolKey makes root.bi, as Impala shows a pool, equal to bi, as a client asks for it.
func impalaPoolKey(name string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(name)), "root.")
}

func (s *impala) serves(pool string) bool {
	return len(s.pools) == 0 || slices.ContainsFunc(s.pools, func(ours string) bool { return impalaPoolKey(ours) == impalaPoolKey(pool) })
}

// checkPools catches a misspelt pool, which would read as idle for ever. Impala lists a pool only after its first
// query, so the sign is that none of ours is listed while another has no executors.
func (s *impala) checkPools(views []impalaView) error {
	var starved string
	for _, v := range views {
		for _, p := range v.Pools {
			if s.serves(p.Name) {
				return nil
			}
			if *p.Queued > 0 && strings.Contains(p.HeadReason, "Waiting for executors") {
				starved = p.Name
			}
		}
	}
	if starved == "" {
		return nil
	}
	return fmt.Errorf("no query has used pool %s, while those of %s wait for executors: check pools", strings.Join(s.pools, " or "), starved)
}

// impalaLoad is one pool's queries over all coordinators.
type impalaLoad struct {
	running, queued             int // by the cluster-wide figures
	listedRunning, listedQueued int // by the coordinators' lists, which are newer
	maxRequests                 int
	poolLimit                   string
	coordinatorHeld             int
	coordinatorLimit            string
	waits                       []time.Duration
}

func (s *impala) queries(views []impalaView) (d warehouse.Demand, err error) {
	loads := map[string]impalaLoad{}
	for _, v := range views {
		bottlenecks := map[string]string{}
		for _, p := range v.Pools {
			if !s.serves(p.Name) {
				continue
			}
			l := loads[p.Name]
			l.running, l.queued = max(l.running, int(*p.Running)), max(l.queued, int(*p.Queued))
			l.maxRequests = max(l.maxRequests, p.MaxRequests)
			if isImpalaPoolLimit(p.HeadReason) {
				l.poolLimit = p.HeadReason
			} else if v.coordinatorIsLimit(p.HeadReason) {
				bottlenecks[p.Name] = p.HeadReason
			}
			loads[p.Name] = l
			d.Arrived += p.Admitted
		}
		for _, q := range v.Queries {
			if q.ToClose || !s.serves(q.Pool) {
				continue
			}
			l := loads[q.Pool]
			if err = l.add(q, bottlenecks[q.Pool]); err != nil {
				return d, err
			}
			loads[q.Pool] = l
		}
	}
	var limits []string
	for _, name := range slices.Sorted(maps.Keys(loads)) {
		l := loads[name]
		running, queued := max(l.running, l.listedRunning), max(l.queued, l.listedQueued)
		held, limit := l.held(queued)
		d.Running, d.Waiting, d.Held = d.Running+running, d.Waiting+queued-held, d.Held+held
		d.Waits = append(d.Waits, longestWaits(l.waits, queued-held)...)
		if held > 0 {
			limits = append(limits, fmt.Sprintf("pool %s: %s", name, strings.TrimRight(limit, ". ")))
		}
	}
	d.Limit = strings.Join(limits, "; ")
	return d, nil
}

func (l *impalaLoad) add(q impalaQuery, bottleneck string) error {
	switch {
	case q.LastEvent != "Queued":
		// A query that is still being planned counts, as it will need executors. Once it has FINISHED, only
		// admission control knows whether it still holds any.
		if q.State != "FINISHED" && !slices.Contains([]string{"DDL", "SET", "EXPLAIN", "LOAD", "ADMIN_FN"}, q.Type) {
			l.listedRunning++
		}
		return nil
	case bottleneck != "":
		l.coordinatorHeld++
		l.coordinatorLimit = "the coordinator is full: " + bottleneck
	default:
		// Before 4.3 there is only the query's age, which includes its planning.
		if text := cmp.Or(q.QueuedFor, q.Age); text != "" {
			wait, err := time.ParseDuration(text)
			if err != nil {
				return fmt.Errorf("query %s has waited for %q, which is not a duration", q.ID, text)
			}
			l.waits = append(l.waits, max(0, wait))
		}
	}
	l.listedQueued++
	return nil
}

// held returns how many of the queued queries would still wait with any number of groups, and why.
func (l impalaLoad) held(queued int) (int, string) {
	if l.poolLimit != "" {
		return queued, l.poolLimit
	}
	if beyond := min(queued, l.running+queued-l.maxRequests); l.maxRequests > 0 && beyond > l.coordinatorHeld {
		return beyond, fmt.Sprintf("at most %d queries may run", l.maxRequests)
	}
	return l.coordinatorHeld, l.coordinatorLimit
}

// isImpalaPoolLimit leaves out a limit "calculated as" so much per backend, since more groups raise it.
func isImpalaPoolLimit(reason string) bool {
	return (strings.Contains(reason, "number of running queries") || strings.Contains(reason, "Not enough aggregate memory")) &&
		!strings.Contains(reason, "calculated as")
}

// coordinatorIsLimit reports whether the host that lacks memory or slots is a dedicated coordinator.
func (v impalaView) coordinatorIsLimit(reason string) bool {
	return slices.ContainsFunc(v.Backends, func(b impalaBackend) bool {
		return b.Coordinator && !b.Executor && strings.Contains(reason, "on host "+b.Address+".")
	})
}
