package yamlfile

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a length of time as people type it: 90s, 1h30m, 30d, "2 weeks".
func ParseDuration(text string) (time.Duration, error) {
	units := map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute,
		"minute": time.Minute, "h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
		"y": 365 * day, "year": 365 * day,
	}
	clean, total := strings.ToLower(strings.Join(strings.Fields(text), " ")), 0.0
	part := regexp.MustCompile(`(\d+(?:\.\d+)?) ?([a-z]+) ?`)
	valid := clean == "0" || clean != "" && part.ReplaceAllString(clean, "") == ""
	for _, m := range part.FindAllStringSubmatch(clean, -1) {
		unit, known := units[m[2]]
		if !known {
			unit, known = units[strings.TrimSuffix(m[2], "s")]
		}
		n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers; one too large is infinite
		total, valid = total+n*float64(unit), valid && known
	}
	switch {
	case !valid:
		return 0, fmt.Errorf("%q is not a length of time with a unit: write it like 30s, 15m, 12h or 30d", text)
	case total > float64(100*365*day):
		return 0, fmt.Errorf("%q is too long: the limit is 100 years", text)
	}
	return time.Duration(math.Round(total)), nil
}
