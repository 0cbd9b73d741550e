package simwarehouse

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"highwater/internal/lab/fakeaws"
)

const pool = "root.default"

type object = map[string]any

// coordinator serves those of an Impala coordinator's web pages that the server's source reads.
func (e *engine) coordinator() http.Handler {
	mux := http.NewServeMux()
	for path, page := range map[string]func() object{"/admission": e.admissionPage, "/queries": e.queriesPage, "/backends": e.backendsPage} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			e.mu.Lock()
			body := page()
			e.mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body) // the reader has gone
		})
	}
	return mux
}

func (e *engine) admissionPage() object {
	running, reason := 0, ""
	for _, g := range e.groups {
		running += len(g.running)
	}
	switch {
	case len(e.queue) > 0 && running == 0:
		reason = "Waiting for executors to start."
	case len(e.queue) > 0:
		reason = "Not enough admission control slots available on host."
	}
	return object{
		"statestore_admission_control_time_since_last_update_ms": 100,
		"resource_pools": []object{{
			"pool_name": pool, "agg_num_running": running, "agg_num_queued": len(e.queue), "pool_max_requests": -1,
			"total_admitted": e.tally.Admitted, "head_queued_reason": reason,
		}},
	}
}

func (e *engine) queriesPage() object {
	queries := []object{}
	list := func(q query, state, event string, queued time.Duration) {
		queries = append(queries, object{
			"query_id": fmt.Sprintf("%016x:%016x", q.id, 0), "resource_pool": pool, "stmt_type": "QUERY", "executing": true, "waiting": false,
			"state": state, "last_event": event, "queued_duration": fmt.Sprintf("%ds%03dms", queued/time.Second, queued.Milliseconds()%1000),
		})
	}
	for _, g := range e.groups {
		for _, q := range g.running {
			list(q, "RUNNING", "All fragment instances started", q.began.Sub(q.arrived))
		}
	}
	for _, q := range e.queue {
		list(q, "CREATED", "Queued", time.Since(q.arrived))
	}
	return object{"in_flight_queries": queries}
}

func (e *engine) backendsPage() object {
	backends := []object{
		{"address": "coordinator:27000", "krpc_address": "127.0.0.1:27000", "is_coordinator": true, "is_executor": false, "is_active": true},
	}
	for i, g := range e.groups {
		for _, m := range g.members {
			if quiescing := m.State == fakeaws.TerminatingWait; alive(m) {
				backends = append(backends, object{
					"address": m.PrivateDNS + ":27000", "krpc_address": m.PrivateIP + ":27000", "executor_groups": fmt.Sprintf("%s-group-%d", pool, i),
					"is_coordinator": false, "is_executor": true, "is_active": !quiescing, "is_quiescing": quiescing, "is_blacklisted": false,
					"admission_slots": Slots, "admission_slots_in_use": len(g.running), "num_admitted": len(g.running),
				})
			}
		}
	}
	return object{"backends": backends}
}
