package demand

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"highwater/internal/warehouse"
)

// A query's details can take megabytes, and knowing who is busy only orders the drains.
const trinoDetails = 32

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
		State string `json:"state"`
		Stats struct {
			Running int `json:"runningTasks"`
		} `json:"queryStats"`
	}
	if err := t.coordinator.getJSON(ctx, "/v1/query/"+url.PathEscape(id), &detail); err != nil && status(err) != http.StatusGone {
		return nil, err
	}
	var tasks []trinoTask
	stages, found := detail.Flat.Stages, false
	for stages = append(stages, detail.Root); len(stages) > 0; stages = stages[1:] {
		for _, task := range stages[0].Tasks {
			found = found || task.Status.Self != ""
			if !slices.Contains([]string{"FINISHED", "CANCELED", "ABORTED", "FAILED"}, task.Status.State) {
				tasks = append(tasks, task.Status)
			}
		}
		for _, below := range stages[0].Below {
			stages = append(stages, trinoStage(below))
		}
	}
	// The form of this page has changed before, and one that is not understood must not pass for idle workers.
	if detail.State == "RUNNING" && detail.Stats.Running > 0 && !found {
		return nil, fmt.Errorf("query %.64s has running tasks, and this release of Trino does not say where: "+
			"let the target drain the workers, with a preStop or lifecycle hook", id)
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
