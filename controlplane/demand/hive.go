package demand

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// HiveSettings reads HiveServer2's web port.
type HiveSettings struct {
	Connection `yaml:",inline"`
	// Servers is the URLs of the other HiveServer2 instances.
	Servers []string `yaml:"servers"`
	// SessionsPerGroup is how many Tez sessions a group brings. Queries beyond them are waiting. 0 means unknown.
	SessionsPerGroup int `yaml:"sessions_per_group"`
	// WorkloadManagement reads the queues of the active resource plan.
	WorkloadManagement bool `yaml:"workload_management"`
	// JMXOnly counts queries by their metrics, for Hive 2 and 3, which cannot list them.
	JMXOnly bool `yaml:"jmx_only"`
}

// Validate names the first setting that is wrong.
func (s HiveSettings) Validate() error {
	switch {
	case s.SessionsPerGroup < 0 || s.SessionsPerGroup > 10000:
		return errors.New("sessions_per_group: must be from 0 to 10000")
	case s.SessionsPerGroup > 0 && s.WorkloadManagement:
		return errors.New("sessions_per_group: leave it out with workload_management, which counts the waiting queries itself")
	}
	return validateServers(s.Connection, "servers", s.Servers)
}

type hive struct {
	settings HiveSettings
	servers  []*client
}

func newHive(s HiveSettings) (Source, error) {
	servers, err := openServers(s.Connection, s.Servers)
	if err != nil {
		return nil, err
	}
	return &hive{s, servers}, nil
}

// hiveView is what one server says.
type hiveView struct {
	active    int             // compiling, running, or waiting for a session: Hive does not tell these apart
	ages      []time.Duration // of the active ones, if known
	pending   int             // waiting for one of the server's own threads
	submitted int64
	pools     map[string]hivePool
}

func (s *hive) Read(ctx context.Context, groups []warehouse.Supply) (d warehouse.Demand, err error) {
	views, err := readServers(ctx, s.servers, s.readServer)
	if err != nil {
		return d, err
	}
	var (
		ages             []time.Duration
		limits           []string
		pending, managed int
	)
	for _, v := range views {
		d.Running, d.Arrived, pending = d.Running+v.active, d.Arrived+v.submitted, pending+v.pending
		ages = append(ages, v.ages...)
		for _, name := range slices.Sorted(maps.Keys(v.pools)) {
			p := v.pools[name]
			waiting := min(p.queued, max(0, p.parallel-p.running))
			d.Waiting, d.Held, managed = d.Waiting+waiting, d.Held+p.queued-waiting, managed+p.running
			if waiting < p.queued {
				limits = append(limits, fmt.Sprintf("pool %s: its query parallelism is %d", name, p.parallel))
			}
		}
	}
	if s.settings.WorkloadManagement && !slices.ContainsFunc(views, func(v hiveView) bool { return len(v.pools) > 0 }) {
		return warehouse.Demand{},
			errors.New("no server has the metrics of a workload management pool: activate a resource plan, or unset workload_management")
	}
	d.Running = max(managed, d.Running-d.Waiting-d.Held)
	if sessions, known := s.sessions(groups); known && d.Running > sessions {
		d.Running, d.Waiting = sessions, d.Waiting+d.Running-sessions
	}
	// Sessions go to queries in turn, so after the running ones come the waiting, and then the held.
	if ages = longestWaits(ages, d.Running+d.Waiting); len(ages) > d.Running {
		d.Waits = ages[d.Running:]
	}
	if pending > 0 {
		d.Held += pending
		limits = append(limits, "HiveServer2 has no free thread (hive.server2.async.exec.threads)")
	}
	d.Limit = strings.Join(limits, "; ")

	// Hive does not say where a query runs, so a group is known to be idle only when all are.
	if isIdle(d) {
		if err = s.checkPeers(ctx); err != nil {
			return warehouse.Demand{}, err
		}
		d.Busy = map[int]int{}
		for _, g := range groups {
			d.Busy[g.Index] = 0
		}
	}
	return d, nil
}

// checkPeers fails if a server that is not listed may be the active one. Only active/passive HA has this page.
func (s *hive) checkPeers(ctx context.Context) error {
	var page struct {
		Peers []struct {
			Host string `json:"host"`
		} `json:"hiveServer2Instances"`
	}
	err := s.servers[0].getJSON(ctx, "/peers", &page)
	if status(err) == http.StatusNotFound {
		return nil
	}
	if err != nil || len(page.Peers) <= len(s.servers) {
		return err
	}
	var hosts []string
	for _, p := range page.Peers {
		hosts = append(hosts, p.Host)
	}
	return fmt.Errorf("queries may be running on an unlisted HiveServer2: name all %d in url and servers (%.300s)",
		len(hosts), strings.Join(hosts, ", "))
}

// sessions returns how many queries the groups can run. One that is ending, or lacks a member, may still run its share.
func (s *hive) sessions(groups []warehouse.Supply) (n int, known bool) {
	up := 0
	for _, g := range groups {
		if readyExecutors(g) > 0 || !g.Wanted && len(g.Members) > 0 {
			up++
		}
	}
	return up * s.settings.SessionsPerGroup, up == 0 || s.settings.SessionsPerGroup > 0
}

func (s *hive) readServer(ctx context.Context, c *client) (v hiveView, err error) {
	if !s.settings.JMXOnly {
		if err = v.list(ctx, c); err != nil {
			return v, err
		}
	}
	if !s.settings.JMXOnly && !s.settings.WorkloadManagement {
		return v, nil
	}
	metrics, err := readHiveMetrics(ctx, c)
	if err != nil {
		return v, err
	}
	if v.submitted, err = metrics.sum("hs2_submitted_queries"); err != nil {
		return v, err
	}
	if s.settings.JMXOnly {
		err = v.count(metrics)
	}
	if err == nil && s.settings.WorkloadManagement {
		v.pools, err = metrics.pools()
	}
	return v, err
}

func (v *hiveView) list(ctx context.Context, c *client) error {
	var queries []struct {
		State     string `json:"state"`
		ElapsedMS int64  `json:"elapsedTime"`
	}
	if err := c.getJSON(ctx, "/api/v1/queries/active", &queries); err != nil {
		if status(err) == http.StatusNotFound {
			return fmt.Errorf("%w (before Hive 4, set jmx_only)", err)
		}
		return err
	}
	if queries == nil {
		return errors.New("/api/v1/queries/active gave no list")
	}
	for _, q := range queries {
		switch q.State {
		case "":
			return errors.New("/api/v1/queries/active lists a query with no state")
		case "FINISHED", "CANCELED", "CLOSED", "ERROR", "TIMEDOUT": // listed until the client closes it
		case "PENDING":
			v.pending++
		default:
			v.active++
			v.ages = append(v.ages, waitOfMillis(q.ElapsedMS))
		}
	}
	return nil
}

// count uses the counters of operations in each state. Those named hs2_*_queries are timers, and only ever rise.
func (v *hiveView) count(m hiveMetrics) error {
	const inState = "active_calls_api_hs2_sql_operation_"
	active, err := m.sum(inState+"INITIALIZED", inState+"RUNNING")
	pending, pendingErr := m.sum(inState + "PENDING")
	v.active, v.pending = int(active), int(pending)
	return errors.Join(err, pendingErr)
}
