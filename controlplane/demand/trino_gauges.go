package demand

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// trinoGauges count every user's queries, whereas the list has only those that the caller may see.
type trinoGauges struct {
	running, queued, submitted int64
	// required is the workers that queries are waiting for. Such queries are in no other gauge.
	required int64
}

// queries lists all users' queries, or fails: a weak account would otherwise read an idle cluster.
func (t *trino) queries(ctx context.Context) ([]trinoQuery, error) {
	queries, err := t.list(ctx)
	if err != nil {
		return nil, err
	}
	listed, unfinished := map[string]bool{}, int64(0)
	for _, q := range queries {
		if listed[q.ID] = true; !q.ended() {
			unfinished++
		}
	}
	countsByID := t.settings.TrustQueryList || t.settings.ignoresAny() // the gauge includes ignored queries
	if countsByID {
		if t.listed != nil {
			t.arrived += countUnlisted(slices.DeleteFunc(slices.Clone(queries), t.settings.ignores), t.listed)
		}
		t.listed = listed
	}
	if t.settings.TrustQueryList {
		return queries, nil
	}
	gauges, err := t.gauges(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot check that the user sees every query (let it read system information, or set trust_query_list): %w", err)
	}
	if !countsByID {
		t.arrived = gauges.submitted
	}
	counted := gauges.running + gauges.queued + min(gauges.required, 1)
	if counted <= unfinished {
		return queries, nil
	}
	// What the gauges counted was in the first list, or came since and is in the second, ended or not.
	if queries, err = t.list(ctx); err != nil {
		return nil, err
	}
	if seen := unfinished + countUnlisted(queries, listed); seen < counted {
		return nil, fmt.Errorf("the coordinator counts %d unfinished queries and shows this user %d: let the user view all queries",
			counted, seen)
	}
	return queries, nil
}

func countUnlisted(queries []trinoQuery, listed map[string]bool) (n int64) {
	for _, q := range queries {
		if !listed[q.ID] {
			n++
		}
	}
	return n
}

func (t *trino) gauges(ctx context.Context) (trinoGauges, error) {
	var g trinoGauges
	wanted := map[string]*int64{
		"trino_execution_name_QueryManager_RunningQueries":        &g.running,
		"trino_execution_name_QueryManager_QueuedQueries":         &g.queued,
		"trino_execution_name_QueryManager_SubmittedQueries":      &g.submitted,
		"trino_execution_name_ClusterSizeMonitor_RequiredWorkers": &g.required,
	}
	filter := url.Values{}
	for name := range wanted {
		filter.Add("name[]", name)
	}
	body, err := t.coordinator.get(ctx, "/metrics?"+filter.Encode())
	if err != nil {
		return g, err
	}
	for line := range strings.Lines(string(body)) {
		name, _, _ := strings.Cut(strings.Replace(line, "{", " ", 1), " ")
		name = strings.TrimSuffix(name, "_total")
		if into := wanted[name]; into != nil {
			words := strings.Fields(line)
			value, err := strconv.ParseFloat(words[len(words)-1], 64)
			if err != nil || !(value >= 0 && value < 1e15) {
				return g, fmt.Errorf("/metrics has no count for %s", name)
			}
			*into = int64(value)
			delete(wanted, name)
		}
	}
	for name := range wanted {
		return g, fmt.Errorf("/metrics lacks %s", name)
	}
	return g, nil
}
