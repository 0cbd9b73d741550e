package table

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 86400

// TimeUnit is the seconds in a unit, or 0.
func TimeUnit(name string) float64 {
	if name = strings.ToLower(name); len(name) > 2 {
		name = strings.TrimSuffix(name, "s")
	}
	switch name {
	case "ns", "nsec", "nano", "nanosecond":
		return 1e-9
	case "us", "µ", "usec", "micro", "microsecond":
		return 1e-6
	case "ms", "msec", "milli", "millisecond":
		return 1e-3
	case "s", "sec", "second":
		return 1
	case "m", "min", "minute":
		return 60
	case "h", "hr", "hour":
		return 3600
	case "d", "day":
		return day
	}
	return 0
}

// Unit is the one that ends a column's name, or 0.
func (c Column) Unit() float64 {
	words := slices.DeleteFunc(Words(c.Name), func(w string) bool { return TimeUnit(w) == 0 })
	return TimeUnit(append([]string{""}, words...)[len(words)])
}

// UnixSeconds tells Unix milliseconds, microseconds and nanoseconds from seconds:
// 10¹¹ is the year 5138 in seconds, and 1973 in milliseconds.
func UnixSeconds(n float64) float64 {
	for i := 0; i < 3 && n >= 1e11; i++ {
		n /= 1000
	}
	return n
}

// Lengths reads lengths of time as seconds. unit is that of a bare number.
func (c Column) Lengths(unit float64) ([]float64, error) {
	if i := slices.IndexFunc(c.Cells, func(cell string) bool { return strings.Count(cell, ":") == 1 }); i >= 0 {
		return nil, c.Fault(i, "could be hours or minutes: write it like 0:01:30")
	}
	return c.read("a run time: write seconds, or a time like 1m30s",
		func(cell string, comma bool) (float64, bool) { return parseLength(cell, comma, unit) })
}

func parseLength(cell string, comma bool, unit float64) (float64, bool) {
	if n, ok := parseQuantity(cell, comma, unit, TimeUnit); ok {
		return n, true
	} else if n, ok := parseClock(cell); ok {
		return n, true
	}
	d, err := time.ParseDuration(strings.ReplaceAll(strings.ToLower(cell), " ", ""))
	return d.Seconds(), err == nil
}

// Times reads moments as seconds, and says how they are written. unit is that of a bare number, or 0 if no flag gives one.
func (c Column) Times(unit float64) (values []float64, how string, err error) {
	const expected = "a time: write seconds, a Unix time, or a date like 2026-01-31T15:04:05Z"
	first := max(0, slices.IndexFunc(c.Cells, IsValue))
	if len(c.Cells) == 0 {
		return nil, "", nil
	} else if IsDate(c.Cells[first]) {
		values, err = c.read(expected, (&dates{zones: map[string]*time.Location{}}).parse)
		return values, "dates", err
	} else if values, err = c.read(expected, parseDigits); err == nil && unit == 0 && !(c.Unit() > 0 && c.Unit() < 3600) {
		return values, "dates", nil
	}
	unit = cmp.Or(unit, c.Unit())
	values, err = c.read(expected, func(cell string, comma bool) (float64, bool) {
		if n, ok := parseLength(cell, comma, 1); ok && n >= 1e11 { // only a fine Unix time is that large, whatever the header says
			return UnixSeconds(n), true
		}
		return parseLength(cell, comma, cmp.Or(unit, 1))
	})
	const year2000, year2100, longest = 36526, 73051, 400 // in a spreadsheet's count of days
	switch {
	case err != nil || UnitOf(c.Cells[first]) != "" || strings.Contains(c.Cells[first], ":"):
		return values, "times", err
	case values[first] > 1e9:
		return values, "Unix times", nil
	case unit != 0:
		return values, map[float64]string{1e-9: "ns", 1e-6: "µs", 1e-3: "ms", 1: "seconds", 60: "minutes", 3600: "hours", day: "days"}[unit], nil
	case len(values) < 2 || slices.ContainsFunc(values, func(v float64) bool { return v < year2000 || v > year2100 }):
	case Has(Words(c.Name), "date", "datetime", "datum"):
		values, _, err = c.Times(day)
		return values, "a spreadsheet's dates", err
	case math.Abs(values[len(values)-1]-values[first]) <= longest:
		return nil, "", c.Fault(first, "could be seconds or a spreadsheet's date: give --time-unit with seconds or days")
	}
	return values, "seconds", nil
}

// parseDigits reads a date such as 20260131, with hours, minutes and seconds as far as it has them.
func parseDigits(cell string, _ bool) (float64, bool) {
	const layout = "20060102150405"
	t, err := time.Parse(layout[:min(len(layout), max(8, len(cell)))], cell)
	return float64(t.Unix()), err == nil && t.Year()/100 == 20
}

// parseClock reads H:MM:SS or H:MM, with any number of hours.
func parseClock(cell string) (seconds float64, ok bool) {
	scale := 3600.0
	for part := range strings.SplitSeq(cell, ":") {
		n, err := strconv.ParseFloat(strings.Replace(part, ",", ".", 1), 64)
		if err != nil || !numeric(part) || n < 0 || scale < 3600 && n >= 60 || scale < 1 {
			return 0, false
		}
		seconds, scale = seconds+n*scale, scale/60
	}
	return seconds, scale < 60
}

// IsDate is true of a date, with or without a time of day.
func IsDate(cell string) bool {
	d := dates{zones: map[string]*time.Location{}}
	_, dayFirst := d.parse(cell, false)
	_, monthFirst := d.parse(cell, true)
	return dayFirst || monthFirst
}

// dates reads one column's dates.
type dates struct {
	zones map[string]*time.Location
	// abbreviation is the one zone such as PST that the column may have: it is read as UTC, which keeps the times' distances.
	abbreviation string
}

func (d *dates) parse(cell string, monthFirst bool) (float64, bool) {
	if len(cell) < 6 || len(cell) > 64 {
		return 0, false
	} else if t, err := time.Parse("20060102T150405Z07", cell); err == nil {
		return float64(t.Unix()), true
	}
	date, clock, zone := splitDate(cell)
	layouts := []string{"2006-1-2", "2/1/2006", "2-1-2006", "2/1/06"}
	if monthFirst {
		layouts = []string{"2006-1-2", "1/2/2006", "1-2-2006", "1/2/06"}
	}
	for _, layout := range append(layouts, "2006/1/2", "2006.1.2", "2.1.2006", "2.1.06", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "Jan 2, 2006",
		"January 2, 2006", "2 January 2006", "Mon Jan 2 2006", "Mon, 2 Jan 2006", "Mon 2 Jan 2006") {
		t, err := time.Parse(layout, date)
		if err != nil {
			continue
		}
		seconds, ok := parseClock(clock)
		if half := strings.ToUpper(zone[:min(2, len(zone))]); (half == "AM" || half == "PM") && (len(zone) == 2 || zone[2] == ' ') {
			seconds, zone = math.Mod(seconds, day/2)+float64(index(half == "PM")*day/2), strings.TrimSpace(zone[2:])
		}
		if place := d.zone(zone); ok && seconds <= day && place != nil {
			whole, fraction := math.Modf(seconds)
			return float64(time.Date(t.Year(), t.Month(), t.Day(), 0, 0, int(whole), 0, place).Unix()) + fraction, true
		}
	}
	return 0, false
}

// splitDate moves a year at the end, as date(1) prints it, to the date.
func splitDate(cell string) (date, clock, zone string) {
	colon := strings.IndexByte(cell, ':')
	if colon < 0 {
		return cell, "0:00", ""
	}
	date = strings.TrimRight(cell[:colon], "0123456789")
	zone = strings.TrimLeft(cell[colon:], "0123456789:.,")
	clock, date, zone = cell[len(date):len(cell)-len(zone)], strings.TrimRight(date, "Tt ,_"), strings.TrimSpace(zone)
	if year := zone[strings.LastIndexByte(zone, ' ')+1:]; len(year) == 4 && year[0] == '2' {
		date, zone = date+" "+year, strings.TrimSpace(strings.TrimSuffix(zone, year))
	}
	return date, clock, zone
}

func (d *dates) zone(name string) *time.Location {
	if name == "" || strings.EqualFold(name, "Z") || name == "UTC" || name == "GMT" {
		return time.UTC
	} else if place, seen := d.zones[name]; seen {
		return place
	}
	for _, layout := range []string{"-07:00", "-0700", "-07", "-0700 MST"} {
		if t, err := time.Parse(layout, name); err == nil {
			_, offset := t.Zone()
			d.zones[name] = time.FixedZone("", offset)
		}
	}
	if strings.Contains(name, "/") {
		d.zones[name], _ = time.LoadLocation(name) // nil if there is none
	} else if _, err := time.Parse("MST", name); err == nil && d.zones[name] == nil && d.abbreviation == "" {
		d.zones[name], d.abbreviation = time.UTC, name
	}
	return d.zones[name]
}
