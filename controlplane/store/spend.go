package store

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

// The spend table packs all of a day's nodes into one row, so that a report of a large fleet reads a row a day.

// monthsByNode is how many months before the present one keep their days. Older ones are kept for good, by cluster.
const monthsByNode = 3

// Spender is a node while it is in one cluster. In a month's row, only the cluster is set.
type Spender struct{ Cluster, ID, Name string }

// Spend is in dollars, but for the space that was paid for and the change in bytes used.
type Spend struct{ Paid, Fixed, GiBHours, Growth float64 }

// Plus is the sum.
func (s Spend) Plus(t Spend) Spend {
	return Spend{s.Paid + t.Paid, s.Fixed + t.Fixed, s.GiBHours + t.GiBHours, s.Growth + t.Growth}
}

// Spends are those of one day or month.
type Spends map[Spender]Spend

// Mark is up to when a node has been charged, in Unix seconds, and what it was then: dollars a month, GiB paid for and bytes used.
type Mark struct{ At, Monthly, Fixed, GiB, Used float64 }

func appendFloats(b []byte, values ...float64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
	}
	return b
}

func (r *reader) float() float64 {
	if len(r.rest) < 8 {
		r.rest, r.err = nil, errDamaged
		return 0
	}
	bits := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return math.Float64frombits(bits)
}

func (r *reader) spender() Spender {
	return Spender{string(r.field()), string(r.field()), string(r.field())}
}

func (r *reader) spend() Spend { return Spend{r.float(), r.float(), r.float(), r.float()} }

func unpackSpends(body []byte, each func(Spender, Spend)) error {
	r := reader{rest: body}
	for len(r.rest) > 0 {
		each(r.spender(), r.spend())
	}
	return r.err
}

func spendRow(t tx, start int64) ([]byte, error) {
	body, err := one(t, "row", scalar[[]byte], `SELECT body FROM spend WHERE start = $1`, start)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return body, err
}

func putSpendRow(t tx, start int64, monthly bool, body []byte) {
	t.do(`INSERT INTO spend (start, monthly, body) VALUES ($1, $2, $3)
		ON CONFLICT (start) DO UPDATE SET monthly = excluded.monthly, body = excluded.body`, start, monthly, body)
}

func (s Spends) packed() []byte {
	b := make([]byte, 0, 80*len(s))
	for who, v := range s {
		b = appendField(appendField(appendField(b, []byte(who.Cluster)), []byte(who.ID)), []byte(who.Name))
		b = appendFloats(b, v.Paid, v.Fixed, v.GiBHours, v.Growth)
	}
	return b
}

// Marks are by node ID. That of the empty ID has the time at which charging began.
func (s *Store) Marks(ctx context.Context) (map[string]Mark, error) {
	body, err := call(ctx, s, single, func(t tx) ([]byte, error) { return spendRow(t, 0) })
	marks, r := map[string]Mark{}, reader{rest: body}
	for len(r.rest) > 0 {
		id := string(r.field())
		marks[id] = Mark{r.float(), r.float(), r.float(), r.float(), r.float()}
	}
	return marks, errors.Join(err, r.err)
}

// firstByNode is when the days that are kept by node begin.
func (s *Store) firstByNode() int64 {
	year, month, _ := s.now().UTC().Date()
	return time.Date(year, month-monthsByNode, 1, 0, 0, 0, 0, time.UTC).Unix()
}

// Charge adds to days, by their first second, and replaces the marks, all or nothing. So no time is charged twice, or lost.
func (l *Lease) Charge(ctx context.Context, days map[int64]Spends, marks map[string]Mark) error {
	packed := []byte{}
	for id, m := range marks {
		packed = appendFloats(appendField(packed, []byte(id)), m.At, m.Monthly, m.Fixed, m.GiB, m.Used)
	}
	return l.run(ctx, concurrent, func(t tx) error {
		if err := l.fence(t); err != nil {
			return err
		}
		for _, start := range slices.Sorted(maps.Keys(days)) {
			sum := maps.Clone(days[start])
			body, err := spendRow(t, start)
			if err = errors.Join(err, unpackSpends(body, func(who Spender, v Spend) { sum[who] = sum[who].Plus(v) })); err != nil {
				return err
			}
			putSpendRow(t, start, false, sum.packed())
		}
		putSpendRow(t, 0, true, packed)
		return l.rollUpSpend(t)
	})
}

// rollUpSpend turns the oldest month whose days are due into one row.
func (l *Lease) rollUpSpend(t tx) error {
	oldest, err := one(t, "day", scalar[int64], `SELECT coalesce(min(start), $1) FROM spend WHERE NOT monthly`, l.firstByNode())
	if err != nil || oldest >= l.firstByNode() {
		return err
	}
	from, sum := monthOf(oldest), Spends{}
	err = query(t, func(r row) error {
		body, err := scalar[[]byte](r)
		return errors.Join(err, unpackSpends(body, func(who Spender, v Spend) {
			sum[Spender{Cluster: who.Cluster}] = sum[Spender{Cluster: who.Cluster}].Plus(v)
		}))
	}, `DELETE FROM spend WHERE start >= $1 AND start < $2 RETURNING body`, from.Unix(), from.AddDate(0, 1, 0).Unix())
	putSpendRow(t, from.Unix(), true, sum.packed())
	return err
}

// Spent calls each for every spender of every day or month that begins in a range. It first widens an end that lies in a month
// which is no longer kept by day, and returns the range that it has read.
func (s *Store) Spent(ctx context.Context, from, to time.Time, each func(start int64, who Spender, v Spend)) (_, _ time.Time, err error) {
	return s.spendRows(ctx, from, to, func(start int64, body []byte) error {
		return unpackSpends(body, func(who Spender, v Spend) { each(start, who, v) })
	})
}

// SpentByMonth is Spent with one sum for each spender and month. That is several times as fast, since it reads each name once.
func (s *Store) SpentByMonth(ctx context.Context, from, to time.Time,
	each func(month time.Time, who Spender, v Spend)) (_, _ time.Time, err error) {
	months := map[time.Time]map[string]*Spend{} // by packed spender
	from, to, err = s.spendRows(ctx, from, to, func(start int64, body []byte) error {
		month := monthOf(start)
		if months[month] == nil {
			months[month] = map[string]*Spend{}
		}
		sums, r := months[month], reader{rest: body}
		for len(r.rest) > 0 {
			who := r.rest
			_, _, _ = r.field(), r.field(), r.field()
			who = who[:len(who)-len(r.rest)]
			if sum, v := sums[string(who)], r.spend(); sum != nil {
				*sum = sum.Plus(v)
			} else {
				sums[string(who)] = new(v)
			}
		}
		return r.err
	})
	for month, sums := range months {
		for who, sum := range sums {
			each(month, (&reader{rest: []byte(who)}).spender(), *sum)
		}
	}
	return from, to, err
}

func monthOf(second int64) time.Time {
	year, month, _ := time.Unix(second, 0).UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

func (s *Store) spendRows(ctx context.Context, from, to time.Time, each func(start int64, body []byte) error) (_, _ time.Time, err error) {
	if from = from.UTC(); from.Unix() < s.firstByNode() {
		from = monthOf(from.Unix())
	}
	if last := to.UTC().Add(-time.Second); last.Unix() < s.firstByNode() {
		to = time.Date(last.Year(), last.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	}
	return from, to, s.run(ctx, single, func(t tx) error {
		return query(t, func(r row) error {
			var start int64
			var body []byte
			return errors.Join(r.Scan(&start, &body), each(start, body))
		}, `SELECT start, body FROM spend WHERE start > 0 AND start >= $1 AND start < $2`, from.Unix(), to.Unix())
	})
}
