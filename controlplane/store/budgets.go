package store

import (
	"cmp"
	"context"
	"fmt"

	"highwater/internal/api"
)

// Budgets keeps the monthly budgets, by cluster. The fleet's has the empty name.
type Budgets struct{ Store *Store }

// List has the fleet's first. How they stand is left to the caller.
func (b Budgets) List(ctx context.Context) ([]api.Budget, error) {
	return call(ctx, b.Store, single, func(t tx) ([]api.Budget, error) {
		return collect(t, func(r row) (budget api.Budget, err error) {
			var at int64
			err = r.Scan(&budget.Cluster, &budget.Monthly, &budget.Enforce, &at, &budget.Actor)
			budget.Time = timeOf(at)
			return budget, err
		}, `SELECT cluster, monthly, enforce, at, actor FROM budgets ORDER BY cluster`)
	})
}

// Set creates or replaces one, with an audit entry.
func (b Budgets) Set(ctx context.Context, r api.BudgetRequest, actor string) error {
	detail := fmt.Sprintf("$%.2f a month", r.Monthly)
	if r.Enforce {
		detail += ", enforced"
	}
	return b.Store.run(ctx, exclusive, func(t tx) error {
		t.do(`INSERT INTO budgets (cluster, monthly, enforce, at, actor) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (cluster)
			DO UPDATE SET monthly = excluded.monthly, enforce = excluded.enforce, at = excluded.at, actor = excluded.actor`,
			r.Cluster, r.Monthly, r.Enforce, b.Store.now().UnixMicro(), actor)
		b.Store.audit(t, api.AuditEntry{Actor: actor, Action: "set budget", Target: cmp.Or(r.Cluster, "the fleet"), Detail: detail})
		return nil
	})
}

// Remove deletes one, with an audit entry. ErrNotFound: there is none.
func (b Budgets) Remove(ctx context.Context, cluster, actor string) error {
	return b.Store.run(ctx, exclusive, func(t tx) error {
		monthly, err := one(t, "budget", scalar[float64], `DELETE FROM budgets WHERE cluster = $1 RETURNING monthly`, cluster)
		if err == nil {
			detail := fmt.Sprintf("it was $%.2f a month", monthly)
			b.Store.audit(t, api.AuditEntry{Actor: actor, Action: "remove budget", Target: cmp.Or(cluster, "the fleet"), Detail: detail})
		}
		return err
	})
}
