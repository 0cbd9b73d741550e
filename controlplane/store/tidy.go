package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/internal/wait"
)

const (
	// stepRows is how many rows one transaction of Tidy handles. Reports wait for it, so it takes milliseconds.
	stepRows = 100
	grace    = 15 * time.Minute
)

// Tidy rolls up and expires what is due, in small steps. The leader calls it about once a minute, in a goroutine of its own.
func (s *Store) Tidy(ctx context.Context) error {
	now := s.now()
	ago := func(d time.Duration) int64 { return now.Add(-d).UnixMicro() }
	history, audit := ago(s.retention.History), ago(s.retention.Audit)
	steps := []func(tx) (int, error){
		expire("events", "seq", "at < $1 ORDER BY at", history),
		expire("commands", "seq", "created < $1", history),
		expire("decisions", "seq", "at < $1", history),
		expire("peaks", "day, cluster, mount", "day < $1", history/1e6-daySeconds),
		expire("tokens", "id", "expires < $1", ago(30*day)),
		expire("sessions", "secret", "expires < $1", now.UnixMicro()),
		expire("audit", "seq", "at < $1", audit),
		expire("instances", "id",
			"heard > 0 AND heard < $1 AND NOT EXISTS (SELECT 1 FROM nodes WHERE instance = instances.id AND instance <> '')", audit),
	}
	for i, level := range s.tiers {
		var next int64
		if i+1 < len(s.tiers) {
			next = s.tiers[i+1].step
		}
		steps = append(steps,
			expire("samples", "step, start, node, mount", "step = $1 AND start < $2 ORDER BY start",
				level.step, floor(now.Unix()-level.keep, level.span())),
			rollUp(level.step, next, floor(now.Unix()-level.keep, max(level.step, next))))
	}
	for _, level := range s.loadTiers() {
		steps = append(steps, expire("loads", "warehouse, step, at", "step = $1 AND at < $2", level.step, (now.Unix()-level.keep-level.step)*1e6))
	}
	steps = append(steps, expire("totals", "scope, at, step", "step = 0 AND mounts = 0"))
	errs := []error{s.ageOut(ctx, ago(s.retention.EndedNodes), ago(s.retention.SilentNodes))}
	for _, step := range steps {
		if errors.Is(errs[len(errs)-1], ErrUnavailable) {
			break
		}
		errs = append(errs, s.repeat(ctx, step))
	}
	return errors.Join(errs...)
}

// repeat runs a step until it has nothing left, and leaves the database to others for most of the time.
func (s *Store) repeat(ctx context.Context, step func(tx) (int, error)) error {
	for {
		began := time.Now()
		if rows, err := call(ctx, s, exclusive, step); err != nil || rows < stepRows {
			return err
		}
		_ = wait.Sleep(ctx, 3*time.Since(began))
	}
}

func expire(table, key, condition string, args ...any) func(tx) (int, error) {
	return func(t tx) (int, error) {
		rows, err := collect(t, scalar[int],
			fmt.Sprintf(`DELETE FROM %[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM %[1]s WHERE %[3]s LIMIT %[4]d) RETURNING 1`,
				table, key, condition, stepRows), args...)
		return len(rows), err
	}
}

// rollUp moves old totals to the next step. Step zero is one row for each scope: its sums where history begins.
func rollUp(step, next, before int64) func(tx) (int, error) {
	return func(t tx) (rows int, err error) {
		moved := totals{}
		err = query(t, func(r row) error {
			var scope string
			var at int64
			var d delta
			err := r.Scan(&scope, &at, &d.used, &d.size, &d.mounts, &d.grown, &d.growths, &d.shrunk, &d.shrinks)
			if rows++; next == 0 {
				at, d = 0, delta{used: d.used, size: d.size, mounts: d.mounts}
			} else {
				at = floor(at, next)
			}
			moved.of(scope).add(slot{uint32(next), uint32(at)}, d)
			return err
		}, fmt.Sprintf(
			`DELETE FROM totals WHERE (scope, at, step) IN (SELECT scope, at, step FROM totals WHERE step = $1 AND at < $2 ORDER BY at LIMIT %d)
			RETURNING scope, at, used, size, mounts, grown, growths, shrunk, shrinks`, stepRows), step, before)
		for scope, s := range moved {
			s.write(t, scope)
		}
		return rows, err
	}
}

// ageOut spares silent nodes until the database has been in reach for a while: if it was the server that was
// away, or a backup was restored, they must not lose their credentials before they could report.
func (s *Store) ageOut(ctx context.Context, ended, silent int64) error {
	const due = "(ended <> 0 AND seen < $1 OR ended = 0 AND seen < $2)"
	if s.now().Sub(timeOf(s.reachable.Load())) < grace {
		silent = 0
	}
	ids, err := call(ctx, s, single, func(t tx) ([]string, error) {
		return collect(t, scalar[string], "SELECT id FROM nodes WHERE "+due, ended, silent)
	})
	if err != nil {
		s.reachable.Store(s.now().UnixMicro())
		return err
	}
	for ids := range slices.Chunk(ids, stepRows/4) {
		if err := s.run(ctx, exclusive, func(t tx) error {
			nodes, err := nodesWhere(t, due+" AND id = ANY($3)", ended, silent, ids)
			b := s.batch(t)
			for _, n := range nodes {
				b.remove(n)
			}
			return cmp.Or(err, b.finish())
		}); err != nil {
			return err
		}
		_ = wait.Sleep(ctx, commitGap)
	}
	return nil
}
