package demand

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const impalaSlotsReason = "Not enough admission control slots available on host ip-10-0-0-4.ec2.internal:27000. " +
	"Needed 1 slots but 2/2 are already in use."

func impalaOn(t pagesT, coordinators ...pages) *impala {
	return &impala{coordinators: pagesClients(t, coordinators...)}
}

// impalaQuiet is the fixture's cluster with no query.
func impalaQuiet(t pagesT) pages {
	return pagesOf(t, "impala").set("/queries", `{"in_flight_queries":[]}`).with("/backends", `"num_admitted": 2`, `"num_admitted": 0`).
		with("/admission", `running": 2`, `running": 0`, `num_queued": 2`, `num_queued": 0`, impalaSlotsReason, "")
}

func impalaWithSecondCoordinator(p pages) pages {
	return p.with("/backends", `"backends": [`, `"backends": [{"address":"coordinator-b:27000","is_coordinator":true},`)
}

func TestImpalaTellsQueuedFromWaitingToBeClosed(t *testing.T) {
	pagesShow(t, impalaOn(t, pagesOf(t, "impala")), pagesGroups(3),
		"running 2, waiting 2 [1m34s 5.012s], held 0 (), busy map[0:2 1:0], absent map[2:true], arrived 41.")
	pagesShow(t, impalaOn(t, impalaQuiet(t)), pagesGroups(2), "running 0, waiting 0 [], held 0 (), busy map[0:0 1:0], absent map[]")
}

func TestImpalaWakesAtZeroGroups(t *testing.T) {
	asleep := impalaQuiet(t).set("/backends", `{"backends":[{"address":"c:27000","is_coordinator":true}]}`)
	queued := asleep.set("/admission", `{"statestore_admission_control_time_since_last_update_ms":1,"resource_pools":[{"pool_name":"root.bi",
		"agg_num_running":0,"agg_num_queued":1,"queued_queries":[{"query_id":"N/A"}],"head_queued_reason":"Waiting for executors to start."}]}`)
	pagesShow(t, impalaOn(t, queued), nil, "running 0, waiting 1 [], held 0")

	misspelt := impalaOn(t, queued)
	misspelt.pools = []string{"b1"}
	pagesShow(t, misspelt, nil, "error: no query has used pool b1, while those of root.bi wait")

	// The pool's figures lag behind the list.
	for query, want := range map[string]string{
		`"last_event":"Queued","state":"COMPILED","queued_duration":"0"`:         "running 0, waiting 1 [0s]",
		`"last_event":"Queued","stmt_type":"DDL","duration":"1s234ms"`:           "running 0, waiting 1 [1.234s]", // CREATE TABLE AS, before 4.3
		`"last_event":"Query submitted","state":"CREATED","stmt_type":"N/A"`:     "running 1, waiting 0",
		`"last_event":"Rows available","state":"FINISHED","stmt_type":"QUERY"`:   "running 0, waiting 0",
		`"last_event":"Queued","query_id":"a:b","queued_duration":"a long time"`: `error: query a:b has waited for "a long time"`,
	} {
		pagesShow(t, impalaOn(t, asleep.set("/queries", `{"in_flight_queries":[{`+query+`}]}`)), nil, want)
	}
}

func TestImpalaRefusesStaleFigures(t *testing.T) {
	quiet := impalaQuiet(t)
	pagesShow(t, impalaOn(t, quiet.with("/admission", `_ms": 62`, `_ms": 5000`)), nil, "running 0")
	pagesShow(t, impalaOn(t, quiet, quiet.with("/admission", `_ms": 62`, `_ms": 5001`)),
		nil, "error: server-1.invalid: its admission figures are stale")
	pagesShow(t, impalaOn(t, quiet.with("/admission", `_ms": 62`, `_ms": 0, "statestore_update_staleness_detail": "no update yet"`)),
		nil, "stale: no update yet")
	pagesShow(t, impalaOn(t, quiet.with("/admission", "agg_num_queued", "renamed")), nil, "error: ", "agg_num_queued")
	pagesShow(t, impalaOn(t, quiet, pages{}), nil, "error: ", "server-1.invalid")
}

func TestImpalaHoldsBackOnLimitsThatGroupsDoNotLift(t *testing.T) {
	for reason, want := range map[string]string{
		"number of running queries 2 is at or over limit 2.": "waiting 0 [], held " +
			"2 (pool root.bi: number of running queries 2 is at or over limit 2)",
		"Not enough aggregate memory available in pool root.bi with max mem " +
			"resources 8.00 GB.": "waiting 0 [], held 2 (pool root.bi: Not enough aggregate",
		"Not enough memory available on host coordinator-a:27000. " +
			"Needed 2.00 GB but only 1.00 GB was": "waiting 0 [], held 2 (pool root.bi: the coordinator is full",
		"Not enough memory available on host ip-10-0-0-5.ec2.internal:27000. Needed 2.00 GB":                 "waiting 2 [1m34s 5.012s], held 0",
		"number of running queries 2 is at or over limit 2 (calculated as 4 backends each with 0.5 queries)": "waiting 2 [1m34s 5.012s], held 0",
		"queue is not empty (size 1); queued queries are executed first.":                                    "waiting 2 [1m34s 5.012s], held 0",
	} {
		pagesShow(t, impalaOn(t, pagesOf(t, "impala").with("/admission", impalaSlotsReason, reason)), pagesGroups(2), want)
	}
	capped := pagesOf(t, "impala").with("/admission", `"pool_max_requests": -1`, `"pool_max_requests": 3`)
	pagesShow(t, impalaOn(t, capped), pagesGroups(2), "waiting 1 [1m34s], held 1 (pool root.bi: at most 3 queries may run)")
}

func TestImpalaAddsUpOnlyWhatIsEachCoordinatorsOwn(t *testing.T) {
	a := impalaWithSecondCoordinator(pagesOf(t, "impala")).with("/admission", `running": 2`, `running": 3`)
	b := a.set("/queries", `{"in_flight_queries":[{"state":"RUNNING","resource_pool":"root.bi"}]}`).
		with("/backends", `"num_admitted": 0`, `"num_admitted": 1`, `"num_admitted": 2`, `"num_admitted": 0`)
	pagesShow(t, impalaOn(t, a, b), pagesGroups(2), "running 3, waiting 2 [1m34s 5.012s]", "busy map[0:2 1:1]", "arrived 82")
}

func TestImpalaSeesTheWorkOfAQuiescingGroup(t *testing.T) {
	p := pagesOf(t, "impala")
	pagesShow(t, impalaOn(t, p.with("/backends", `"is_quiescing": false`, `"is_quiescing": true`)),
		pagesGroups(1), "busy map[0:2], absent map[0:true]")
	pagesShow(t, impalaOn(t, p.with("/backends", `"is_blacklisted": false`, `"is_blacklisted": true`)), pagesGroups(1), "absent map[0:true]")
	pagesShow(t, impalaOn(t, p.with("/backends", "10-0-0-7", "other", "10.0.0.7", "10.1.1.1")), pagesGroups(2), "absent map[1:true]")
	pagesShow(t, impalaOn(t, p.with("/backends", "num_admitted", "renamed")), pagesGroups(2), "busy map[],")
}

func TestImpalaCountsOnlyItsPools(t *testing.T) {
	s := impalaOn(t, pagesOf(t, "impala"))
	s.pools = []string{"BI"}
	pagesShow(t, s, nil, "running 2, waiting 2")
	s.pools = []string{"root.etl"}
	pagesShow(t, s, nil, "running 0, waiting 0")
	pagesShow(t, s, pagesGroups(2), "running 2, waiting 0", "busy map[0:2 1:0]")
}

func TestImpalaReadsEveryPrintedWait(t *testing.T) {
	quiet := impalaQuiet(t)
	rapid.Check(t, func(t *rapid.T) {
		big, small := rapid.IntRange(1, 59).Draw(t, "big"), rapid.IntRange(0, 59).Draw(t, "small")
		form := rapid.SampledFrom([]struct {
			format     string
			big, small time.Duration
		}{{"%ds%03dms", time.Second, time.Millisecond}, {"%dm%ds", time.Minute, time.Second}, {"%dh%dm", time.Hour, time.Minute}}).Draw(t, "form")
		list := fmt.Sprintf(`{"in_flight_queries":[{"last_event":"Queued","queued_duration":"`+form.format+`"}]}`, big, small)
		pagesShow(t, impalaOn(t, quiet.set("/queries", list)), nil,
			fmt.Sprintf("waiting 1 [%v]", time.Duration(big)*form.big+time.Duration(small)*form.small))
	})
}
