package budget

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/fleet"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// On 11 April at noon, 19.5 days are left.
func TestTheMonthIsHeldAgainstEachBudget(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	now := time.Date(2027, 4, 11, 12, 0, 0, 0, time.UTC)
	clock := func() time.Time { return now }
	db := must(store.Open(ctx, store.Options{DataDir: t.TempDir(), Now: clock}))
	defer db.Close()
	days := map[int64]store.Spends{}
	for age := range 20 {
		start := now.Truncate(day).AddDate(0, 0, -age)
		spends := store.Spends{{Cluster: "steady", ID: "a"}: {Paid: 10}, {ID: "b"}: {Paid: 2}, {Cluster: "runaway", ID: "c"}: {Paid: 1}}
		switch age {
		case 0:
			spends = store.Spends{
				{Cluster: "steady", ID: "a"}: {Paid: 5}, {ID: "b"}: {Paid: 1},
				{Cluster: "runaway", ID: "c"}: {Paid: 20}, {Cluster: "new", ID: "d"}: {Paid: 1},
			}
		case 1:
			spends[store.Spender{Cluster: "runaway", ID: "c"}] = store.Spend{Paid: 40}
		}
		days[start.Unix()] = spends
	}
	db.Lead(ctx, func(ctx context.Context, lease *store.Lease) {
		defer stop()
		bills := []fleet.Bill{{Node: &store.Node{State: &api.NodeState{Cluster: "new"}}, Monthly: 730}}
		if err := errors.Join(lease.Charge(ctx, days, nil), NewTally(lease).Step(ctx, now, bills)); err != nil {
			t.Error(err)
		}
	})
	ctx = t.Context()
	b := New(db, must(fleet.New(ctx, db, settings.Default(), zerolog.Nop(), clock)).Snapshot, clock)
	for cluster, want := range map[string][2]float64{
		"steady": {105, 300}, "runaway": {69, 69 + 40*19.5}, "new": {1, 1 + 24*19.5}, "idle": {0, 0}, "": {196, 300 + 849 + 469 + 60},
	} {
		got := must(b.Set(ctx, api.BudgetRequest{Cluster: cluster, Monthly: 1000}, "ann"))
		if math.Abs(*got.Spent-want[0])+math.Abs(*got.Forecast-want[1]) > 1e-6 {
			t.Errorf("%q: spent %v and forecast %v, want %v", cluster, *got.Spent, *got.Forecast, want)
		}
	}
	binds := func(cluster, enforced string, refused bool) {
		t.Helper()
		must(b.standing.Fresh(ctx))
		if err := b.Check(ctx, cluster); must(b.Enforced(ctx, cluster)) != enforced || errors.Is(err, ErrSpent) != refused {
			t.Errorf("%q: enforced is %q, and a command gets %v", cluster, must(b.Enforced(ctx, cluster)), err)
		}
	}
	binds("steady", "", false)
	must(b.Set(ctx, api.BudgetRequest{Cluster: "steady", Monthly: 100}, "ann"))
	binds("steady", "", true)
	must(b.Set(ctx, api.BudgetRequest{Cluster: "steady", Monthly: 100, Enforce: true}, "ann"))
	binds("steady", "the budget of the cluster steady", true)
	binds("new", "", false)
	must(b.Set(ctx, api.BudgetRequest{Monthly: 150, Enforce: true}, "ann"))
	binds("new", "the fleet's budget", true)
	binds("", "the fleet's budget", true)

	for _, monthly := range []float64{0, -1, math.NaN(), 2e9} {
		if _, err := b.Set(ctx, api.BudgetRequest{Monthly: monthly}, "ann"); !errors.Is(err, store.ErrInvalid) {
			t.Errorf("%v: %v", monthly, err)
		}
	}
	now = now.Add(api.EnforcementLapse) // with no leader to tally
	binds("steady", "", false)
}
