package replay

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"
)

// timeUnit is the seconds in a unit, or 0.
func timeUnit(name string) float64 {
	switch strings.ToLower(name) {
	case "ns", "nanos", "nanoseconds":
		return 1e-9
	case "us", "µs", "micros", "microseconds":
		return 1e-6
	case "ms", "msec", "millis", "milliseconds":
		return 1e-3
	case "s", "sec", "secs", "second", "seconds":
		return 1
	case "m", "min", "mins", "minute", "minutes":
		return 60
	case "h", "hr", "hrs", "hour", "hours":
		return 3600
	case "d", "day", "days":
		return day
	}
	return 0
}

// epochUnit tells Unix milliseconds, microseconds and nanoseconds from seconds: 10¹¹ is the year 5138 in seconds, and 1973 in milliseconds.
func epochUnit(n float64) float64 {
	switch {
	case n >= 1e17:
		return 1e-9
	case n >= 1e14:
		return 1e-6
	case n >= 1e11:
		return 1e-3
	}
	return 1
}

// times reads one column's times as seconds.
type times struct {
	numbers
	// unit is that of bare numbers, or 0 if the header names none.
	unit float64
	// layout read the last date, and is tried first.
	layout string
	// dayFirst and monthFirst are set by a date that can be read in only one way.
	dayFirst, monthFirst bool
}

func (c *times) parse(cell string) (float64, error) {
	if c.layout != "" {
		if at, ok := parseDate(c.layout, cell); ok {
			return at, nil
		}
	}
	if len(cell) == len("20060102150405") && strings.HasPrefix(cell, "20") {
		if at, ok := parseDate("20060102150405", cell); ok {
			return at, nil
		}
	}
	number, name := cutUnit(cell)
	if unit := timeUnit(name); name == "" || unit != 0 {
		if n, err := c.numbers.parse(number); !errors.Is(err, errNumber) {
			return n * cmp.Or(unit, epochScale(n, c.unit)), err
		}
	}
	if at, ok := parseClock(cell); ok {
		return at, nil
	}
	if d, err := time.ParseDuration(cell); err == nil {
		return d.Seconds(), nil
	}
	return c.date(strings.ToUpper(strings.Join(strings.Fields(cell), " ")))
}

// epochScale lets a number that can only be a fine Unix time overrule the header's unit.
func epochScale(n, header float64) float64 {
	if unit := epochUnit(n); unit != 1 || header == 0 {
		return unit
	}
	return header
}

// parseClock reads H:MM:SS or H:MM, with any number of hours.
func parseClock(cell string) (float64, bool) {
	parts := strings.Split(cell, ":")
	if len(parts) < 2 || len(parts) > 3 {
		return 0, false
	}
	seconds := 0.0
	for i, part := range parts {
		n, ok := withDecimal(part, '.', '.')
		if !ok || i > 0 && n >= 60 {
			return 0, false
		}
		seconds += n * math.Pow(60, float64(2-i))
	}
	return seconds, true
}

func parseDate(layout, cell string) (float64, bool) {
	t, err := time.ParseInLocation(layout, cell, time.UTC)
	return float64(t.Unix()) + float64(t.Nanosecond())/1e9, err == nil
}

func (c *times) date(cell string) (float64, error) {
	if at, ok := parseDate(c.layout, cell); ok && c.layout != "" {
		return at, nil
	}
	for _, layout := range []string{
		time.RFC3339, time.DateTime, time.UnixDate, time.ANSIC, time.RFC1123Z, time.RFC1123, "20060102T150405Z07",
	} {
		if at, ok := parseDate(layout, cell); ok {
			c.layout = layout
			return at, nil
		}
	}
	if at, layout := findLayout(cell, "2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2 Jan 2006",
		"2-Jan-2006", "2-Jan-06", "Jan 2, 2006", "January 2, 2006", "2 January 2006"); layout != "" {
		c.layout = layout
		return at, nil
	}
	byDay, dayLayout := findLayout(cell, "2/1/2006", "2-1-2006", "2/1/06")
	byMonth, monthLayout := findLayout(cell, "1/2/2006", "1-2-2006", "1/2/06")
	c.dayFirst = c.dayFirst || dayLayout != "" && monthLayout == ""
	c.monthFirst = c.monthFirst || monthLayout != "" && dayLayout == ""
	switch {
	case dayLayout == "" && monthLayout == "":
		return 0, errTime
	case c.dayFirst && c.monthFirst:
		return 0, errors.New("has day and month in another order than the rows above: write dates like 2026-01-31")
	case c.dayFirst:
		c.layout = dayLayout
		return byDay, nil
	case c.monthFirst:
		c.layout = monthLayout
		return byMonth, nil
	}
	return 0, errOrder
}

// findLayout tries each date with each way to write a time of day and a zone.
func findLayout(cell string, dates ...string) (float64, string) {
	end := strings.IndexByte(cell, ':')
	if end < 0 {
		end = len(cell)
	} else {
		end = len(strings.TrimRight(strings.TrimRight(cell[:end], "0123456789"), "T ,_"))
	}
	join := cell[end : len(cell)-len(strings.TrimLeft(cell[end:], "T ,_"))]
	for _, date := range dates {
		if at, ok := parseDate(date, cell[:end]); !ok {
			continue
		} else if end == len(cell) {
			return at, date
		}
		for _, clock := range []string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " MST", " -0700 MST"} {
				if at, ok := parseDate(date+join+clock+zone, cell); ok {
					return at, date + join + clock + zone
				}
			}
		}
	}
	return 0, ""
}

// reads is true of a cell that is a time, though perhaps an unsure one.
func (c *times) reads(cell string) bool {
	_, err := c.parse(cell)
	return !errors.Is(err, errTime)
}
