package warehouse

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Executor is one machine of a group. Sizes are in bytes, and rates in bytes a second.
type Executor struct {
	Cores         int     `json:"cores"`
	Memory        float64 `json:"memory_bytes"`
	Cache         float64 `json:"cache_bytes"`
	DiskBandwidth float64 `json:"disk_bytes_per_s"`
	ScanRate      float64 `json:"scan_bytes_per_s"`
}

// DefaultExecutor is Cloudera's r5d.4xlarge. Its cache of "200 GB" is a twentieth of the 4 TiB that a Medium group holds.
// Its disk bandwidth is an assumption.
func DefaultExecutor() Executor {
	return Executor{Cores: 16, Memory: 128 << 30, Cache: (4 << 40) / 20.0, DiskBandwidth: 1000 << 20, ScanRate: 1156 << 20}
}

// Needs are what a workload asks of a warehouse. Zero asks nothing.
type Needs struct {
	// Engine is one of Engines, or empty for Hive. Slots overrules the engine's queries at once in a group.
	Engine string
	Slots  int
	// Concurrency is the queries at once at the peak. The rest are asked of each group, since a query runs in one.
	Concurrency, Cores                        int
	QueryMemory, HotData, DiskBandwidth, Scan float64
	ScanTime                                  time.Duration
}

// Engines are the names that Needs.Engine may have.
func Engines() []string { return []string{"hive", "impala", "impala-legacy", "trino", "tajo"} }

// Need is the executors that one need takes in a group.
type Need struct {
	Name      string `json:"need"`
	Executors int    `json:"executors"`
}

// Advice is a recommended size and range of groups.
type Advice struct {
	Engine string `json:"engine"`
	Size   string `json:"size"`
	// Executors is those of the size, and Needed those that the deciding need takes.
	Executors int `json:"executors"`
	Needed    int `json:"executors_needed"`
	// DecidedBy names one of Needs, or is empty if there are none.
	DecidedBy string `json:"decided_by"`
	Needs     []Need `json:"needs"`
	// Groups is what the peak takes, and so the top of the range.
	Groups    int `json:"groups"`
	MinGroups int `json:"min_groups"`
	MaxGroups int `json:"max_groups"`
	Slots     int `json:"slots"`
	// CacheBytes is one group's cache, and ScanSeconds its best time for the scan.
	CacheBytes  float64  `json:"cache_bytes"`
	ScanSeconds float64  `json:"scan_s,omitempty"`
	Executor    Executor `json:"executor"`
	Notes       []string `json:"notes"`
}

// Recommend gives the smallest size that meets every need, and the groups of it that the concurrency takes.
func Recommend(n Needs, e Executor) (Advice, error) {
	a := Advice{Engine: cmp.Or(n.Engine, "hive"), MinGroups: 1, Executor: e, Needs: []Need{}, Notes: []string{}}
	if !slices.Contains(Engines(), a.Engine) {
		return a, fmt.Errorf("%.40q is not an engine: use hive, impala, impala-legacy, trino or tajo", n.Engine)
	}
	if min(float64(e.Cores), e.Memory, e.Cache, e.DiskBandwidth, e.ScanRate) <= 0 {
		return a, errors.New("an executor's cores, memory, cache and rates must be above zero")
	}
	a.Slots = cmp.Or(n.Slots, map[string]int{"impala": 3, "impala-legacy": 12}[a.Engine])
	largest := Sizes()[len(Sizes())-1].Executors
	var scan, concurrency float64
	if n.ScanTime > 0 {
		scan = n.Scan / n.ScanTime.Seconds() / e.ScanRate
	}
	if a.Slots == 0 { // a slot for each executor; past the largest size, more groups take the rest
		concurrency = float64(min(n.Concurrency, largest))
	}
	for _, need := range []struct {
		name      string
		executors float64
	}{
		{"query-memory", n.QueryMemory / e.Memory}, {"hot-data", n.HotData / e.Cache}, {"cores", float64(n.Cores) / float64(e.Cores)},
		{"disk-bandwidth", n.DiskBandwidth / e.DiskBandwidth}, {"scan", scan}, {"concurrency", concurrency},
	} {
		if need.executors > MaxExecutors {
			return a, fmt.Errorf("%s takes %.0f executors, and a group may have %d: check its unit, or choose a larger executor",
				need.name, math.Ceil(need.executors), MaxExecutors)
		}
		if need.executors > 0 {
			executors := int(math.Ceil(need.executors * (1 - 1e-9))) // an exact fit stays one despite rounding
			if a.Needs = append(a.Needs, Need{need.name, executors}); executors > a.Needed {
				a.Needed, a.DecidedBy = executors, need.name
			}
		}
	}
	a.Executors = a.Needed
	if i := slices.IndexFunc(Sizes(), func(s Size) bool { return s.Executors >= a.Needed }); i >= 0 {
		a.Executors = Sizes()[i].Executors
	}
	a.Size, a.CacheBytes, a.ScanSeconds = SizeName(a.Executors), float64(a.Executors)*e.Cache, n.Scan/e.ScanRate/float64(a.Executors)
	a.explain(n)
	a.Slots = cmp.Or(a.Slots, a.Executors)
	if n.Concurrency > MaxGroups*a.Slots {
		return a, fmt.Errorf("%d queries at once take more than the limit of %d groups of %s", n.Concurrency, MaxGroups, count(a.Slots, "slot"))
	}
	a.Groups = max(1, ceilDiv(n.Concurrency, a.Slots))
	a.MaxGroups = a.Groups
	return a, nil
}

func (a *Advice) explain(n Needs) {
	note := func(format string, args ...any) { a.Notes = append(a.Notes, fmt.Sprintf(format, args...)) }
	others := 0
	for _, need := range a.Needs {
		if need.Name != "hot-data" {
			others = max(others, need.Executors)
		}
	}
	for _, s := range slices.Backward(Sizes()) {
		if s.Executors < a.Needed && s.Executors >= others {
			note("%s would do with a lower hit rate: its cache holds %.0f%% of the hot data.",
				s.Name, math.Floor(100*float64(s.Executors)*a.Executor.Cache/n.HotData))
			break
		}
	}
	if n.Scan > 0 {
		note("The scan takes %s at best, and twice that with many small files. One executor would take at least %s.",
			span(seconds(a.ScanSeconds).Round(100*time.Millisecond)), span(seconds(min(n.Scan/a.Executor.ScanRate, 1e9))))
	}
	if (n.Scan > 0) != (n.ScanTime > 0) {
		note("A scan bears on the size only when both its bytes and its time are given.")
	}
	if a.Slots == 0 && a.Engine != "hive" {
		note("This engine has no fixed slots, so one query for each executor is assumed. Its own limit on queries at once must allow as many.")
	}
}
