package spend

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Query picks a period and its rows.
type Query struct {
	From      string `query:"from" format:"date" doc:"The first day, in UTC. Default: 29 days before the last."`
	To        string `query:"to" format:"date" doc:"The last day, in UTC. Default: today."`
	By        string `query:"by" enum:"cluster,node,month" default:"cluster"`
	Cluster   string `query:"cluster"`
	NoCluster bool   `query:"no_cluster" doc:"Only the nodes that are in no cluster."`
	Sort      string `query:"sort" enum:"name,cluster,spend,fixed,saving,growth" doc:"Default: name for months, else spend."`
	Order     string `query:"order" enum:"asc,desc" doc:"Default: asc for name and cluster, else desc."`
	// Scope is what the caller may see, and no parameter.
	Scope api.Scope
}

// period ends with the end of its last day.
func (q Query) period(now time.Time) (from, to time.Time, err error) {
	last, errTo := time.Parse(time.DateOnly, cmp.Or(q.To, now.UTC().Format(time.DateOnly)))
	from, errFrom := time.Parse(time.DateOnly, cmp.Or(q.From, last.AddDate(0, 0, -29).Format(time.DateOnly)))
	switch {
	case errFrom != nil || errTo != nil:
		err = api.Errorf(store.ErrInvalid, "write a day like 2026-01-31")
	case from.After(last):
		err = api.Errorf(store.ErrInvalid, "the first day, %s, is after the last, %s", from.Format(time.DateOnly), last.Format(time.DateOnly))
	case q.NoCluster && q.Cluster != "":
		err = api.Errorf(store.ErrInvalid, "choose a cluster or the nodes with none, not both")
	}
	return from, last.AddDate(0, 0, 1), err
}

// Report has every row. The baseline and the orphans are left to the caller.
func Report(ctx context.Context, db *store.Store, q Query, now time.Time) (api.SpendReport, error) {
	from, to, err := q.period(now)
	if err != nil {
		return api.SpendReport{}, err
	}
	var total store.Spend
	sums, clusters := map[store.Spender]store.Spend{}, map[string]bool{}
	from, to, err = db.SpentByMonth(ctx, from, to, func(month time.Time, who store.Spender, v store.Spend) {
		if !q.Scope.Has(who.Cluster) {
			return
		}
		if clusters[who.Cluster] = true; (q.NoCluster || q.Cluster != "") && who.Cluster != q.Cluster {
			return
		}
		switch q.By {
		case "node":
		case "month":
			who = store.Spender{Name: month.Format("2006-01")}
		default:
			who = store.Spender{Cluster: who.Cluster, Name: who.Cluster}
		}
		total, sums[who] = total.Plus(v), sums[who].Plus(v)
	})
	if err != nil {
		return api.SpendReport{}, err
	}
	delete(clusters, "")
	r := api.SpendReport{
		From: from.Format(time.DateOnly), To: to.AddDate(0, 0, -1).Format(time.DateOnly), By: cmp.Or(q.By, "cluster"),
		Total: amounts(total), Rows: make([]api.SpendRow, 0, len(sums)), Count: len(sums),
		Clusters: append([]string{}, slices.Sorted(maps.Keys(clusters))...),
	}
	for who, v := range sums {
		r.Rows = append(r.Rows, api.SpendRow{Name: who.Name, Cluster: who.Cluster, NodeID: who.ID, Spend: amounts(v)})
	}
	q.sort(r.Rows)
	return r, nil
}

// amounts keeps millionths of a dollar, so that the rows of many short-lived nodes add up.
func amounts(v store.Spend) api.Spend {
	round := func(n float64) float64 { return math.Round(n*1e6)/1e6 + 0 } // adding turns -0 into 0
	return api.Spend{
		Paid: round(v.Paid), Fixed: round(v.Fixed), Saving: round(v.Fixed - v.Paid), GiBHours: round(v.GiBHours),
		Growth: int64(math.Round(min(max(v.Growth, -1<<62), 1<<62))),
	}
}

func (q Query) sort(rows []api.SpendRow) {
	key, direction := cmp.Or(q.Sort, map[string]string{"month": "name"}[q.By], "spend"), -1
	if q.Order == "asc" || q.Order == "" && (key == "name" || key == "cluster") {
		direction = 1
	}
	compare := map[string]func(a, b api.SpendRow) int{
		"name":    func(a, b api.SpendRow) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) },
		"cluster": func(a, b api.SpendRow) int { return strings.Compare(a.Cluster, b.Cluster) },
		"spend":   func(a, b api.SpendRow) int { return cmp.Compare(a.Paid, b.Paid) },
		"fixed":   func(a, b api.SpendRow) int { return cmp.Compare(a.Fixed, b.Fixed) },
		"saving":  func(a, b api.SpendRow) int { return cmp.Compare(a.Saving, b.Saving) },
		"growth":  func(a, b api.SpendRow) int { return cmp.Compare(a.Growth, b.Growth) },
	}[key]
	slices.SortFunc(rows, func(a, b api.SpendRow) int {
		if order := compare(a, b); order != 0 {
			return direction * order
		}
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.NodeID, b.NodeID))
	})
}
