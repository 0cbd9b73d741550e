package agent_test

import (
	"runtime/debug"
	"testing"
)

// TestMain collects garbage less often: the live heap is small, and the collector took over a quarter of the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(800)
	m.Run()
}
