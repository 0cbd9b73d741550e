package demand

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/warehouse"
)

func hiveOn(t pagesT, s HiveSettings, servers ...pages) *hive {
	return &hive{s, pagesClients(t, servers...)}
}

func TestHiveCountsQueriesBeyondItsSessionsAsWaiting(t *testing.T) {
	p, two := pagesOf(t, "hive"), HiveSettings{SessionsPerGroup: 2}
	pagesShow(t, hiveOn(t, HiveSettings{}, p), pagesGroups(1), "running 4, waiting 0 [], held 0 (), busy map[],")
	pagesShow(t, hiveOn(t, two, p), pagesGroups(1), "running 2, waiting 2 [30s 400ms]")
	pagesShow(t, hiveOn(t, two, p, p), pagesGroups(3), "running 6, waiting 2 [400ms 400ms]")
	starting := []warehouse.Supply{{Wanted: true, Whole: true, Members: []warehouse.Member{{}}}}
	pagesShow(t, hiveOn(t, HiveSettings{}, p), starting, "running 0, waiting 4 [4m0s 1m30s 30s 400ms]")
}

// A group that lost a member, or is ending, may still run queries, and none of those may be called waiting.
func TestHiveCountsTheSessionsOfEveryGroupThatIsUp(t *testing.T) {
	groups := pagesGroups(2)
	groups[0].Ready, groups[0].Members[0].Ready = false, false
	groups[1] = warehouse.Supply{Index: 1, Members: []warehouse.Member{{}}}
	pagesShow(t, hiveOn(t, HiveSettings{SessionsPerGroup: 2}, pagesOf(t, "hive")), groups, "running 4, waiting 0")
}

func TestHiveIsIdleOnlyWhenEveryServerIs(t *testing.T) {
	p := pagesOf(t, "hive")
	done := p.with("/api/v1/queries/active", "RUNNING", "FINISHED", "INITIALIZED", "CANCELED")
	pagesShow(t, hiveOn(t, HiveSettings{}, done), pagesGroups(2), "running 0, waiting 0 [], held 0 (), busy map[0:0 1:0]")
	pagesShow(t, hiveOn(t, HiveSettings{}, done, p), pagesGroups(2), "running 4", "busy map[],")
	pagesShow(t, hiveOn(t, HiveSettings{}, done.with("/api/v1/queries/active", "CANCELED", "NEWER")), pagesGroups(2), "running 1")
	pagesShow(t, hiveOn(t, HiveSettings{}, done.with("/api/v1/queries/active", "CANCELED", "PENDING")),
		pagesGroups(2), "held 1 (HiveServer2 has no free thread", "busy map[],")
	pagesShow(t, hiveOn(t, HiveSettings{}, done, pages{}), pagesGroups(2), "error: ", "server-1.invalid", "set jmx_only")
}

func TestHiveWorkloadManagementHoldsBeyondThePlansParallelism(t *testing.T) {
	p, managed := pagesOf(t, "hive"), HiveSettings{WorkloadManagement: true}
	pagesShow(t, hiveOn(t, managed, p), pagesGroups(1),
		"running 2, waiting 1 [30s], held 1 (pool bi.ad_hoc: its query parallelism is 2)", "arrived 5120")
	passive := p.set("/api/v1/queries/active", "[]").with("/jmx", "WM_", "other_")
	pagesShow(t, hiveOn(t, managed, passive, p), pagesGroups(1), "running 2, waiting 1")
	pagesShow(t, hiveOn(t, managed, passive), nil, "error: ", "activate a resource plan")
	pagesShow(t, hiveOn(t, managed, p.with("/jmx", `"Value": 2`, `"Value": NaN`)), nil, "error: ", "not a count")
	pagesShow(t, hiveOn(t, managed, p.with("/jmx", "numParallel", "renamed")), nil, "error: ", "numParallelQueries is missing")
}

func TestHiveMetricsCountOperationsAndNotTimersOrSessions(t *testing.T) {
	p, old := pages{"/jmx": pagesOf(t, "hive")["/jmx"]}, HiveSettings{JMXOnly: true}
	pagesShow(t, hiveOn(t, old, p), pagesGroups(1), "running 4, waiting 0")
	pagesShow(t, hiveOn(t, old, p.with("/jmx", "active_calls_", "unused_")), pagesGroups(1), "running 0, waiting 0", "busy map[0:0]")
	pagesShow(t, hiveOn(t, old, p.with("/jmx", `"Count": 3`, `"Count": -1`)), nil, "error: ", "not a count")
	pagesShow(t, hiveOn(t, old, p.with("/jmx", "metrics:name", "java.lang:name")), nil, "error: ", "hive.server2.metrics.enabled")
}

func TestHiveQuotesBareNonNumbersAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"NaN", "-Infinity", `"`, `\`, ":", " ", "é", "\n"})).Draw(t, "text"), "")
		bare := rapid.SampledFrom([]string{"NaN", "Infinity", "-Infinity"}).Draw(t, "bare")
		var got []string
		err := json.Unmarshal(quoteNonNumbers([]byte("["+pagesJSON(text)+","+bare+","+pagesJSON(text)+"]")), &got)
		if err != nil || got[0] != text || got[1] != bare || got[2] != text {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestHivePassiveServerAloneIsNotIdle(t *testing.T) {
	passive := pages{"/api/v1/queries/active": "[]",
		"/peers": `{"hiveServer2Instances":[{"host":"hs2-a","leader":false},{"host":"hs2-b","leader":true}]}`}
	pagesShow(t, hiveOn(t, HiveSettings{}, passive), pagesGroups(1), "error: ", "name all 2 in url and servers (hs2-a, hs2-b)")
	pagesShow(t, hiveOn(t, HiveSettings{}, passive, passive), pagesGroups(1), "running 0", "busy map[0:0]")
}
