package store

import (
	"context"
	"math"
	"strconv"

	"highwater/internal/api"
)

// Audit adds an entry. A zero Time means now.
func (s *Store) Audit(ctx context.Context, e api.AuditEntry) error {
	return s.run(ctx, exclusive, func(t tx) error {
		s.audit(t, e)
		return nil
	})
}

func (s *Store) audit(t tx, e api.AuditEntry) {
	if e.Time.IsZero() {
		e.Time = s.now()
	}
	t.do(`INSERT INTO audit (at, actor, action, target, detail) VALUES ($1, $2, $3, $4, $5)`,
		e.Time.UnixMicro(), clip(e.Actor, maxText), clip(e.Action, maxText), clip(e.Target, maxText), clip(e.Detail, maxText))
}

// AuditLog pages the entries, newest first. ErrInvalid: bad before.
func (s *Store) AuditLog(ctx context.Context, before string, limit int) (page api.AuditPage, err error) {
	below, limit := int64(math.MaxInt64), pageSize(limit)
	if before != "" {
		if below, err = strconv.ParseInt(before, 10, 64); err != nil {
			return page, api.Errorf(ErrInvalid, "before must be the next of an earlier page")
		}
	}
	var numbers []int64
	page.Entries, err = call(ctx, s, single, func(t tx) ([]api.AuditEntry, error) {
		return collect(t, func(r row) (e api.AuditEntry, err error) {
			var seq, at int64
			err = r.Scan(&seq, &at, &e.Actor, &e.Action, &e.Target, &e.Detail)
			e.Time, numbers = timeOf(at), append(numbers, seq)
			return e, err
		}, `SELECT seq, at, actor, action, target, detail FROM audit WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, below, int64(limit+1))
	})
	if len(page.Entries) > limit {
		page.Entries, page.Next = page.Entries[:limit], strconv.FormatInt(numbers[limit-1], 10)
	}
	return page, err
}
