package input_test

import (
	"flag"
	"testing"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}
