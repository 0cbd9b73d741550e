package demand

import (
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// groupHasHost reports whether any of an engine's addresses, with or without a port, is a member's.
func groupHasHost(g warehouse.Supply, addresses ...string) bool {
	for _, host := range addresses {
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		short := host // the engine's domain may not be the one that the target knows
		if _, err := netip.ParseAddr(host); err != nil {
			short, _, _ = strings.Cut(host, ".")
		}
		same := func(known string) bool {
			return known != "" && (strings.EqualFold(known, host) || strings.EqualFold(known, short))
		}
		if slices.ContainsFunc(g.Members, func(m warehouse.Member) bool { return slices.ContainsFunc(m.Hosts, same) }) {
			return true
		}
	}
	return false
}

func readyExecutors(g warehouse.Supply) (n int) {
	for _, m := range g.Members {
		if m.Ready && !m.Coordinator {
			n++
		}
	}
	return n
}

// lacksExecutors reports whether the engine uses fewer of a group's executors than are up, or none.
func lacksExecutors(g warehouse.Supply, inUse int) bool {
	return len(g.Members) > 0 && inUse < max(1, readyExecutors(g))
}

// longestWaits returns at most n of the waits, the longest first.
func longestWaits(waits []time.Duration, n int) []time.Duration {
	waits = slices.Sorted(slices.Values(waits))
	slices.Reverse(waits)
	return waits[:min(n, len(waits))]
}

// waitOfMillis takes a time below zero, which comes of clocks that differ, as no wait.
func waitOfMillis(ms int64) time.Duration {
	return time.Duration(min(max(0, ms), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
