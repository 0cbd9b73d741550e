package replay

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"highwater/internal/api"
)

// Limits on a trace.
const (
	MaxBytes = 256 * api.MiB
	MaxRows  = 5_000_000
	MaxDays  = 400

	day     = 86400
	maxUsed = 1024 * api.TiB
)

// ErrTooLarge refuses input past MaxBytes or MaxRows.
var ErrTooLarge = errors.New("a trace may have at most 256 MiB and 5 million rows: export a shorter range, or a longer step")

// Hints settle what a file leaves open. All are optional.
type Hints struct {
	// Column is the CSV column of used space, by name or by number from 1.
	Column string
	// Series is a Prometheus series, by labels such as "mountpoint=/data" or by number from 1.
	Series string
	// Unit is that of sizes that have none in their cell.
	Unit string
}

// Read is Load without hints or notes.
func Read(r io.Reader) (Trace, error) {
	t, _, err := Load(r, Hints{})
	return t, err
}

// Load reads CSV, or the JSON of a Prometheus range query. The trace has at least two points.
// The notes tell a person what was assumed or left out.
func Load(r io.Reader, h Hints) (Trace, []string, error) {
	s := &samples{place: "line"}
	if h.Unit != "" {
		if s.unit = sizeUnit(h.Unit); s.unit == 0 {
			return nil, nil, fmt.Errorf("--unit: %q is not a unit: use B, KiB, MiB, GiB or TiB", h.Unit)
		}
	}
	all, err := readText(r, ErrTooLarge)
	if err != nil {
		return nil, nil, err
	}
	switch text := strings.TrimSpace(all); {
	case text == "":
		err = errors.New("the trace is empty")
	case text[0] == '{' || text[0] == '[' && strings.HasPrefix(strings.TrimSpace(text[1:]), "{"):
		err = s.readPrometheus(all, h)
	default:
		err = s.readCSV(all, h)
	}
	if err != nil {
		return nil, nil, err
	}
	t, err := s.trace()
	return t, s.notes, err
}

func readText(r io.Reader, tooLarge error) (string, error) {
	limited := &io.LimitedReader{R: r, N: MaxBytes + 1}
	data, err := io.ReadAll(api.StripBOM(limited))
	switch {
	case err != nil:
		return "", err
	case limited.N == 0:
		return "", tooLarge
	case slices.Contains(data[:min(len(data), headBytes)], 0):
		return "", errors.New("this is not text: unpack it if it is compressed, or save it as CSV in UTF-8")
	}
	return string(data), nil
}

// samples collects the readings of either format, in the file's order and on its clock.
type samples struct {
	points Trace
	// places has each point's position in the file, counted in what place names.
	places []int32
	place  string
	// unit is the bytes in a size without a unit, or 0 if nothing says.
	unit    float64
	missing int
	notes   []string
}

func (s *samples) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func toBytes(n float64) (int64, error) {
	switch {
	case n < 0:
		return 0, errors.New("is negative: give the space in use, not its change")
	case n > maxUsed:
		return 0, errors.New("is over the limit of 1 PiB: check the column and its unit")
	}
	return int64(math.Round(n)), nil
}

// trace puts the oldest point first, at time zero.
func (s *samples) trace() (Trace, error) {
	if len(s.points) < 2 {
		return nil, fmt.Errorf("a trace needs at least two readings, and this has %d", len(s.points))
	}
	if s.newestFirst() {
		slices.Reverse(s.points)
		slices.Reverse(s.places)
	}
	t, start, gap := s.points[:0], s.points[0].At, 0.0
	for i, p := range s.points {
		p.At = math.Round((p.At-start)*1e6) / 1e6 // a Unix time in a float is no finer
		if i > 0 {
			last, here, before := t[len(t)-1], s.places[i], s.places[i-1]
			switch {
			case p == last:
				continue
			case math.Abs(p.At) > MaxDays*day || math.IsNaN(p.At):
				return nil,
					fmt.Errorf("%s %d is %.6g days from %s %d, and a trace may span at most %d: export a shorter range, or check the unit of the times",
						s.place, here, math.Abs(p.At)/day, s.place, s.places[0], MaxDays)
			case p.At == last.At:
				return nil, fmt.Errorf("%s %d has the time of %s %d, but %s used against %s: keep the rows of one disk, with one row for each time",
					s.place, here, s.place, before, api.Size(p.Used), api.Size(last.Used))
			case p.At < last.At:
				return nil, fmt.Errorf("%s %d is out of order, %s before %s %d: sort by time, with dates, and in UTC if the clocks changed",
					s.place, here, duration(last.At-p.At), s.place, before)
			}
			gap = max(gap, p.At-last.At)
		}
		t = append(t, p)
	}
	if len(t) < 2 {
		return nil, errors.New("a trace needs at least two readings at different times")
	}
	if s.missing > 0 {
		s.note("Readings without a value were left out: %d.", s.missing)
	}
	if usual := (t.Seconds() - gap) / float64(max(1, len(t)-2)); len(t) > 10 && gap >= 3600 && gap > 10*usual {
		s.note("The longest gap between readings is %s; use is taken to change evenly across it.", duration(gap))
	}
	return t, nil
}

// newestFirst goes by most steps, so that one stray row is the one that gets reported.
func (s *samples) newestFirst() bool {
	falls := 0
	for i, p := range s.points[1:] {
		if p.At < s.points[i].At {
			falls++
		} else if p.At > s.points[i].At {
			falls--
		}
	}
	return falls > 0
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// doubtUnit warns of sizes that were read as bytes, and are small enough to be something else.
func (s *samples) doubtUnit() {
	if peak := s.points.Peak(); s.unit == 0 && peak > 0 && peak < api.GiB {
		s.note("Sizes were read as bytes, and peak at only %s; if they are KiB, MiB or GiB, say so with --unit.", api.Size(peak))
	}
}
