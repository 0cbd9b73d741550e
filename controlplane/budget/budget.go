// Package budget holds the month's spend against the budgets of the fleet and its clusters.
package budget

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"highwater/controlplane/fleet"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	// cacheFor bounds how long a change through another replica goes unnoticed.
	cacheFor = time.Second
	// maxBudgets bounds the metrics' labels too.
	maxBudgets = 1000
	maxMonthly = 1e9
)

// ErrSpent is the kind of error for a command that a budget stands in the way of.
var ErrSpent = errors.New("over budget")

// Budgets is safe for concurrent use.
type Budgets struct {
	store    store.Budgets
	fleet    func() (*fleet.Snapshot, error)
	now      func() time.Time
	standing store.Cached[[]api.Budget]
}

// New makes no call.
func New(db *store.Store, snapshot func() (*fleet.Snapshot, error), now func() time.Time) *Budgets {
	b := &Budgets{store: store.Budgets{Store: db}, fleet: snapshot, now: now}
	b.standing.For, b.standing.Read = cacheFor, b.read
	return b
}

// read leaves the spend unknown if the tally is of another month, or has stopped. A budget then binds nothing.
func (b *Budgets) read(ctx context.Context, _ []api.Budget) ([]api.Budget, error) {
	list, err := b.store.List(ctx)
	if err != nil || len(list) == 0 {
		return list, err
	}
	var m month
	_, err = b.store.Store.LoadDocument(ctx, monthDocument, &m)
	if now := b.now(); now.Sub(m.At) < api.EnforcementLapse && startOfMonth(now).Equal(startOfMonth(m.At)) {
		for i, budget := range list {
			list[i].Spent, list[i].Forecast = new(m.Spent[budget.Cluster]), new(m.Forecast[budget.Cluster])
		}
	}
	return list, err
}

// List is the budgets that may be seen.
func (b *Budgets) List(ctx context.Context, visible func(cluster string) bool) (api.BudgetList, error) {
	s, err := b.fleet()
	if err != nil {
		return api.BudgetList{}, err
	}
	all, err := b.standing.Get(ctx)
	list, unenforced := api.BudgetList{Month: b.now().UTC().Format("2006-01"), Budgets: []api.Budget{}}, map[string]int{}
	if slices.ContainsFunc(all, func(budget api.Budget) bool { return budget.Enforce }) {
		for node, stored := range s.States() {
			if stored.State.Policy == nil {
				if unenforced[""]++; node.Cluster != "" {
					unenforced[node.Cluster]++
				}
			}
		}
	}
	for _, budget := range all {
		if budget.Enforce {
			budget.Unenforced = unenforced[budget.Cluster]
		}
		if visible(budget.Cluster) {
			list.Budgets = append(list.Budgets, budget)
		}
	}
	return list, err
}

// Set creates or replaces a budget, and says how it stands.
func (b *Budgets) Set(ctx context.Context, r api.BudgetRequest, actor string) (api.Budget, error) {
	s, err := b.fleet()
	if err != nil {
		return api.Budget{}, err
	}
	all, err := b.standing.Fresh(ctx)
	switch known := slices.ContainsFunc(all, func(other api.Budget) bool { return other.Cluster == r.Cluster }); {
	case err != nil:
	case !(r.Monthly >= 0.01 && r.Monthly <= maxMonthly):
		err = api.Errorf(store.ErrInvalid, "a budget is from $0.01 to $1,000,000,000 a month")
	case !known && len(all) >= maxBudgets:
		err = api.Errorf(store.ErrConflict, "there are %d budgets, which is the limit: remove one", maxBudgets)
	case !known && r.Cluster != "":
		err = s.CheckCluster(r.Cluster)
	}
	if err == nil {
		err = b.store.Set(ctx, r, actor)
	}
	if err != nil {
		return api.Budget{}, err
	}
	_, _ = b.standing.Fresh(ctx) // or else List reads it, or fails
	list, err := b.List(ctx, func(cluster string) bool { return cluster == r.Cluster })
	if len(list.Budgets) == 0 {
		return api.Budget{BudgetRequest: r}, err
	}
	return list.Budgets[0], err
}

// Remove deletes a budget.
func (b *Budgets) Remove(ctx context.Context, cluster, actor string) error {
	err := b.store.Remove(ctx, cluster, actor)
	_, _ = b.standing.Fresh(ctx) // or else it lasts a moment longer
	return err
}

// spent is those of a cluster's budgets, its own and the fleet's, that are spent.
func (b *Budgets) spent(ctx context.Context, cluster string) (list []api.Budget, err error) {
	all, err := b.standing.Get(ctx)
	for _, budget := range all {
		if (budget.Cluster == "" || budget.Cluster == cluster) && budget.Over() {
			list = append(list, budget)
		}
	}
	return list, err
}

// Enforced names the budget that keeps a cluster's triggers from buying, or is empty.
func (b *Budgets) Enforced(ctx context.Context, cluster string) (string, error) {
	list, err := b.spent(ctx, cluster)
	if i := slices.IndexFunc(list, func(budget api.Budget) bool { return budget.Enforce }); i >= 0 {
		return list[i].Name(), err
	}
	return "", err
}

// Check gives ErrSpent if a budget of the cluster is. The text has no figure of the fleet, which a cluster's admin may not see.
func (b *Budgets) Check(ctx context.Context, cluster string) error {
	list, err := b.spent(ctx, cluster)
	if err != nil || len(list) == 0 {
		return err
	}
	if last := list[len(list)-1]; last.Cluster != "" {
		return api.Errorf(ErrSpent, "%s is spent for this month: $%.2f of $%.2f", last.Name(), *last.Spent, last.Monthly)
	}
	return api.Errorf(ErrSpent, "%s is spent for this month", list[0].Name())
}

// Describe is empty, since there may be no budget.
func (*Budgets) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what is not known.
func (b *Budgets) Collect(out chan<- prometheus.Metric) {
	all, _ := b.standing.Get(context.Background())
	gauge := func(name, help string, value func(api.Budget) *float64) {
		desc := prometheus.NewDesc("highwater_budget_"+name+"_dollars", help, []string{"cluster"}, nil)
		for _, budget := range all {
			if v := value(budget); v != nil {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, *v, budget.Cluster)
			}
		}
	}
	gauge("monthly", "A monthly budget. The fleet's has no cluster.", func(b api.Budget) *float64 { return &b.Monthly })
	gauge("spent", "What has been spent of it this month.", func(b api.Budget) *float64 { return b.Spent })
	gauge("forecast", "What will have been spent by the month's end.", func(b api.Budget) *float64 { return b.Forecast })
}
