package scaler

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// recordMonth stores a decision a minute for 30 days, and a reading every 10 s for the last of them.
func recordMonth(ctx context.Context, lease *store.Lease, now time.Time) error {
	for i, at := 0, now.Add(-30*24*time.Hour); at.Before(now); i++ {
		step := time.Minute
		if now.Sub(at) <= 24*time.Hour {
			step = 10 * time.Second
		}
		demand, groups := &api.WarehouseDemand{Running: i / 7 % 8, Waiting: i % 5 / 4}, &api.GroupCounts{Ready: 3}
		round := store.Round{Load: &store.Load{From: at, To: at.Add(step), Demand: demand, Groups: groups, WaitCause: warehouse.WaitPolicy}}
		if step == time.Minute || i%6 == 0 {
			round.Decision = &api.WarehouseDecision{
				Time: at, Reason: strings.Repeat("word ", 30), To: i % 12 / 6, Inputs: api.DecisionInputs{Demand: demand, Groups: groups},
			}
		}
		if err := lease.SaveRound(ctx, "bi", round); err != nil {
			return err
		}
		at = at.Add(step)
	}
	return nil
}

// BenchmarkWarehousePage makes and encodes, one after the other, all the answers that one load of the page needs.
func BenchmarkWarehousePage(b *testing.B) {
	db, now := must(store.Open(b.Context(), store.Options{DataDir: b.TempDir()})), time.Now()
	defer db.Close()
	leading, done := context.WithCancel(b.Context())
	db.Lead(leading, func(ctx context.Context, lease *store.Lease) {
		defer done()
		if err := recordMonth(ctx, lease, now); err != nil {
			b.Error(err)
		}
	})
	settings := Defaults()
	settings.Name = "bi"
	s, ctx := must(New(Warehouses{settings}, db, func() (Nodes, error) { return keeping{}, nil }, zerolog.Nop())), b.Context()
	const day = 24 * time.Hour
	for name, ago := range map[string][2]time.Duration{
		"6h": {6 * time.Hour}, "24h": {day}, "7d": {7 * day}, "30d": {30 * day}, "an old hour": {29*day + time.Hour, 29 * day},
	} {
		b.Run(name, func(b *testing.B) {
			from, to := now.Add(-ago[0]), now.Add(-ago[1])
			for b.Loop() {
				answers := []any{must(s.Detail(ctx, "bi")), must(s.Series(ctx, "bi", from, to))}
				for only, limit := range map[store.DecisionKind]int{"": 10, store.Resizes: 500, store.StartTroubles: 500} {
					answers = append(answers, must(db.Decisions(ctx, store.DecisionQuery{Warehouse: "bi", From: from, To: to, Only: only, Limit: limit})))
				}
				must(json.Marshal(answers))
			}
		})
	}
	b.Run("preview", func(b *testing.B) {
		r := api.SettingsRequest{Set: map[string]string{"max_groups": "3"}, Precondition: api.Precondition{DryRun: true}}
		for b.Loop() {
			if p := must(s.ChangeSettings(ctx, "bi", r, "ann")).Preview; p.Changed == nil {
				b.Fatal(p.Note)
			}
		}
	})
}
