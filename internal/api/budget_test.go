package api

import "testing"

func TestParseDollars(t *testing.T) {
	for text, want := range map[string]float64{
		"1500": 1500, " $1,500.50 ": 1500.5, "1 500": 1500, "1.5K": 1500, "12,345,678 USD": 12345678, "0.05": 0.05,
		"1,5": -1, "1.500": -1, "1.500,50": -1, "0,500": -1, "": -1, "-3": -1, "1e3": -1, "€5": -1,
	} {
		if got, err := ParseDollars(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
