package warehouse

// SimulateEveryDecision is Simulate with no time skipped.
func SimulateEveryDecision(r Rules, queries []Query) (Outcome, error) {
	return simulate(r, queries, false)
}
