package demand

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"highwater/internal/warehouse"
)

const (
	// A query's details can take megabytes, and knowing who is busy only orders the drains.
	trinoDetails = 32
	// The coordinator's own default for calling a node failed.
	trinoFailureRatio = 0.1
)

// trinoNodes is the coordinator's view of its workers.
type trinoNodes struct {
	// known is false if this release has no such list.
	known bool
	// listed includes workers that have exited, and answering does not.
	listed, answering []string
	// unknownWorkers is true if an answering worker is no group's member, which it may be under another name.
	unknownWorkers bool
}

func (t *trino) nodes(ctx context.Context, groups []warehouse.Supply) (trinoNodes, error) {
	var list []struct {
		URI string `json:"uri"`
		// Failure is the string "NaN" until the first heartbeat.
		Failure any `json:"recentFailureRatio"`
	}
	switch err := t.coordinator.getJSON(ctx, "/v1/node", &list); {
	case status(err) == http.StatusNotFound, status(err) == http.StatusForbidden:
		return trinoNodes{}, nil
	case err != nil:
		return trinoNodes{}, err
	}
	nodes := trinoNodes{known: true}
	for _, node := range list {
		nodes.listed = append(nodes.listed, node.URI)
		if ratio, _ := node.Failure.(float64); ratio <= trinoFailureRatio {
			nodes.answering = append(nodes.answering, node.URI)
			nodes.unknownWorkers = nodes.unknownWorkers ||
				!slices.ContainsFunc(groups, func(g warehouse.Supply) bool { return trinoGroupAt(g, node.URI) })
		}
	}
	return nodes, nil
}

// absent finds the groups with a worker that has not announced itself.
func (n trinoNodes) absent(groups []warehouse.Supply) map[int]bool {
	if !n.known || n.unknownWorkers {
		return nil
	}
	absent := map[int]bool{}
	for _, g := range groups {
		if slices.ContainsFunc(g.Members, func(m warehouse.Member) bool { return !m.Coordinator && !trinoMemberAt(m, n.listed...) }) {
			absent[g.Index] = true
		}
	}
	return absent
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

type trinoTask struct {
	Self  string `json:"self"`
	Node  string `json:"nodeId"`
	State string `json:"state"`
}

type trinoStage struct {
	Tasks []struct {
		Status trinoTask `json:"taskStatus"`
	} `json:"tasks"`
	// Older releases nest the stages here. Newer ones give ids, and a flat list beside it.
	Below []trinoSubStage `json:"subStages"`
}

type trinoSubStage trinoStage

// UnmarshalJSON passes over a stage that is given by its id.
func (s *trinoSubStage) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return nil
	}
	return json.Unmarshal(text, (*trinoStage)(s))
}

// tasks lists a query's unfinished tasks.
func (t *trino) tasks(ctx context.Context, id string) ([]trinoTask, error) {
	var detail struct {
		Root trinoStage `json:"outputStage"`
		Flat struct {
			Stages []trinoStage `json:"stages"`
		} `json:"stages"`
	}
	if err := t.coordinator.getJSON(ctx, "/v1/query/"+url.PathEscape(id), &detail); err != nil && status(err) != http.StatusGone {
		return nil, err
	}
	var tasks []trinoTask
	stages := detail.Flat.Stages
	for stages = append(stages, detail.Root); len(stages) > 0; stages = stages[1:] {
		for _, task := range stages[0].Tasks {
			if !slices.Contains([]string{"FINISHED", "CANCELED", "ABORTED", "FAILED"}, task.Status.State) {
				tasks = append(tasks, task.Status)
			}
		}
		for _, below := range stages[0].Below {
			stages = append(stages, trinoStage(below))
		}
	}
	return tasks, nil
}

// busy counts the queries that have a task on each group. It is nil when that cannot be told.
func (t *trino) busy(ctx context.Context, queries []trinoQuery, groups []warehouse.Supply) map[int]int {
	queries = slices.DeleteFunc(slices.Clone(queries), func(q trinoQuery) bool { return !q.admitted() })
	if len(queries) > trinoDetails {
		return nil
	}
	busy, placed := map[int]int{}, len(queries) == 0
	for _, g := range groups {
		busy[g.Index] = 0
	}
	for _, q := range queries {
		tasks, err := t.tasks(ctx, q.ID)
		if err != nil {
			return nil
		}
		for _, g := range groups {
			if slices.ContainsFunc(tasks, func(task trinoTask) bool { return trinoGroupAt(g, task.Self) }) {
				busy[g.Index]++
				placed = true
			}
		}
	}
	if !placed {
		return nil
	}
	return busy
}
