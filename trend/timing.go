package trend

import "time"

const (
	// initialLead is the lead time before any growth has been measured. Each measured growth halves its weight.
	initialLead = 30 * time.Second
	// detectionDelay is how long a Meter takes to detect a new writer.
	detectionDelay = 3 * time.Second
	// leadSamples is the number of recent growths that the lead time is based on.
	leadSamples = 8
	// maxLead keeps one outage from inflating the lead time.
	maxLead = 2 * time.Minute
)

// Lead is how long to allow for a growth, given how long those before took, oldest first.
func Lead(seen []time.Duration) time.Duration {
	seen = seen[max(0, len(seen)-leadSamples):]
	lead := initialLead >> len(seen)
	for _, took := range seen {
		lead = max(lead, min(took, maxLead)*5/4+detectionDelay)
	}
	return min(lead, maxLead)
}

// Stall is how long to wait for a growth in place before attaching a volume instead.
func Stall(lead time.Duration) time.Duration { return max(lead, 20*time.Second) }
