package demand

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"highwater/internal/warehouse"
)

const (
	// The coordinator's own default for calling a node failed.
	trinoFailureRatio = 0.1
	// A reading does not need the workers, and a network policy may keep them from answering.
	trinoProbeTimeout = time.Second
)

// trinoNodes is the coordinator's view of its workers.
type trinoNodes struct {
	// known is false if the coordinator has no such list, as with discovery by DNS.
	known bool
	// heartbeats is true if the list is /v1/node.
	heartbeats bool
	// listed includes workers that have exited. In answering, they stay for half a minute at most.
	listed, answering []string
	// unknownWorkers is true if an answering worker is no group's member, which it may be under another name.
	unknownWorkers bool
}

// nodes reads /v1/node, or /v1/announce, which replaces it from release 477.
func (t *trino) nodes(ctx context.Context, groups []warehouse.Supply) (trinoNodes, error) {
	nodes, err := t.heartbeats(ctx)
	if status(err) == http.StatusNotFound {
		nodes, err = t.announcements(ctx)
	}
	if status(err) == http.StatusNotFound || status(err) == http.StatusForbidden {
		return trinoNodes{}, nil
	}
	nodes.unknownWorkers = slices.ContainsFunc(nodes.answering, func(address string) bool {
		return !slices.ContainsFunc(groups, func(g warehouse.Supply) bool { return trinoGroupAt(g, address) })
	})
	return nodes, err
}

func (t *trino) heartbeats(ctx context.Context) (trinoNodes, error) {
	var list []struct {
		URI string `json:"uri"`
		// Failure is the string "NaN" until the first heartbeat.
		Failure any `json:"recentFailureRatio"`
	}
	if err := t.coordinator.getJSON(ctx, "/v1/node", &list); err != nil {
		return trinoNodes{}, err
	}
	nodes := trinoNodes{known: true, heartbeats: true}
	for _, node := range list {
		nodes.listed = append(nodes.listed, node.URI)
		if ratio, _ := node.Failure.(float64); ratio <= trinoFailureRatio {
			nodes.answering = append(nodes.answering, node.URI)
		}
	}
	return nodes, nil
}

func (t *trino) announcements(ctx context.Context) (trinoNodes, error) {
	var list []string
	if err := t.coordinator.getJSON(ctx, "/v1/announce", &list); err != nil {
		return trinoNodes{}, err
	}
	// The coordinator may have announced itself, and would pass for a worker of no group.
	var self struct {
		Address string `json:"internalAddress"`
	}
	if err := t.coordinator.getJSON(ctx, "/v1/status", &self); err != nil {
		return trinoNodes{}, err
	}
	own := warehouse.Member{Hosts: []string{self.Address}}
	workers := slices.DeleteFunc(slices.Clone(list), func(address string) bool { return trinoMemberAt(own, address) })
	return trinoNodes{known: true, listed: list, answering: workers}, nil
}

// unheard reports whether a worker that refuses connections is down, and not just asked at the wrong port.
func (n trinoNodes) unheard(m warehouse.Member) bool {
	if !n.known {
		return !m.Ready
	}
	return !n.unknownWorkers && !trinoMemberAt(m, n.answering...)
}

// absent finds the groups with a worker that has not announced itself, or that says that it takes no tasks.
func (t *trino) absent(ctx context.Context, nodes trinoNodes, groups []warehouse.Supply) map[int]bool {
	ctx, cancel := context.WithTimeout(ctx, trinoProbeTimeout)
	defer cancel()
	var (
		absent map[int]bool
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	mark := func(index int) {
		mu.Lock()
		defer mu.Unlock()
		if absent == nil {
			absent = map[int]bool{}
		}
		absent[index] = true
	}
	for _, g := range groups {
		for _, m := range g.Members {
			switch {
			case m.Coordinator, g.Ready && !m.Ready: // a group that is whole without it, as in a rollout
			case nodes.known && !nodes.unknownWorkers && !trinoMemberAt(m, nodes.listed...):
				mark(g.Index)
			case g.Wanted && m.Ready && len(m.Hosts) > 0:
				// A worker announces itself while it starts, and for as long as it stays DRAINED.
				asking.Go(func() {
					if t.takesNoTasks(ctx, m.Hosts[0]) {
						mark(g.Index)
					}
				})
			}
		}
	}
	asking.Wait()
	return absent
}

// takesNoTasks is true only on the worker's own word. The pages are public, so it gets no credentials.
func (t *trino) takesNoTasks(ctx context.Context, host string) bool {
	c, err := t.worker(host)
	if err != nil {
		return false
	}
	info, err := readTrinoInfo(ctx, t.byName(c))
	return err == nil && (info.Starting || info.State != "ACTIVE")
}

// trinoInfo is what a node says of itself.
type trinoInfo struct {
	ID       string `json:"nodeId"`
	State    string `json:"state"`
	Starting bool   `json:"starting"`
}

// readTrinoInfo needs three pages before release 477, and one since.
func readTrinoInfo(ctx context.Context, c *client) (info trinoInfo, err error) {
	if err = c.getJSON(ctx, "/v1/info", &info); err == nil && info.ID == "" {
		err = c.getJSON(ctx, "/v1/status", &info)
	}
	if err == nil && info.State == "" {
		err = c.getJSON(ctx, "/v1/info/state", &info.State)
	}
	return info, err
}

func trinoGroupAt(g warehouse.Supply, address string) bool {
	return slices.ContainsFunc(g.Members, func(m warehouse.Member) bool { return trinoMemberAt(m, address) })
}

func trinoMemberAt(m warehouse.Member, addresses ...string) bool {
	return slices.ContainsFunc(addresses, func(address string) bool {
		u, err := url.Parse(address)
		if err != nil {
			return false
		}
		host := u.Hostname()
		if encoded, ok := strings.CutSuffix(host, ".ip"); ok { // how automatic internal TLS writes an address
			host = strings.ReplaceAll(encoded, "-", ".")
		}
		return slices.ContainsFunc(m.Hosts, func(h string) bool { return strings.EqualFold(h, host) })
	})
}
