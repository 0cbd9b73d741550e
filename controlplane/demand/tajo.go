package demand

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// TajoSettings reads the REST port of Tajo's master.
type TajoSettings struct {
	Connection `yaml:",inline"`
}

type tajo struct {
	master *client
	joined joinCheck
}

func newTajo(s TajoSettings) (Source, error) {
	master, err := s.open()
	if err != nil {
		return nil, err
	}
	return &tajo{master: master}, nil
}

type tajoView struct {
	Queries []struct {
		ID      string `json:"queryIdStr"`
		State   string `json:"queryState"`
		StartMS int64  `json:"startTime"`
	} `json:"queries"`
	Workers []struct {
		Connection struct {
			Host string `json:"host"`
		} `json:"connectionInfo"`
		Tasks        int `json:"numRunningTasks"`
		QueryMasters int `json:"numQueryMasterTasks"`
	} `json:"workers"`
}

func (s *tajo) Read(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error) {
	var v tajoView
	for _, path := range []string{"/rest/cluster", "/rest/queries"} {
		if err := s.master.getJSON(ctx, path, &v); err != nil {
			s.joined = joinCheck{} // a master that comes back may be the standby
			return warehouse.Demand{}, err
		}
	}
	if v.Queries == nil || v.Workers == nil {
		return warehouse.Demand{}, errors.New("the answer lists no queries or no workers: this is not the REST port of Tajo's master")
	}
	d, err := v.queries(time.Now())
	if err != nil {
		return warehouse.Demand{}, err
	}
	for _, w := range v.Workers {
		if w.Tasks > 0 || w.QueryMasters > 0 {
			d.Running = max(d.Running, 1)
		}
	}
	d.Busy, d.Absent = map[int]int{}, map[int]bool{}
	listsAny := false
	for _, g := range groups {
		joined := 0
		for _, w := range v.Workers {
			if groupHasHost(g, w.Connection.Host) {
				joined, listsAny = joined+1, true
			}
		}
		if lacksExecutors(g, joined) {
			d.Absent[g.Index] = true
		}
		// A worker with no task may still hold a running query's shuffle files, so every query keeps every group busy.
		if joined > 0 || d.Running == 0 {
			d.Busy[g.Index] = d.Running
		}
	}
	return s.joined.check(d, groups, listsAny, time.Now())
}

func (v tajoView) queries(now time.Time) (d warehouse.Demand, err error) {
	// The master copies its lists one after another, so a query that moves on meanwhile is there twice.
	last := map[string]int{}
	for i, q := range v.Queries {
		if q.ID == "" || q.State == "" {
			return d, errors.New("/rest/queries lists a query with no queryIdStr or queryState")
		}
		last[q.ID] = i
	}
	var newest string
	for i, q := range v.Queries {
		if last[q.ID] != i {
			continue
		}
		// An ID is q_<the master's start>_<serial>, and history outlives a master.
		if cut := strings.LastIndexByte(q.ID, '_'); cut > 0 && q.ID[:cut] >= newest {
			if q.ID[:cut] > newest {
				newest, d.Arrived = q.ID[:cut], 0
			}
			serial, _ := strconv.ParseInt(q.ID[cut+1:], 10, 32) // without one, arrivals are unknown
			d.Arrived = max(d.Arrived, serial)
		}
		switch q.State {
		case "QUERY_SUCCEEDED", "QUERY_FAILED", "QUERY_KILLED", "QUERY_ERROR":
		case "QUERY_MASTER_INIT", "QUERY_NOT_ASSIGNED":
			d.Waiting++
			if q.StartMS > 0 {
				d.Waits = append(d.Waits, waitOfMillis(now.UnixMilli()-q.StartMS))
			}
		default:
			d.Running++
		}
	}
	return d, nil
}
