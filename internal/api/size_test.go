package api

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[Size][]string{
		100 * GiB:  {"100GiB", "100G", "100g", "100 GiB", "100GB", "100Gi", " 100\tgb\r\n", "100\u00a0GiB", "+100G", "100.0G", "102400M"},
		1536 * GiB: {"1.5T", "1.5 TiB", "1536G", "1 536 GiB"},
		512 * MiB:  {".5G", "0.5GiB", "536870912B"},
		0:          {"0", "0G", "0 B"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); err != nil || got != want {
				t.Errorf("%q: got %d, %v, want %d", text, got, err, want)
			}
		}
	}
}

func TestARefusedSizeNamesTheCause(t *testing.T) {
	for cause, texts := range map[string][]string{
		"no unit":    {"100", "1.5"},
		"comma":      {"1,5T", "1,500GiB"},
		"not a size": {"", "G", "-5G", "10%", "1e3G", "1.2.3G", "5X", "NaN", "1 5 TiB", "100G 200G"},
		"too large":  {"65P", strings.Repeat("9", 400) + "G"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %d, %v, want %q", text, got, err, cause)
			}
		}
	}
}

func TestSizeString(t *testing.T) {
	for size, want := range map[Size]string{
		0: "0 B", 1023: "1023 B", 1024: "1 KiB", GiB - 1: "1 GiB", 1536 * MiB: "1.5 GiB",
		100 * GiB: "100 GiB", 8 * TiB: "8 TiB", -5 * GiB: "-5 GiB",
	} {
		if got := size.String(); got != want {
			t.Errorf("%d: got %q, want %q", size, got, want)
		}
	}
}

func TestAPrintedSizeCanBeTypedBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := Size(rapid.Int64Range(0, maxSize).Draw(t, "size"))
		if got, err := ParseSize(size.String()); err != nil || math.Abs(float64(got-size)) > 0.05*float64(size) {
			t.Fatalf("%q reads as %d, %v", size, got, err)
		}
	})
}

func TestNoTextGivesASizeOutOfRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[-+]?[0-9., ]{0,25}[kMGTPE]?i?B?`)).Draw(t, "text")
		if got, _ := ParseSize(text); got < 0 || got > maxSize {
			t.Fatalf("got %d", got)
		}
	})
}
