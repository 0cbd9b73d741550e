package demand

import (
	"testing"
	"testing/synctest"
	"time"
)

// The fixture's times count back from the start of synctest's clock.
func TestTajoCountsEachUnfinishedQueryOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pagesOf(t, "tajo")
		// Group 1 runs no task, but may hold shuffle files.
		pagesShow(t, pagesSource(t, "tajo", p), pagesGroups(3),
			"running 2, waiting 1 [45s], held 0 (), busy map[0:2 1:2], absent map[2:true], arrived 13.")
		pagesShow(t, pagesSource(t, "tajo", p.with("/rest/queries", "946684755000", "946684900000")), nil, "waiting 1 [0s]")
		pagesShow(t, pagesSource(t, "tajo", p.with("/rest/queries", "QUERY_KILLED", "QUERY_KILL_WAIT")), nil, "running 3")
		pagesShow(t, pagesSource(t, "tajo", p.with("/rest/queries", "queryState", "renamed")), nil, "error: ")
	})
}

func TestTajoIsIdleOnlyWhenItsWorkersAreToo(t *testing.T) {
	p := pagesOf(t, "tajo").set("/rest/queries", `{"queries":[]}`)
	pagesShow(t, pagesSource(t, "tajo", p), pagesGroups(2), "running 1", "busy map[0:1 1:1]")
	pagesShow(t, pagesSource(t, "tajo", p.with("/rest/cluster", `Tasks": 2`, `Tasks": 0`)),
		pagesGroups(2), "running 0, waiting 0", "busy map[0:0 1:0]")
}

func TestTajoWakesWithNoWorkers(t *testing.T) {
	p := pages{"/rest/cluster": `{"workers":[]}`, "/rest/queries": `{"queries":[{"queryIdStr":"q_1_0001","queryState":"QUERY_MASTER_INIT"}]}`}
	pagesShow(t, pagesSource(t, "tajo", p), nil, "running 0, waiting 1 []")
}

func TestTajoMasterThatComesBackWithNoWorkersIsNotIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pagesOf(t, "tajo")
		source := pagesSource(t, "tajo", p)
		pagesShow(t, source, pagesGroups(2), "running 2")
		clear(p)
		pagesShow(t, source, pagesGroups(2), "error: ", "404")
		p["/rest/cluster"], p["/rest/queries"] = `{"workers":[]}`, `{"queries":[]}`
		pagesShow(t, source, pagesGroups(2), "running 0", "busy map[],")
		time.Sleep(joinTime)
		pagesShow(t, source, pagesGroups(2), "error: ", "standby")
		pagesShow(t, source, nil, "running 0")
	})
}
