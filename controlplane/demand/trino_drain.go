package demand

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"highwater/internal/warehouse"
)

type trinoMember struct {
	group int
	name  string
}

// trinoWorker is what a worker says of itself. Its state is as it was before this drain's request.
type trinoWorker struct {
	trinoInfo
	err error
}

// Drain tells the group's workers to take no more tasks. It is done once each has refused them for the grace
// period, and none has a task left. It does not wait for them to exit: some never do, and those that do may
// be restarted, after which they take tasks again.
func (t *trino) Drain(ctx context.Context, group warehouse.Supply) (bool, error) {
	maps.DeleteFunc(t.leaving, func(key trinoMember, _ time.Time) bool {
		return key.group == group.Index && !slices.ContainsFunc(group.Members, func(m warehouse.Member) bool { return m.Name == key.name })
	})
	// A member with no address has not begun to run.
	members := slices.DeleteFunc(slices.Clone(group.Members), func(m warehouse.Member) bool { return m.Coordinator || len(m.Hosts) == 0 })
	workers := make([]trinoWorker, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() { workers[i] = t.requestDrain(ctx, m.Hosts[0]) })
	}
	asking.Wait()
	nodes, err := t.nodes(ctx, append(slices.Clip(t.groups), group))
	settled, faults := true, []error{err}
	for i, m := range members {
		ok, err := t.settled(trinoMember{group.Index, m.Name}, workers[i], nodes.unheard(m))
		if settled = settled && ok; err != nil && len(faults) < 4 {
			faults = append(faults, fmt.Errorf("worker %s: %w", m.Name, err))
		}
	}
	if err := errors.Join(faults...); err != nil || !settled {
		return false, err
	}
	return t.unused(ctx, group, workers)
}

// settled says whether the coordinator has had time to stop giving tasks to a worker.
func (t *trino) settled(key trinoMember, w trinoWorker, unheard bool) (bool, error) {
	since, leaving := t.leaving[key]
	switch {
	case errors.Is(w.err, syscall.ECONNREFUSED) && (leaving || unheard):
		return true, nil
	case w.err != nil: // a wrong port refuses too, while the worker goes on
		return false, w.err
	case w.State == "DRAINED":
		return true, nil
	case w.State == "ACTIVE" || !leaving:
		t.leaving[key] = t.now()
		return false, nil
	}
	return t.now().Sub(since) >= t.settings.GracePeriod, nil
}

func (t *trino) unused(ctx context.Context, group warehouse.Supply, workers []trinoWorker) (bool, error) {
	queries, err := t.queries(ctx)
	if err != nil {
		return false, err
	}
	coordinates := slices.ContainsFunc(group.Members, func(m warehouse.Member) bool { return m.Coordinator })
	for _, q := range queries {
		if coordinates && !q.ended() {
			return false, nil
		}
		if !q.admitted() {
			continue
		}
		tasks, err := t.tasks(ctx, q.ID)
		if err != nil || slices.ContainsFunc(tasks, func(task trinoTask) bool {
			return trinoGroupAt(group, task.Self) ||
				slices.ContainsFunc(workers, func(w trinoWorker) bool { return w.ID != "" && w.ID == task.Node })
		}) {
			return false, err
		}
	}
	return true, nil
}

// requestDrain asks an active worker to drain, or in releases that cannot, to shut down.
func (t *trino) requestDrain(ctx context.Context, host string) (w trinoWorker) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	c, err := t.worker(host)
	if err != nil {
		return trinoWorker{err: err}
	}
	if w.trinoInfo, w.err = readTrinoInfo(ctx, c); w.err != nil || slices.Contains([]string{"DRAINING", "DRAINED", "SHUTTING_DOWN"}, w.State) {
		return w
	}
	w.State = "ACTIVE"
	for _, state := range []string{`"DRAINING"`, `"SHUTTING_DOWN"`} {
		_, w.err = c.do(ctx, http.MethodPut, "/v1/info/state", http.Header{"Content-Type": {"application/json"}}, state)
		if status(w.err) != http.StatusBadRequest {
			break
		}
	}
	if status(w.err) == http.StatusForbidden {
		w.err = fmt.Errorf("%w: each worker's access control must let it write system information", w.err)
	}
	return w
}

func (t *trino) worker(host string) (*client, error) {
	c := t.coordinator.at(host, t.coordinator.base.Port())
	if t.settings.WorkerURL == "" {
		return c, nil
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	base, err := url.Parse(strings.TrimRight(strings.Replace(t.settings.WorkerURL, "{host}", host, 1), "/"))
	if err != nil {
		return nil, err
	}
	if c.base = base; base.Scheme != t.coordinator.base.Scheme && base.Scheme == "http" {
		// Credentials meant for TLS stay off the plain network, where Trino would refuse them anyway.
		return t.byName(c), nil
	}
	return c, nil
}

// byName is a client that gives the user's name, and no credentials.
func (t *trino) byName(c *client) *client {
	c = c.anonymous()
	c.header.Set("X-Trino-User", t.settings.user())
	return c
}
