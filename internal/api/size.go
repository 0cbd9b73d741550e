package api

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes.
type Size int64

// Binary units, as EBS and LVM count.
const (
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40

	// maxSize is far past any mount, and keeps sums of sizes from overflowing.
	maxSize = 1 << 56
)

// String gives the size with a binary unit and at most one decimal.
func (s Size) String() string {
	n, unit := float64(s), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB", "PiB"} {
		if math.Abs(n) < 1023.95 {
			break
		}
		n, unit = n/1024, next
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + " " + unit
}

// ParseSize reads a size as people type it. G, GB, Gi and GiB all mean 2³⁰ bytes, as they do on an EBS bill.
func ParseSize(text string) (Size, error) {
	clean := strings.ToLower(strings.Join(strings.Fields(text), " "))
	m := regexp.MustCompile(`^\+?(\d+(?: \d{3})*\.?|\d*\.\d+) ?(?:([kmgtp])i?b?|(b))?$`).FindStringSubmatch(clean)
	switch {
	case m == nil && strings.Contains(clean, ","):
		return 0, fmt.Errorf("the comma in %q could mark decimals or thousands: write it like 1.5TiB or 1500GiB", text)
	case m == nil:
		return 0, fmt.Errorf("%q is not a size: write it like 100GiB or 1.5TiB", text)
	}
	n, _ := strconv.ParseFloat(strings.ReplaceAll(m[1], " ", ""), 64) // the pattern admits only numbers; one too large is infinite
	if m[2] != "" {
		n *= float64(int64(1) << (10 * (1 + strings.Index("kmgtp", m[2]))))
	} else if m[3] == "" && n != 0 {
		return 0, fmt.Errorf("%q has no unit: write it like %sGiB", text, m[1])
	}
	if n > maxSize {
		return 0, fmt.Errorf("%q is too large: the limit is %s", text, Size(maxSize))
	}
	return Size(n), nil
}

// WholeGiB rounds up, as EBS sells space.
func (s Size) WholeGiB() int { return int((s + GiB - 1) / GiB) }
