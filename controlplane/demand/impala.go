package demand

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// impalaStaleMS is the age at which Impala itself calls its admission figures stale.
const impalaStaleMS = 5000

// ImpalaSettings reads the web pages of Impala's coordinators.
type ImpalaSettings struct {
	Connection `yaml:",inline"`
	// Coordinators is the URLs of the other coordinators.
	Coordinators []string `yaml:"coordinators"`
	// Pools is the resource pools that the warehouse serves. Empty means all.
	Pools []string `yaml:"pools"`
}

// Validate names the first setting that is wrong.
func (s ImpalaSettings) Validate() error {
	if slices.ContainsFunc(s.Pools, func(pool string) bool { return impalaPoolKey(pool) == "" }) {
		return errors.New("pools: a name is empty")
	}
	return validateServers(s.Connection, "coordinators", s.Coordinators)
}

type impala struct {
	coordinators []*client
	pools        []string
	joined       joinCheck
}

func newImpala(s ImpalaSettings) (Source, error) {
	coordinators, err := openServers(s.Connection, s.Coordinators)
	if err != nil {
		return nil, err
	}
	return &impala{coordinators: coordinators, pools: s.Pools}, nil
}

// impalaView is what one coordinator says. Its pools' agg_ figures are the cluster's, and all else is its own.
// It lists only the pools in which it has had a query itself, so it cannot speak for another coordinator.
type impalaView struct {
	SinceUpdateMS *int64          `json:"statestore_admission_control_time_since_last_update_ms"`
	Staleness     string          `json:"statestore_update_staleness_detail"`
	Pools         []impalaPool    `json:"resource_pools"`
	Queries       []impalaQuery   `json:"in_flight_queries"`
	Backends      []impalaBackend `json:"backends"`
}

type impalaPool struct {
	Name        string  `json:"pool_name"`
	Running     *uint32 `json:"agg_num_running"`
	Queued      *uint32 `json:"agg_num_queued"`
	MaxRequests int     `json:"pool_max_requests"`
	Admitted    int64   `json:"total_admitted"`
	HeadReason  string  `json:"head_queued_reason"`
}

type impalaQuery struct {
	ID        string `json:"query_id"`
	Pool      string `json:"resource_pool"`
	Type      string `json:"stmt_type"`
	State     string `json:"state"`
	LastEvent string `json:"last_event"`
	ToClose   bool   `json:"waiting"` // waiting to be closed, not to run
	QueuedFor string `json:"queued_duration"`
	Age       string `json:"duration"`
}

type impalaBackend struct {
	Address     string  `json:"address"`
	KRPCAddress string  `json:"krpc_address"`
	WebURL      string  `json:"webserver_url"`
	Executor    bool    `json:"is_executor"`
	Coordinator bool    `json:"is_coordinator"`
	Quiescing   bool    `json:"is_quiescing"`
	Blacklisted bool    `json:"is_blacklisted"`
	Admitted    *uint32 `json:"num_admitted"`
}

func (s *impala) Read(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error) {
	views, err := readServers(ctx, s.coordinators, readImpala)
	if err != nil {
		return warehouse.Demand{}, err
	}
	views, unread := s.discover(ctx, views, groups)
	if err = s.checkPools(views); err != nil {
		return warehouse.Demand{}, err
	}
	d, err := s.queries(views)
	if err != nil {
		return warehouse.Demand{}, err
	}
	d.Busy, d.Absent = impalaGroups(views, groups)
	for _, busy := range d.Busy {
		d.Running = max(d.Running, busy) // another pool's query on our executors is still work
	}
	if unread != nil {
		if isIdle(d) {
			return warehouse.Demand{}, unread
		}
		d.Busy, d.Partial, d.Arrived = nil, true, 0 // the queries in sight may still add a group
	}
	return s.joined.check(d, groups, impalaListsAny(views, groups), time.Now())
}

func impalaListsAny(views []impalaView, groups []warehouse.Supply) bool {
	var addresses []string
	for _, v := range views {
		for _, b := range v.Backends {
			addresses = append(addresses, b.Address, b.KRPCAddress)
		}
	}
	return slices.ContainsFunc(groups, func(g warehouse.Supply) bool { return groupHasHost(g, addresses...) })
}

// readImpala reads the backends last, so that a query admitted between two pages is on at least one.
func readImpala(ctx context.Context, c *client) (v impalaView, err error) {
	for _, path := range []string{"/queries?json", "/admission?json", "/backends?json"} {
		if err = c.getJSON(ctx, path, &v); err != nil {
			return v, err
		}
	}
	return v, v.check()
}

func (v impalaView) check() error {
	switch {
	case v.Queries == nil:
		return errors.New("/queries has no in_flight_queries: this is not an Impala coordinator's web port")
	case v.Pools == nil || v.SinceUpdateMS == nil:
		return errors.New("/admission lacks resource_pools or the age of its figures")
	case *v.SinceUpdateMS > impalaStaleMS:
		return fmt.Errorf("its admission figures are stale: the statestore last updated them %d ms ago", *v.SinceUpdateMS)
	case v.Staleness != "":
		return fmt.Errorf("its admission figures are stale: %s", strings.TrimSpace(v.Staleness))
	case !slices.ContainsFunc(v.Backends, func(b impalaBackend) bool { return b.Coordinator }):
		return errors.New("/backends lists no coordinator: this one has not joined the cluster")
	}
	for _, p := range v.Pools {
		if p.Running == nil || p.Queued == nil {
			return fmt.Errorf("/admission lacks agg_num_running or agg_num_queued for pool %q", p.Name)
		}
	}
	return nil
}

// impalaGroups finds each group's executors by host. It does not use the per-group gauge, which Impala deletes
// as soon as a group begins to quiesce.
func impalaGroups(views []impalaView, groups []warehouse.Supply) (busy map[int]int, absent map[int]bool) {
	busy, absent = map[int]int{}, map[int]bool{}
	for _, g := range groups {
		running, known := 0, true
		for _, v := range views {
			most, counted, active := 0, false, 0
			for _, b := range v.Backends {
				if !b.Executor || !groupHasHost(g, b.Address, b.KRPCAddress) {
					continue
				}
				if b.Admitted != nil {
					most, counted = max(most, int(*b.Admitted)), true // a query runs on several executors at once
				}
				if !b.Quiescing && !b.Blacklisted {
					active++
				}
			}
			running, known = running+most, known && counted
			if lacksExecutors(g, active) {
				absent[g.Index] = true
			}
		}
		if known {
			busy[g.Index] = running
		}
	}
	return busy, absent
}
